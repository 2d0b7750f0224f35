"""Edges a second on one core, for each detector and for PyG's TGN, on the same stream.

    python -m tests.benchmarks.throughput [FILE] [--detector NAME ...]

With no file it generates 5M edges among 100k nodes of skewed activity. Each contender runs in a
process of its own, so that its peak memory is its own.
"""

import argparse
import multiprocessing
import os
import resource
import time
from pathlib import Path

import numpy as np
import polars as pl

from detectors import CATALOGUE, EdgeBatch, Pipeline
from tests.support.streams import read_in_time_order

BATCH, PEER_BATCH, PEER_EDGES, PEER_WIDTH = 100_000, 200, 100_000, 100


def load(path):
    if path:
        return read_in_time_order(path).select("src", "dst", "time")
    rng, weights = np.random.default_rng(0), 1 / np.arange(10, 100_010)
    ends = rng.choice(len(weights), (2, 5_000_000), p=weights / weights.sum())
    edges = pl.DataFrame({"src": ends[0], "dst": ends[1], "time": np.arange(5_000_000) / 1000})
    return edges.with_columns(("host-" + pl.col("src", "dst").cast(pl.String)).name.keep())


def oddedge_rate(edges, name):
    """From ids as given to alerts: hashing, scoring, learning, calibration and incidents."""

    def run(rows):
        pipeline, started = Pipeline(name), time.perf_counter()
        for chunk in rows.iter_slices(BATCH):
            pipeline.process(EdgeBatch.of(chunk["src"], chunk["dst"], chunk["time"]))
        return len(rows) / (time.perf_counter() - started)

    run(edges[:1000])  # loads the compiled kernels
    return run(edges)


def tgn_rate(edges):
    """Inference alone, on ids already numbered, over the stream's first edges."""
    import torch
    from torch_geometric.nn import TGNMemory, TransformerConv
    from torch_geometric.nn.models.tgn import IdentityMessage, LastAggregator, LastNeighborLoader

    numbers = pl.concat([edges["src"], edges["dst"]]).rank("dense").cast(pl.Int64).to_numpy() - 1
    src, dst = torch.tensor(numbers).view(2, -1)[:, :PEER_EDGES]
    when = torch.tensor(edges["time"][:PEER_EDGES].to_numpy()).long()
    nodes, width = int(numbers.max()) + 1, PEER_WIDTH
    memory = TGNMemory(nodes, 1, width, width, IdentityMessage(1, width, width), LastAggregator())
    attend = TransformerConv(width, width // 2, heads=2, edge_dim=width)
    head = torch.nn.Sequential(
        torch.nn.Linear(2 * width, width), torch.nn.ReLU(), torch.nn.Linear(width, 1)
    )
    neighbours, place = LastNeighborLoader(nodes, size=10), torch.empty(nodes, dtype=torch.long)
    with torch.no_grad():
        memory.eval()
        started = time.perf_counter()
        for u, v, t in zip(*(column.split(PEER_BATCH) for column in (src, dst, when)), strict=True):
            near, links, events = neighbours(torch.cat([u, v]).unique())
            place[near] = torch.arange(len(near))
            states, updated = memory(near)
            states = attend(
                states, links, memory.time_enc((updated[links[0]] - when[events]).float())
            )
            head(torch.cat([states[place[u]], states[place[v]]], dim=1))
            memory.update_state(u, v, t, torch.zeros(len(u), 1))
            neighbours.insert(u, v)
    return len(src) / (time.perf_counter() - started)


def measure(path, name):
    edges = load(path)
    rate = tgn_rate(edges) if name == "TGN" else oddedge_rate(edges, name)
    return rate, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("file", nargs="?", type=Path)
    parser.add_argument("--detector", nargs="+", default=list(CATALOGUE))
    arguments = parser.parse_args()
    os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})
    peer = None
    for name in ["TGN", *arguments.detector]:
        with multiprocessing.get_context("spawn").Pool(1) as pool:
            rate, peak = pool.apply(measure, (arguments.file, name))
        peer = peer or rate
        print(f"{name:10}{rate:12,.0f} edges/s{rate / peer:8.1f} x TGN{peak / 1e9:6.2f} GB at peak")


if __name__ == "__main__":
    main()
