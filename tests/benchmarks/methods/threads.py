"""The group methods on Twitter16's cascades, beside boosted trees and size alone.

    python -m tests.benchmarks.methods.threads DATA [METHOD ...]

DATA holds static/twitter16_trees.npz (Ma, Gao and Wong), which has no text. The task is false
rumours against the rest. The classes were gathered at different times, and the last 40% of the
tweets has no false rumour. So the split is at the median false rumour's tweet id, and all later
cascades are graded. `--split random` mixes the periods, which flatters.

Dates give the label away, so each cascade starts at time 0, and windows hold cascades in random
order. A cascade is its first 100 events. The trees see the mean, spread and maximum of the posts'
features, and the root's.
"""

import argparse
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.metrics import average_precision_score, roc_auc_score

from detectors import CATALOGUE, EdgeBatch
from detectors.parts.relations.trees import posts
from detectors.windows.building import build
from detectors.windows.log import EdgeLog
from tests.support.windows import fitted

METHODS = ["bi-gcn", "gcan", "tpc-gcn", "tgbully", "noise-cleaner"]
EVENTS, PER_WINDOW = 100, 64


def window_of(trees, chosen, odd):
    """Some cascades with the pipeline's features. A root is an edge from its author to itself."""
    delay, starts, rows = trees["delay_min"].clip(min=0), trees["tree_ptr"], []
    for start, stop in zip(starts[chosen], starts[chosen + 1], strict=True):
        is_reply = trees["parent_user"][start:stop] >= 0
        rows.append(start + np.lexsort((delay[start:stop], is_reply))[:EVENTS])
    group, rows = np.repeat(chosen, list(map(len, rows))), np.concatenate(rows)
    parent, child, seconds = trees["parent_user"][rows], trees["child_user"][rows], delay[rows] * 60
    edges, log = (
        EdgeBatch.of(np.where(parent < 0, child, parent), child, seconds, group=group),
        EdgeLog(),
    )
    log.append(edges, (edges.time * 1e6).astype(np.int64), np.zeros(len(rows), bool))
    window = build(log.close(0, None, 0), log.layout, np.zeros((0, 0)), None)
    return replace(window, y=torch.tensor(odd[chosen]).float())


def pooled(windows):
    each = [(posts(one), number) for one in windows for number in range(one.num_groups)]
    rows = (tree.x[tree.group == number].numpy() for tree, number in each)
    return np.array([np.r_[x[0], x.mean(0), x.std(0), x.max(0), len(x)] for x in rows])


def grades(trees, given, seed):
    rng, odd, ids = np.random.default_rng(seed), trees["label"] == "false", trees["tweet_id"]
    early = ids <= np.median(ids[odd]) if given.split == "time" else rng.random(len(ids)) < 0.7
    order = [rng.permutation(np.flatnonzero(each)) for each in (early, ~early)]
    taught, graded = (
        [window_of(trees, part, odd) for part in np.array_split(each, len(each) // PER_WINDOW)]
        for each in order
    )
    model = HistGradientBoostingClassifier(class_weight="balanced", random_state=seed)
    model.fit(pooled(taught), odd[order[0]])
    scores = {"trees": model.decision_function(pooled(graded))}
    size = np.diff(trees["tree_ptr"])
    scores["whole size"] = size[order[1]] * np.sign(roc_auc_score(odd[early], size[early]) - 0.5)
    for name in given.methods:
        trainer = fitted(CATALOGUE[name].target, taught, seed=seed)
        scores[name] = np.concatenate([trainer.score(each, rng).score for each in graded])
    truth = odd[order[1]]
    print(f"taught {odd[early].sum()} of {early.sum()}, graded {truth.sum()} of {len(truth)}")
    return {
        n: (roc_auc_score(truth, s), average_precision_score(truth, s)) for n, s in scores.items()
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data", type=Path)
    parser.add_argument("methods", nargs="*", default=METHODS, metavar="METHOD")
    parser.add_argument("--split", choices=("time", "random"), default="time")
    parser.add_argument("--seeds", type=int, default=3)
    given = parser.parse_args()
    trees = dict(np.load(given.data / "static" / "twitter16_trees.npz"))
    runs = [grades(trees, given, seed) for seed in range(given.seeds)]
    print("| method | AUC | least and most | AP |\n|---|---|---|---|")
    for name in runs[0]:
        auc, ap = np.array([each[name] for each in runs]).T
        print(f"| {name} | {auc.mean():.3f} | {auc.min():.3f}, {auc.max():.3f} | {ap.mean():.3f} |")


if __name__ == "__main__":
    main()
