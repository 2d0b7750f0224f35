"""The peak memory of a whole process in which a method trains on a window of 200,000 nodes.

python -m tests.benchmarks.methods.large [NAME ...]

The window is three snapshots of the greatest size. To save time, each gets five steps of training.
"""

import multiprocessing
import resource
import sys
import time

import numpy as np

from detectors import CATALOGUE, Limits, Options, Pipeline, create
from detectors.registry import is_windowed
from tests.benchmarks.methods.speed import labels, traffic

EDGES, USERS, STEPS = 300_000, 160_000, 5


def measure(name):
    edges = traffic(np.arange(EDGES) % USERS, 20_000 * np.random.default_rng(0).random(EDGES))
    detector = create(name, Options(snapshot_events=EDGES // 3))
    if kind := getattr(detector.detector, "kind", None):
        kind.first_steps = kind.steps = STEPS
    pipeline, began = Pipeline(detector, limits=Limits(memory_bytes=2 * 10**9)), time.process_time()
    found = sum(
        len(rows) for each in edges.chunks(10_000) for rows in pipeline.process(each).findings
    )
    found += sum(map(len, pipeline.finish().findings))
    if "labels" in CATALOGUE[name].needs:
        assert pipeline.teach(labels(edges)).any()
        pipeline.finish()
    peak_mb = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e6
    spent, nodes = time.process_time() - began, len(np.unique(edges.ends))
    print(f"{name}: {peak_mb:.0f} MB, {spent:.0f} CPU-s; {nodes:,} nodes, {found:,} findings")


if __name__ == "__main__":
    for each in sys.argv[1:] or filter(is_windowed, CATALOGUE):
        process = multiprocessing.get_context("spawn").Process(target=measure, args=(each,))
        process.start()
        process.join()
