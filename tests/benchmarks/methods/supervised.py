"""Supervised node and edge methods on public data, beside boosted trees and degree alone.

    python -m tests.benchmarks.methods.supervised DATA gem care-gnn [--sets bitcoin_alpha ...]

DATA holds streams/bitcoin_alpha.parquet, streams/amlsim_synthetic.parquet and
static/pygod_reddit.npz. A seeded share of the items can have labels, and only the rest are graded.

A stream goes through the pipeline. After 60% of it, the labels of what has been seen are taught,
as they stood then. Snapshots that begin after that are graded, a node by the mean of its scores.
`rating` and `value` give the label away, so only a method that needs a value gets one, and its
rows are marked. The trees take the same way, with the same features and labels.
"""

import argparse
import time
from pathlib import Path

import numpy as np
import polars as pl
import torch
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.metrics import average_precision_score, roc_auc_score

from detectors import CATALOGUE, EdgeBatch, Labels, Options, Pipeline, Results, Status, create
from detectors.labels.labels import label_keys
from detectors.windows.contract import Findings, WindowDetector
from detectors.windows.window import Window
from detectors.windows.windowed import Windowed
from tests.support.windows import fitted

STREAMS, STATIC = {"bitcoin_alpha": "rating", "amlsim_synthetic": "value"}, "pygod_reddit"
TAUGHT = 0.6


class Trees(WindowDetector):
    """Boosted trees on a node's features, or an edge's with its ends'. Degree goes as a part."""

    def __init__(self, flags, options=None):
        super().__init__(options)
        self.flags, self.windows, self.model = flags, [], None

    def rows(self, window):
        ends = [window.x[each] for each in window.edge_index]
        return (window.x if self.flags == "nodes" else torch.cat([window.edge_x, *ends], 1)).numpy()

    def fit(self, rows, y):
        """With no normal label, the unlabelled stand in."""
        y = y if (y == 0).any() else np.nan_to_num(y)
        self.model = HistGradientBoostingClassifier(class_weight="balanced", random_state=0)
        self.model.fit(rows[y >= 0], y[y >= 0])

    def teach(self, labels):
        keys = np.concatenate([each.item_keys(self.flags) for each in self.windows])
        y = pl.Series(keys := label_keys(self.flags, keys))
        y = y.replace_strict(labels.keys, labels.odd * 1.0, default=np.nan).to_numpy()
        self.fit(np.concatenate([self.rows(each) for each in self.windows]), y)
        return np.isin(labels.keys, keys)

    def score_and_learn(self, window):
        self.windows.append(window)
        degree = window.edge_index.ravel().bincount(minlength=window.num_nodes)
        degree = degree if self.flags == "nodes" else degree[window.edge_index].sum(0)
        score = self.model.decision_function(self.rows(window)) if self.model else degree * np.nan
        return Findings(np.asarray(score, np.float64), {"degree": degree.numpy()})

    def status(self):
        return Status(warmup=1, snapshots=0)


def truth(edges, flags):
    """Each item's label. Without labels for accounts, the source of a bad edge is bad."""
    if flags == "edges":
        return edges.select("id", odd=pl.col("label") == 1)
    labels = ("src_is_fraud", "dst_is_fraud") if "src_is_fraud" in edges else ("label", pl.lit(0))
    ends = (
        edges.select(id=end, odd=label).cast({"odd": pl.Boolean})
        for end, label in zip(("src", "dst"), labels, strict=True)
    )
    return pl.concat(ends).group_by("id", maintain_order=True).agg(pl.col("odd").any())


def on_stream(name, flags, valued, data, given):
    edges = pl.read_parquet(given.data / "streams" / f"{data}.parquet")
    edges = edges.with_columns(id=pl.int_range(pl.len()).cast(pl.String))
    attrs = {STREAMS[data]: edges[STREAMS[data]]} if valued else {}
    batch = EdgeBatch.of(*edges["src", "dst", "time"], attrs=attrs, tags={"id": edges["id"]})
    every, options = truth(edges, flags), Options(seed=given.seed)
    graded = every.filter(np.random.default_rng(given.seed).random(len(every)) >= given.share)
    pipeline = Pipeline(Windowed(Trees(flags)) if name == "trees" else create(name, options))
    pipeline.process(batch[: (cut := int(TAUGHT * len(edges)))])
    taught = truth(edges[:cut], flags).join(graded, on="id", how="anti", maintain_order="left")
    taught = taught.filter("odd") if given.positives else taught
    pipeline.teach(Labels.of(flags, taught["id"], taught["odd"]))
    open_snapshot = pipeline.status().snapshots
    found = pl.concat(Results.joined([pipeline.process(batch[cut:]), pipeline.finish()]).findings)
    found = found.filter(pl.col("snapshot") > open_snapshot).group_by("id")
    return graded.join(found.agg(pl.col("^(score|degree)$").mean()), on="id")


def on_static(name, given):
    """Each pair counts once. The features are standardised, and the log of the degree joins."""
    graph = np.load(given.data / "static" / f"{STATIC}.npz")
    ends, odd = graph["edge_index"], graph["y"] > 0
    x = np.column_stack([graph["x"], np.log1p(np.bincount(ends[0]))])
    graded = np.random.default_rng(given.seed).random(len(odd)) >= given.share
    y = np.where(graded | (given.positives & ~odd), np.nan, odd)
    window = Window.of(ends[:, ends[0] < ends[1]], x=(x - x.mean(0)) / x.std(0), y=y)
    if name == "trees":
        (trees := Trees("nodes")).fit(window.x.numpy(), y)
        found = trees.score_and_learn(window)
    else:
        trainer = fitted(CATALOGUE[name].target, [window], seed=given.seed)
        found = trainer.score(window, np.random.default_rng(given.seed))
    return pl.DataFrame({"odd": odd, "score": found.score, **found.parts}).filter(graded)


def measure(name, flags, valued, data, given):
    began = time.process_time()
    found = (
        on_static(name, given) if data == STATIC else on_stream(name, flags, valued, data, given)
    )
    odd, spent = found["odd"], time.process_time() - began
    scores = {name: found["score"]} | ({"degree": found["degree"]} if name == "trees" else {})
    for shown, score in scores.items():
        print(
            f"| {data}{' with the give-away' * valued} | {flags} | {odd.sum()} of {len(odd)} "
            f"| {shown} | {roc_auc_score(odd, score):.3f} "
            f"| {average_precision_score(odd, score):.3f} | {spent:.1f} |",
            flush=True,
        )


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data", type=Path)
    parser.add_argument("methods", nargs="+", choices=CATALOGUE, metavar="METHOD")
    parser.add_argument("--sets", nargs="+", choices=(sets := [*STREAMS, STATIC]), default=sets)
    parser.add_argument("--share", type=float, default=0.3, help="of items, that can have a label")
    parser.add_argument("--positives", action="store_true", help="teach only the odd ones")
    parser.add_argument("--seed", type=int, default=0)
    given, kinds = parser.parse_args(), {}
    for entry in map(CATALOGUE.get, given.methods):
        kinds.setdefault((entry.flags, "value" in entry.needs), []).append(entry.name)
    print("| data | flags | odd, of those graded | method | AUC | AP | CPU-seconds |")
    print("|---" * 7 + "|")
    for data in given.sets:
        for kind, names in kinds.items():
            if data != STATIC or kind == ("nodes", False):  # it has no edge labels or values
                for name in ("trees", *names):
                    measure(name, *kind, data, given)


if __name__ == "__main__":
    main()
