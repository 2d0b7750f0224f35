import json
import os
import re
import socket
import subprocess
import sys

import numpy as np
import polars as pl
import pytest

from detectors import CATALOGUE, Pipeline
from tests.support.broker import free_port
from tests.support.cluster import SKETCH
from tests.support.commands import failure, oddedge
from tests.support.streams import batch, traffic


def test_help_and_the_catalogue_load_no_heavy_library():
    code = "from stream.cli.main import *; main([]); main(['detectors']); print(*sys.modules)"
    loaded = subprocess.run(
        [sys.executable, "-c", code], capture_output=True, text=True
    ).stdout.split()
    assert "stream.cli.main" in loaded
    assert not {"torch", "numba", "numpy", "polars", "pyarrow", "kafka"} & set(loaded)


def test_the_catalogue_as_json():
    entries = json.loads(oddedge("detectors", "--json").stdout)
    assert [entry["name"] for entry in entries] == list(CATALOGUE)
    assert (entries[0]["flags"], entries[0]["needs"]) == ("edges", [])


def test_an_unsorted_file_is_scored_in_time_order_and_written_in_its_own(tmp_path):
    edges = traffic()
    pipeline = Pipeline()
    expected = pipeline.process(batch(edges))
    order = np.random.default_rng(0).permutation(len(edges))
    edges[order].rename({"src": "client"}).write_csv(tmp_path / "in.csv")
    flags = ["--src", "client", "--id", "id", "--alerts", "alerts.jsonl"]
    oddedge("score", "in.csv", "-o", "out.parquet", *flags, cwd=tmp_path)
    out = pl.read_parquet(tmp_path / "out.parquet")
    assert out.columns == ["src", "dst", "time", "score", "p_value", "flagged", "id"]
    assert out.select(edges.columns).equals(edges[order])
    for name in ("score", "p_value", "flagged"):
        assert np.array_equal(out[name], getattr(expected, name)[order])
    written = [json.loads(line) for line in (tmp_path / "alerts.jsonl").read_text().splitlines()]
    alerts = expected.alerts + pipeline.close_incidents()
    assert written
    assert [(a["id"], a["summary"]) for a in written] == [(a.id, a.summary) for a in alerts]


def test_formulas_stay_text_in_csv_and_bad_rows_are_reported(tmp_path):
    (tmp_path / "in.csv").write_text("src,dst,time\n=1+1,-5,1\nb,c,soon\n@x,-5+2,2\n")
    done = oddedge("score", "in.csv", "-o", "out.csv", "--detector", "midas", cwd=tmp_path)
    out = pl.read_csv(tmp_path / "out.csv", infer_schema=False)
    assert out.select("src", "dst").rows() == [("'=1+1", "-5"), ("'@x", "'-5+2")]
    assert "Rejected line 3 of in.csv: time is neither" in done.stderr
    assert "through warm-up" in done.stderr


def test_files_and_standard_input_are_one_stream_and_a_mute_holds_back_alerts(tmp_path):
    edges = traffic(incidents=1)
    suspect = edges.drop_nulls("id")["src"].mode()[0]
    edges[:9000].write_parquet(tmp_path / "first.parquet")
    flags = ["-o", "out.parquet", "--alerts", "alerts.jsonl", *SKETCH[:-1]]
    for mute, has_alerts in (("other", True), (suspect, False)):
        given = {"cwd": tmp_path, "input": edges[9000:].write_csv()}
        oddedge("score", "first.parquet", "-", *flags, "--mute", mute, **given)
        out = pl.read_parquet(tmp_path / "out.parquet")
        assert out.select("src", "dst", "time").equals(edges.drop("id"))
        assert (f'"{suspect}"' in (tmp_path / "alerts.jsonl").read_text()) == has_alerts


def test_a_file_with_no_edges_gives_an_empty_result(tmp_path):
    (tmp_path / "in.csv").write_text("src,dst,time\n")
    oddedge("score", "in.csv", "-o", "out.csv", "--detector", "midas", cwd=tmp_path)
    assert (tmp_path / "out.csv").read_text() == "src,dst,time,score,p_value,flagged\n"


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("score in.csv -o old.csv --dst to", "has no field 'to'"),
        ("score none.csv -o old.csv", "there is no file none.csv"),
        ("score in.csv -o in.csv", "must all be different files"),
        ("score in.csv -o out.xlsx", "must end in .parquet"),
        ("score in.csv -o none/out.csv", "cannot write none/out.csv: No such file"),
        ("score in.csv -o old.csv --memory 1kB", "--memory is '1kB': expected at least 16MB"),
        ("score in.csv -o old.csv --treshold 3", "unknown option or argument --treshold"),
        ("score in.csv -o old.csv --config bad.toml", "unknown setting detektor in bad.toml"),
        ("run", "name the topic of events with --input"),
        ("walk", "invalid choice: 'walk'"),
    ],
)
def test_a_mistake_gets_one_line_and_harms_no_file(tmp_path, arguments, message):
    given = {"in.csv": "src,dst,time\na,b,1\n", "old.csv": "kept", "bad.toml": "detektor = 1"}
    for name, text in given.items():
        (tmp_path / name).write_text(text)
    assert message in failure(*arguments.split(), cwd=tmp_path)
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == given


@pytest.mark.parametrize("command", ["run --input events --http 127.0.0.1:0", "alerts"])
def test_an_unreachable_broker(client_name, command):
    address = f"127.0.0.1:{free_port()}"
    flags = ["--bootstrap", address, "--client", client_name]
    line = failure(*command.split(), *flags, env=os.environ | {"ODDEDGE_CONNECT_TIMEOUT_S": "1"})
    assert f"Kafka at {address} did not answer within 1 s" in line


def test_a_port_in_use():
    with socket.create_server(("127.0.0.1", 0)) as taken:
        address = f"127.0.0.1:{taken.getsockname()[1]}"
        line = failure("run", "--input", "events", "--http", address)
    assert f"cannot serve metrics on {address}: Address already in use" in line


def test_the_demo_alerts_on_what_it_plants(client_name):
    flags = ["--seconds", "3", "--http", "127.0.0.1:0", "--client", client_name]
    lines = oddedge("demo", *flags).stdout.splitlines()
    assert re.match(r"Broker: +127\.0\.0\.1:\d+", lines[0])
    assert re.match(r"Console: +http://127\.0\.0\.1:\d+/", lines[1])
    assert re.match(r"Metrics: +http://127\.0\.0\.1:\d+/metrics", lines[2])
    assert any(line.startswith("ALERT") for line in lines)
    assert lines[-1] == "Caught 1 of 1 planted incidents. False alerts: 0"
