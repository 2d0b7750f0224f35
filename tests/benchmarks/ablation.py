"""What each part of the default detector adds, on streams with planted incidents.

    python -m tests.benchmarks.ablation FILE [FILE ...]

Gives average precision over all kinds, and over the two that only structure can show. The last
line replays each stream as a flow log would deliver it, with most events minutes late.
"""

import sys
from pathlib import Path
from unittest import mock

import numpy as np
import polars as pl
from sklearn.metrics import average_precision_score

from detectors import EdgeBatch
from detectors.features import memory, pictures
from detectors.learning.learner import seeded
from detectors.learning.planting import KINDS
from detectors.methods.oddgraph import OddGraph, shipped_network
from detectors.nn.network import Network, NodeStates
from stream.evaluate import truth
from stream.runtime.score_file import read_in_time_order
from stream.settings import Settings

MEAN_DELAY_S = 120


def untrained():
    with seeded(0):
        network = Network(len(KINDS))
    shipped = shipped_network().head
    network.head.centre, network.head.spread = shipped.centre, shipped.spread
    return network


def precision(edges, **options):
    scores = OddGraph(**options).score_and_learn(
        EdgeBatch.of(edges["src"], edges["dst"], edges["time"])
    )
    judged = edges.with_columns(score=scores).filter(pl.col("id") > 0.3 * len(edges))
    subtle = judged.filter(pl.col("kind").is_null() | pl.col("kind").is_in(["rewire", "takeover"]))
    return " / ".join(
        f"{average_precision_score(rows['kind'].is_not_null(), rows['score']):.2f}"
        for rows in (judged, subtle)
    )


def main():
    streams = [
        truth.planted(read_in_time_order(Path(name), Settings()), 0) for name in sys.argv[1:]
    ]

    def line(name, streams=streams, **options):
        print(
            f"{name:28}", *(precision(edges, **options) for edges in streams), sep=" | ", flush=True
        )

    line("whole")
    with mock.patch.object(NodeStates, "advance", staticmethod(memory.stateless)):
        line("no learned states")
        with mock.patch.object(pictures, "repaint"):
            line("no states and no pictures")
    line("no online learning", learns=False)
    line("no pretraining", network=untrained())
    rng = np.random.default_rng(0)
    delays = (rng.exponential(MEAN_DELAY_S, len(edges)) for edges in streams)
    line(
        "out of order",
        [edges.sort(pl.col("time") + late) for edges, late in zip(streams, delays, strict=True)],
    )


if __name__ == "__main__":
    main()
