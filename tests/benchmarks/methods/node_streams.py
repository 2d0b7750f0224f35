"""The label-free node methods on real streams, through the pipeline, with counts as features.

On Bitcoin-Alpha, without its ratings, a finding is right if its node is the rated user of a
labelled edge in that snapshot. Into each other stream a scanner is planted: a new node that
contacts 300 known ones among the 3,000 edges that begin three quarters of the way through.
"""

import argparse
import time
from pathlib import Path

import numpy as np
import polars as pl
from sklearn.metrics import roc_auc_score

from detectors import EdgeBatch, Options, Pipeline, Results, create
from tests.support.communities import OWN_KIND

RATED_SNAPSHOT = 1000


def run(name, edges, **options):
    pipeline = Pipeline(create(name, Options(**options)))
    batch = EdgeBatch.of(edges["src"], edges["dst"], edges["time"])
    results = Results.joined([pipeline.process(batch), pipeline.finish()])
    incidents = {each.id: {party.id for party in each.nodes} for each in results.alerts}
    return pl.concat(results.findings), [*incidents.values()]


def rated_users(edges):
    """For each node of each snapshot: its label, and its peers in the window of three."""
    edges = edges.with_columns(snapshot=pl.int_range(pl.len()) // RATED_SNAPSHOT)
    turned = edges.with_columns(src="dst", dst="src", label=pl.col("label") * 0)
    ends = pl.concat([edges, turned]).rename({"src": "id"})
    windows = pl.concat(ends.with_columns(pl.col("snapshot") + lag) for lag in range(3))
    peers = windows.group_by("id", "snapshot").agg(degree=pl.n_unique("dst"))
    return ends.group_by("id", "snapshot").agg(pl.max("label")).join(peers, on=["id", "snapshot"])


def with_scanner(edges, seed=0):
    rng, start = np.random.default_rng(seed), len(edges) * 3 // 4
    known = edges["dst"][:start].unique(maintain_order=True).sample(300, seed=seed)
    times = edges["time"][start + rng.integers(3000, size=300)]
    scan = pl.DataFrame({"src": "scanner", "dst": known, "time": times})
    return pl.concat([edges.select(scan.columns), scan]).sort("time", maintain_order=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="holds NAME.parquet")
    parser.add_argument("--methods", nargs="+", default=list(OWN_KIND))
    parser.add_argument("--streams", nargs="*", default=["uci_messages", "digg"])
    given = parser.parse_args()
    rated = pl.read_parquet(given.folder / "bitcoin_alpha.parquet").drop("rating")
    users = rated_users(rated)
    print(f"degree   bitcoin_alpha AUC {roc_auc_score(users['label'], users['degree']):.3f}")
    scanned = {
        s: with_scanner(pl.read_parquet(given.folder / f"{s}.parquet")) for s in given.streams
    }
    for name in given.methods:
        began = time.process_time()
        findings, incidents = run(name, rated, snapshot_events=RATED_SNAPSHOT)
        found = findings.join(users, on=["id", "snapshot"])
        auc = roc_auc_score(found["label"], found["score"])
        line = f"{name:8} bitcoin_alpha AUC {auc:.3f}, {len(incidents)} incidents"
        for stream, edges in scanned.items():
            findings, incidents = run(name, edges)
            rank = pl.col("score").rank("max", descending=True).over("snapshot")
            own = findings.with_columns(rank=rank).filter(id="scanner")
            caught = sum("scanner" in each for each in incidents)
            line += f" | {stream}: scanner rank {own['rank'].min()}, p {own['p_value'].min():.0e},"
            line += f" {caught} incidents on it, {len(incidents) - caught} others,"
            line += f" {findings['flagged'].mean():.2%} flagged"
        print(f"{line} | {time.process_time() - began:.1f} CPU-s", flush=True)


if __name__ == "__main__":
    main()
