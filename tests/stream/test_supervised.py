"""Every supervised method, from a history and its labels to flags on later events."""

import json

import numpy as np
import polars as pl

from detectors import CATALOGUE

NAMES = [name for name, entry in CATALOGUE.items() if "labels" in entry.needs]
FLAGS = (
    *("--detector", ",".join(NAMES), "--edges", "user to item, user to device", "--id", "review"),
    *("--value", "stars", "--group-by", "thread", "--vector", "text:4", "--snapshot-events", 600),
)


def reviews(count=1800):
    """A tenth of the users share two devices, run down five items, and keep to themselves."""
    rng, row = np.random.default_rng(0), np.arange(count)
    user = rng.integers(150, size=count)
    bad = user < 15
    return pl.DataFrame(
        {
            "review": row,
            "user": user,
            "item": np.where(bad, 0, 5 + user % 20 * 4) + rng.integers(5, size=count),
            "device": np.where(bad, user % 2, user),
            "time": 1.7e9 + row * 60,
            "stars": np.where(bad, 1, rng.integers(3, 6, count)),
            "thread": row // 100 * 6 + np.where(bad, 0, rng.integers(1, 6, count)),
            "text": rng.normal(size=(count, 4)) + bad[:, None],
            "bad": bad,
        }
    )


def test_each_is_trained_and_then_flags_the_bad_that_had_no_label(command, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    old, new = reviews()[:1200], reviews()[1200:]
    old.write_parquet("old.parquet")
    new.write_parquet("new.parquet")
    labels = [
        *({"node": user, "type": "user", "odd": user < 15} for user in range(8, 50)),
        *({"event": each, "odd": bad} for each, bad in old["review", "bad"][::4].rows()),
        *({"group": each, "odd": each % 6 == 0} for each in range(60)),
    ]
    (tmp_path / "labels.jsonl").write_text("\n".join(map(json.dumps, labels)))
    command("train", "old.parquet", "-o", "model", "--labels", "labels.jsonl", *FLAGS)
    served = "--model", "model", "--findings", "findings.parquet"
    command("score", "new.parquet", "-o", "scores.csv", *served, *FLAGS)

    flagged = pl.read_parquet("findings.parquet").filter("flagged")
    bad = new.filter("bad").select("user", "review", "thread").cast(pl.String)
    for name in NAMES:
        column = {"nodes": "user", "edges": "review", "groups": "thread"}[CATALOGUE[name].flags]
        own = flagged.filter(pl.col("type").fill_null("user") == "user", detector=name)
        found, truth = set(own["id"]), set(bad[column])
        assert len(found & truth) > max(0.8 * len(found), len(truth) / 3), name
