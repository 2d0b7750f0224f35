"""What each part of the default detector adds, on streams with planted incidents.

    python -m tests.benchmarks.ablation FILE [FILE ...]

Gives average precision over all kinds, and over the two that only structure can show, as means
over three plantings. The last line replays each stream as a flow log would deliver it, with most
events minutes late.
"""

import sys
from pathlib import Path
from unittest import mock

import numpy as np
import polars as pl
from sklearn.metrics import average_precision_score

from detectors import EdgeBatch, Limits
from detectors.features import memory, pictures
from detectors.learning.learner import seeded
from detectors.learning.planting import KINDS
from detectors.methods.oddgraph import OddGraph, shipped_network
from detectors.nn.network import Network, NodeStates
from detectors.verdict import runs
from stream.evaluate import truth
from tests.support.streams import read_in_time_order

MEAN_DELAY_S, SEEDS = 120, range(3)


def untrained():
    with seeded(0):
        network = Network(len(KINDS))
    shipped = shipped_network().head
    network.head.centre, network.head.spread = shipped.centre, shipped.spread
    return network


def precision(edges, share=1, **options):
    detector = OddGraph(**options)
    detector.limits = Limits(learning_share=share)
    scores = detector.score_and_learn(EdgeBatch.of(edges["src"], edges["dst"], edges["time"]))
    judged = edges.with_columns(score=scores).filter(pl.col("id") > 0.3 * len(edges))
    subtle = judged.filter(pl.col("kind").is_null() | pl.col("kind").is_in(["rewire", "takeover"]))
    return [
        average_precision_score(rows["kind"].is_not_null(), rows["score"])
        for rows in (judged, subtle)
    ]


def delayed(edges):
    return edges.sort(
        pl.col("time") + np.random.default_rng(0).exponential(MEAN_DELAY_S, len(edges))
    )


def main():
    histories = [read_in_time_order(Path(name)) for name in sys.argv[1:]]
    streams = [[truth.planted(edges, seed) for seed in SEEDS] for edges in histories]

    def line(name, arrange=lambda edges: edges, **options):
        means = (np.mean([precision(arrange(e), **options) for e in each], 0) for each in streams)
        print(f"{name:28}", *(f"{a:.2f} / {b:.2f}" for a, b in means), sep=" | ", flush=True)

    line("whole")
    with mock.patch.object(NodeStates, "advancer", return_value=memory.stateless):
        line("no learned states")
        with mock.patch.object(pictures, "repaint"):
            line("no states and no pictures")
    with mock.patch.object(runs, "follow", lambda *given: np.zeros(len(given[2]), np.float32)):
        line("no runs")
    line("one of a thousand graphs", share=1 / 32)
    line("no online learning", learns=False)
    line("no pretraining", network=untrained())
    line("out of order", delayed)


if __name__ == "__main__":
    main()
