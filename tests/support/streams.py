"""Generated streams that several tests share."""

from itertools import pairwise

import numpy as np
import polars as pl

from detectors import EdgeBatch
from detectors.registry import EDGE_ENTRIES
from stream.demo.traffic import Network
from stream.ingest.records.table import ROW
from stream.runtime.outputs import json_records
from stream.runtime.reading import Files
from stream.settings import Settings

START = 1_700_000_000
EDGE_DETECTORS = [entry.name for entry in EDGE_ENTRIES]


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


def records(edges, bad_every=997):
    """Edges as keyed JSON records, with a broken one or a tombstone after every so many."""
    values = json_records(edges.drop("id"))
    keys = edges["src"].cast(pl.Binary).to_list()
    for row in range(len(values), 0, -bad_every):
        values.insert(row, b"{" if row % 3 else None)
        keys.insert(row, b"%d" % row)
    return values, keys


def batch(edges):
    tags = {"id": edges["id"]} if "id" in edges.columns else None
    return EdgeBatch.of(edges["src"], edges["dst"], edges["time"], tags=tags)


def cut(edges, points):
    bounds = [0, *sorted(points), len(edges)]
    return [edges[start:stop] for start, stop in pairwise(bounds)]


def read_in_time_order(path):
    with Files([path]).read(Settings()) as history:
        return pl.concat(history.edges("Reading")).drop(ROW)


def rows_of(detector, table, row):
    return detector.state_dict()[f"{table}.rows"].view(row)[:, 0]
