"""Generated streams that several tests share."""

from itertools import pairwise

import numpy as np
import polars as pl

from detectors import EdgeBatch
from stream.demo.traffic import Network

START = 1_700_000_000


def traffic(ordinary=20_000, incidents=3, seed=0):
    """Ten edges a second: ordinary ones, then incidents, whose edges have an id."""
    network = Network(seed)
    parts = [network.mix(ordinary, None, "")]
    for number in range(incidents):
        parts += [
            network.mix(500, network.plant(), f"planted-{number}"),
            network.mix(4000, None, ""),
        ]
    edges = pl.concat(parts)
    return edges.with_columns(time=START + np.arange(len(edges)) / 10)


def batch(edges):
    tags = {"id": edges["id"]} if "id" in edges.columns else None
    return EdgeBatch.of(edges["src"], edges["dst"], edges["time"], tags=tags)


def cut(edges, points):
    bounds = [0, *sorted(points), len(edges)]
    return [edges[start:stop] for start, stop in pairwise(bounds)]
