"""The generated streams that the speed benchmarks share."""

import numpy as np
import polars as pl

EDGES, NODES, PER_SECOND = 5_000_000, 100_000, 1000


def named(src, dst, time=None):
    time = np.arange(len(src)) / PER_SECOND if time is None else time
    edges = pl.DataFrame({"src": src, "dst": dst, "time": time})
    return edges.with_columns(("host-" + pl.col("src", "dst").cast(pl.String)).name.keep())


def ends(count=EDGES, nodes=NODES, seed=0):
    """Each end is drawn by itself, with odds of 1 / (10 + rank). So most pairs are new."""
    weights = 1 / np.arange(10, nodes + 10)
    return np.random.default_rng(seed).choice(nodes, (2, count), p=weights / weights.sum())


def usual(count=EDGES, nodes=NODES, seed=0):
    return named(*ends(count, nodes, seed))


def sparse(count=EDGES):
    """Two million equally active nodes."""
    return named(*np.random.default_rng(0).integers(2_000_000, size=(2, count)))


def one_hub(count):
    return named(ends(count)[0], np.full(count, -1))


def only_new_ids(count):
    return named(np.arange(count), -1 - np.arange(count))


def one_timestamp(count):
    return named(*ends(count), np.zeros(count))


def mostly_flagged(count):
    """After a quiet start, floods take two thirds of the traffic, one after another."""
    (src, dst), row = ends(count), np.arange(count)
    floods = (row > count // 20) & (row % 3 > 0)
    return named(np.where(floods, -2 - row // 200_000, src), np.where(floods, -1, dst))


def small_graphs(count):
    graph = np.random.default_rng(1).integers(1000, size=count)
    return usual(count, NODES // 1000).with_columns(graph=graph)


def wide_records(count):
    """Forty more fields, which nothing reads."""
    number = pl.int_range(count) % 9973
    more = {f"field_{n}": number + n if n % 2 else pl.lit(f"text of field {n}") for n in range(40)}
    return usual(count).with_columns(**more)
