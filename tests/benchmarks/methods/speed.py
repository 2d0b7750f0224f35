"""Each window method's pace on a stream, beside the default detector's in the same run.

python -m tests.benchmarks.methods.speed [NAME ...]
"""

import sys
import time

import numpy as np

from detectors import CATALOGUE, EdgeBatch, Labels, Options, Pipeline, create
from detectors.registry import is_windowed

FIRST, SNAPSHOT, WARM, TIMED = 1000, 10_000, 3, 2
COUNT = FIRST + (WARM + TIMED) * SNAPSHOT


def traffic(src, dst):
    """Users who rate items from devices, with all that any method needs."""
    rng, row = np.random.default_rng(1), np.arange(count := len(src))
    return EdgeBatch.of(
        src.astype(int),
        dst.astype(int),
        row / 10,
        attrs={"rating": rng.integers(1, 6, count)},
        tags={"id": row},
        types=("user", rng.choice(["item", "device"], count)),
        group=row // 1000 * 50 + rng.integers(50, size=count),
        vector=rng.normal(size=(count, 8)),
    )


def labels(edges):
    """One edge in a hundred, with its source and its group."""
    some = np.arange(0, len(edges), 100)
    odd = some % 500 == 0
    return Labels.joined(
        [
            Labels.of("edges", edges.tags["id"].take(some), odd),
            Labels.of("nodes", edges.src.take(some), odd, types="user"),
            Labels.of("groups", edges.group.take(some), odd),
        ]
    )


def pace(name, edges):
    """Edges for each CPU-second of both threads, once windows are full."""
    detector, needs = create(name, Options(snapshot_events=SNAPSHOT)), CATALOGUE[name].needs
    pipeline, start = Pipeline(detector), FIRST + WARM * SNAPSHOT

    def feed(part):
        if "incidents" in needs:
            detector.score_and_learn(part, np.arange(len(part)) % 1000 < 5)
        else:
            pipeline.process(part)
        pipeline.teach(labels(part) if "labels" in needs else Labels.joined([]))  # it waits

    # The first training, which happens once, is done on a small window.
    feed(edges[:FIRST])
    pipeline.finish()
    if "labels" in needs:
        pipeline.teach(labels(edges[:FIRST]))
        pipeline.finish()
    feed(edges[FIRST:start])
    began = time.process_time()
    feed(edges[start:])
    return TIMED * SNAPSHOT / (time.process_time() - began)


if __name__ == "__main__":
    draws = np.random.default_rng(0).random((2, COUNT))
    stream = traffic(5000 * draws[0] ** 2, 1000 * draws[1] ** 3)
    usual = max(pace("oddgraph", stream) for _ in range(2))
    print(f"oddgraph: {usual:,.0f} edges a second")
    for name in sys.argv[1:] or filter(is_windowed, CATALOGUE):
        rate = pace(name, stream)
        print(f"{name}: {rate:,.0f}, or {rate / usual:.2f} of that", flush=True)
