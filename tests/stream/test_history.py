"""``train`` and ``evaluate``."""

import json
import re

import numpy as np
import polars as pl
import pytest
import safetensors
import safetensors.numpy
from sklearn.metrics import average_precision_score, roc_auc_score

from stream.evaluate.grades import Curve
from tests.support.commands import failure, oddedge
from tests.support.streams import traffic

SKETCH = ["--detector", "midas-f"]


def test_scoring_from_a_model_equals_scoring_the_history_too(tmp_path):
    edges = traffic(ordinary=8000, incidents=1).with_columns(port=pl.int_range(pl.len()) % 3)
    for name, rows in (("all", edges), ("old", edges[:8000]), ("new", edges[8000:])):
        rows.write_csv(tmp_path / f"{name}.csv")
    flags = ["--attrs", "port", "--keep", "port", "--bipartite"]
    oddedge("train", "old.csv", "-o", "model", *flags, cwd=tmp_path)
    oddedge(
        "score",
        "new.csv",
        "-o",
        "new.parquet",
        "--model",
        "model",
        "--alerts",
        "alerts",
        *flags,
        cwd=tmp_path,
    )
    oddedge("score", "all.csv", "-o", "all.parquet", *flags, cwd=tmp_path)
    new, whole = (pl.read_parquet(tmp_path / f"{name}.parquet") for name in ("new", "all"))
    assert new["score"].equals(whole["score"][8000:])
    assert new["port"].cast(pl.Int64).equals(edges["port"][8000:])
    assert new["flagged"].any()
    assert "port" in json.loads((tmp_path / "alerts").read_text().splitlines()[0])["samples"][0]
    assert (tmp_path / "model").stat().st_mode & 0o077 == 0


def test_a_model_that_does_not_fit_is_refused(tmp_path):
    traffic(ordinary=100, incidents=0).write_csv(tmp_path / "in.csv")
    oddedge("train", "in.csv", "-o", "model", *SKETCH, cwd=tmp_path)
    model = (tmp_path / "model").read_bytes()
    with safetensors.safe_open(tmp_path / "model", "numpy") as file:
        about = json.loads(file.metadata()["oddedge"]) | {"format": 99}
    newer = safetensors.numpy.save(safetensors.numpy.load(model), {"oddedge": json.dumps(about)})
    cases = [
        (model, ["--seed", "1"], "was trained with --seed as 0, but it is now 1"),
        (model[:-9], [], "is not a whole model"),
        (model[:-1] + bytes([model[-1] ^ 1]), [], "is damaged"),
        (newer, [], "is from a later oddedge"),
    ]
    for content, flags, message in cases:
        (tmp_path / "model").write_bytes(content)
        command = ["score", "in.csv", "-o", "out.csv", "--model", "model", *SKETCH, *flags]
        assert message in failure(*command, cwd=tmp_path)


def test_a_device_that_cannot_be_used_is_named_and_no_model_is_written(tmp_path):
    traffic(ordinary=100, incidents=0).write_csv(tmp_path / "in.csv")
    command = ["train", "in.csv", "-o", "model", "--device", "cuda:99"]
    assert "torch cannot use the device 'cuda:99'" in failure(*command, cwd=tmp_path)
    assert "only oddgraph can train on" in failure(*command, *SKETCH, cwd=tmp_path)
    assert not (tmp_path / "model").exists()


def table(done):
    rows = [re.split(r"  +", line) for line in done.stdout.split("\n\n")[1].splitlines()]
    return {row[0]: dict(zip(rows[0], row, strict=False)) for row in rows[1:]}


def test_evaluating_against_labels(tmp_path):
    edges = traffic(ordinary=10_000, incidents=1)
    edges.with_columns(fraud=pl.col("id").is_not_null(), note="id").write_csv(tmp_path / "<i>.csv")
    done = oddedge("evaluate", "<i>.csv", "--label", "fraud", "--report", "out.html", cwd=tmp_path)
    rows, page = table(done), (tmp_path / "out.html").read_text()
    assert {"oddgraph", "midas-f", "rule: new pair"} <= rows.keys()
    assert float(rows["oddgraph"]["AP"]) > 0.9 > float(rows["rule: new pair"]["AP"])
    assert [rows["oddgraph"][name] for name in ("Flagged", "Alerted", "False alerts")] == [
        "1/1",
        "1/1",
        "0",
    ]
    assert page.count("<polyline") == 2 * len(rows)
    assert "<i>" not in page
    assert "must be 0, 1, true or false" in failure(
        "evaluate", "<i>.csv", "--label", "note", cwd=tmp_path
    )


def test_evaluating_against_planted_incidents_in_arrival_order(tmp_path):
    traffic(ordinary=20_000, incidents=0).write_parquet(tmp_path / "in.parquet")
    flags = ["--detector", "oddgraph", "--order", "arrival"]
    rows = table(oddedge("evaluate", "in.parquet", *flags, cwd=tmp_path))
    ours = float(rows.pop("oddgraph")["AP"])
    assert ours > max(float(row["AP"]) for row in rows.values())


def test_the_curves_agree_with_scikit_learn():
    rng = np.random.default_rng(0)
    odd = rng.random(500) < 0.2
    scores = (odd + rng.normal(size=500)).round(1)
    curve = Curve.of(scores, odd)
    assert curve.auc == pytest.approx(roc_auc_score(odd, scores))
    assert curve.average_precision == pytest.approx(average_precision_score(odd, scores))
