"""AddGraph's accuracy and speed with each temporal cell.

    python -m tests.benchmarks.cells FILE [FILE ...]

For each file: ROC-AUC on planted stray and rewired contacts, the kinds that AddGraph is for, as
means over three seeds. Then edges for each CPU-second on a generated stream, in full snapshots.
"""

import sys
import time
from pathlib import Path

import numpy as np
import polars as pl
from sklearn.metrics import roc_auc_score

from detectors import EdgeBatch, Options, create
from detectors.temporal import CELLS
from stream.evaluate import truth
from tests.benchmarks.streams import usual
from tests.support.streams import batch, read_in_time_order

KINDS, SEEDS, TIMED_EDGES = ("stray", "rewire"), range(3), 300_000


def accuracy(cell, edges, seed):
    scores = create("addgraph", Options(cell=cell, seed=seed)).score_and_learn(batch(edges))
    judged = edges.with_columns(score=scores).tail(int(0.7 * len(edges)))
    parts = (judged.filter(pl.col("kind").fill_null(kind) == kind) for kind in KINDS)
    return [roc_auc_score(part["kind"].is_not_null(), part["score"]) for part in parts]


def pace(cell, edges: EdgeBatch):
    detector = create("addgraph", Options(cell=cell, snapshot_events=10_000))
    detector.score_and_learn(edges[:30_000])
    began = time.process_time()
    detector.score_and_learn(edges[30_000:])
    return (len(edges) - 30_000) / (time.process_time() - began)


if __name__ == "__main__":
    histories = [read_in_time_order(Path(name)) for name in sys.argv[1:]]
    plantings = [[truth.planted(edges, seed) for seed in SEEDS] for edges in histories]
    timed = batch(usual(TIMED_EDGES))
    for cell in (None, *CELLS):
        runs = [[accuracy(cell, each[seed], seed) for seed in SEEDS] for each in plantings]
        means = (" / ".join(f"{auc:.3f}" for auc in np.mean(run, axis=0)) for run in runs)
        print(
            f"{cell or 'its own':12}", *means, f"{pace(cell, timed):,.0f}", sep="    ", flush=True
        )
