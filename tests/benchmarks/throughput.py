"""Edges a second on one core, through Python and `oddedge score`, against PyG's TGN.

    python -m tests.benchmarks.throughput [FILE ...] [--only PART ...] [--detector NAME]

The parts are rates, shapes and small. Each FILE is timed beside the generated streams. Every
contender runs in a process of its own, so that its peak memory is its own.
"""

import argparse
import multiprocessing
import os
import resource
import tempfile
import time
from functools import partial
from pathlib import Path

import numpy as np
import polars as pl

from detectors import EdgeBatch, Pipeline
from tests.benchmarks import streams
from tests.support.commands import oddedge
from tests.support.streams import read_in_time_order

BATCH, PEER_BATCH, PEER_EDGES, PEER_WIDTH = 100_000, 200, 100_000, 100
SHAPE_EDGES = 2_000_000


def python_rate(edges, detector):
    """From ids as given to alerts: hashing, scoring, learning, calibration and incidents."""

    def run(rows):
        pipeline, started = Pipeline(detector), time.perf_counter()
        for chunk in rows.iter_slices(BATCH):
            pipeline.process(EdgeBatch.of(chunk["src"], chunk["dst"], chunk["time"]))
        return len(rows) / (time.perf_counter() - started)

    run(edges[:3000])  # loads the compiled kernels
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


def one_edge_us(edges, detector):
    pipeline, history, times = Pipeline(detector), edges[:-20_000], []
    pipeline.process(EdgeBatch.of(*history))
    for src, dst, at in edges[-20_000:].rows():
        started = time.perf_counter()
        pipeline.process(EdgeBatch.of([src], [dst], [at]))
        times.append(time.perf_counter() - started)
    return 1e6 * np.median(times)


def _with_peak(measure, stream):
    return measure(stream()), resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024


def apart(measure, stream):
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        return pool.apply(_with_peak, (measure, stream))


def command_s(edges, *flags, **options):
    """The whole process, from CSV to Parquet. Also gives the share of edges flagged."""
    with tempfile.TemporaryDirectory() as folder:
        edges.write_csv(Path(folder, "in.csv"))
        started = time.perf_counter()
        oddedge("score", "in.csv", "-o", "out.parquet", *flags, cwd=folder, **options)
        seconds = time.perf_counter() - started
        return seconds, pl.read_parquet(Path(folder, "out.parquet"))["flagged"].mean()


def rates(files, detector):
    def line(name, rate, peak=None):
        memory = f"{peak / 1e9:6.1f} GB at peak" if peak else ""
        print(f"{name:28}{rate:12,.0f} edges/s{rate / peer:7.1f} x TGN{memory}", flush=True)

    peer, peak = apart(tgn_rate, streams.usual)
    line("TGN, 100k nodes", peer, peak)
    ours = partial(python_rate, detector=detector)
    line("100k nodes", *apart(ours, streams.usual))
    line("1M nodes", *apart(ours, partial(streams.usual, nodes=1_000_000)))
    line("2M nodes, sparse", *apart(ours, streams.sparse))
    seconds, _ = command_s(streams.usual(), "--detector", detector)
    line("oddedge score, 100k nodes", streams.EDGES / seconds)
    for path in files:
        peer, peak = apart(tgn_rate, stream := partial(read_in_time_order, path))
        line(f"TGN, {path.stem}", peer, peak)
        line(path.stem, *apart(ours, stream))


def shapes(_, detector):
    usual_s = None
    for shape in (
        streams.usual,
        streams.one_hub,
        streams.only_new_ids,
        streams.one_timestamp,
        streams.mostly_flagged,
        streams.wide_records,
        streams.small_graphs,
    ):
        edges = shape(SHAPE_EDGES)
        flags = ["--graph", "graph"] * ("graph" in edges.columns)
        seconds, flagged = command_s(edges, "--detector", detector, *flags)
        usual_s, rate = usual_s or seconds, SHAPE_EDGES / seconds
        told = f"{rate:12,.0f} edges/s{seconds / usual_s:7.1f} x the time{flagged:7.1%} flagged"
        print(f"{shape.__name__.replace('_', ' '):28}{told}", flush=True)


def small(_, detector):
    edges, flags = streams.usual(1000), ("--detector", detector)
    with tempfile.TemporaryDirectory() as cache:
        env = os.environ | {"NUMBA_CACHE_DIR": cache}
        first_s, *later = (command_s(edges, *flags, env=env)[0] for _ in range(6))
    print(f"1,000 rows: {np.median(later):.1f} s, and {first_s:.1f} s with nothing compiled")
    us, _ = apart(partial(one_edge_us, detector=detector), partial(streams.usual, 520_000))
    print(f"One edge at a time: {us:.0f} microseconds at the median")


def main():
    parts = {each.__name__: each for each in (rates, shapes, small)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("files", nargs="*", type=Path)
    parser.add_argument("--only", nargs="+", choices=parts, default=list(parts))
    parser.add_argument("--detector", default="oddgraph")
    arguments = parser.parse_args()
    os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})
    for name in arguments.only:
        parts[name](arguments.files, arguments.detector)


if __name__ == "__main__":
    main()
