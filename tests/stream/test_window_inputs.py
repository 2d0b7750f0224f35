"""Window methods through the commands: what they read, and where their findings go."""

import json
from contextlib import closing

import numpy as np
import polars as pl
import pytest

from detectors import (
    CATALOGUE,
    EdgeBatch,
    Entry,
    NodeBatch,
    Options,
    Pipeline,
    Results,
    Status,
    create,
)
from detectors.windows import records
from detectors.windows.contract import Findings, WindowDetector
from stream.errors import InputError, SettingsError
from stream.kafka.topics import DAY_S, Topic
from stream.runtime.outputs import json_records
from stream.runtime.reading import Files
from stream.runtime.score_file import score_files
from stream.settings import Settings
from tests.support.workers import work, working

ROWS = np.arange(600)
EDGES = pl.DataFrame(
    {"src": ROWS % 20, "dst": 100 + ROWS % 7, "time": 1e9 + ROWS, "thread": ROWS // 30}
).with_columns(stars=ROWS % 5, text=np.stack([ROWS % 3, ROWS % 4], axis=1) / 2)
NODES = pl.DataFrame(
    {"who": np.arange(20), "age": np.arange(20) ** 2, "since": 1e9 + np.arange(20) * 20}
)
SETTINGS = {
    **{"detector": "midas,echo", "snapshot_events": 100, "group_by": "thread", "value": "stars"},
    **{"vector": "text:2", "node_id": "who", "node_attrs": ("age",)},
}


class Echo(WindowDetector):
    """Gives back what it was given, as parts."""

    def score_and_learn(self, window):
        src = window.edge_index[0].numpy()
        columns = {"value": window.value, "group": window.group, "vector": window.edge_x[:, -1]}
        parts = {name: np.bincount(src, each, window.num_nodes) for name, each in columns.items()}
        return Findings(
            window.x.sum(1).double().numpy(), parts | {"record": window.x[:, -1].numpy()}
        )

    def status(self):
        return Status(warmup=1, snapshots=0)


@pytest.fixture(autouse=True)
def echo(monkeypatch):
    entry = Entry("echo", f"{__name__}:Echo", "", "nodes", ("value", "group", "vector"))
    monkeypatch.setitem(CATALOGUE, "echo", entry)


def in_python(places=None):
    given = {"attrs": {"stars": EDGES["stars"]}, "group": EDGES["thread"], "vector": EDGES["text"]}
    edges = EdgeBatch.of(EDGES["src"], EDGES["dst"], EDGES["time"], **given)
    nodes = NodeBatch.of(NODES["who"], attrs={"age": NODES["age"]}, places=places)
    pipeline = Pipeline([create(name, Options(snapshot_events=100)) for name in ("midas", "echo")])
    return Results.joined([pipeline.process(edges, nodes=nodes), pipeline.finish()])


def scored(folder, events, **settings):
    NODES.write_csv(folder / "nodes.csv")
    own = Settings(**SETTINGS | {"nodes": str(folder / "nodes.csv")} | settings)
    out, findings = folder / "out.parquet", folder / "findings.parquet"
    score_files(own, Files([events], folder / "rejected.jsonl"), out, None, findings)
    return pl.read_parquet(out), pl.read_parquet(findings)


@pytest.mark.parametrize("form", ["parquet", "ndjson", "csv"])
@pytest.mark.parametrize("timed", [False, True])
def test_a_file_gives_the_findings_that_python_does(tmp_path, form, timed):
    spelled = pl.col("text").arr.to_list().cast(pl.List(pl.String)).list.join(" ")
    edges = EDGES.with_columns(spelled) if form == "csv" else EDGES
    getattr(edges, f"write_{form}")(tmp_path / "events")
    out, findings = scored(tmp_path, tmp_path / "events", node_time="since" if timed else None)
    expected = in_python(np.arange(20) * 20 if timed else None)
    assert out.columns == ["src", "dst", "time", "score", "p_value", "flagged"]
    assert np.array_equal(out["score"], expected.score)
    assert findings.equals(pl.concat(expected.findings))
    assert all(findings[part].n_unique() > 2 for part in ("value", "group", "vector", "record"))


def test_an_event_with_a_wrong_vector_is_rejected_and_one_with_none_is_not(tmp_path):
    events = [
        {"src": 1, "dst": 2, "time": 0, "thread": 1, "stars": 1, "text": each}
        for each in ([1, 2], None, [1], [1, "x"])
    ]
    (tmp_path / "events").write_text("\n".join(map(json.dumps, events)))
    assert len(scored(tmp_path, tmp_path / "events")[0]) == 2
    reasons = pl.read_ndjson(tmp_path / "rejected.jsonl")["reason"]
    assert reasons.to_list() == ["text is not a list of 2 finite numbers"] * 2


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        (
            {"group_by": None},
            "echo needs events in threads or sequences. Name the field .* --group",
        ),
        ({"value": None}, "echo needs a rating or a reading on each edge"),
        ({"detector": "midas"}, "--findings needs a window method"),
        ({"node_id": "id"}, "has no field 'id'.* Name the right one with --node-id"),
        ({"node_attrs": ()}, "name what node records hold"),
        ({"bipartite": True}, "--node-id 'who as src'"),
    ],
)
def test_what_is_lacking_is_said_at_the_start(tmp_path, settings, message):
    EDGES.write_parquet(tmp_path / "events")
    with pytest.raises((SettingsError, InputError, ValueError), match=message):
        scored(tmp_path, tmp_path / "events", **settings)
    assert not (tmp_path / "out.parquet").exists()


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"detector": "midas"}, "Node records change no score of midas"),
        ({"nodes": None}, "this command takes them from --nodes"),
        ({"node_id": "who as user"}, "No node of a window has a record"),
        ({}, "way through warm-up, so echo could flag nothing"),
    ],
)
def test_records_and_detectors_that_were_of_no_use_are_told_of(tmp_path, caplog, settings, message):
    EDGES.write_parquet(events := tmp_path / "events")
    NODES.write_csv(nodes := tmp_path / "nodes.csv")
    records._warn_of_no_match.cache_clear()
    own = Settings(**SETTINGS | {"nodes": str(nodes)} | settings)
    score_files(own, Files([events]), tmp_path / "out.csv", None)
    assert message in caplog.text


def test_the_service_reads_a_topic_of_node_records_and_publishes_each_finding_once(fast_kafka):
    kafka, topic = fast_kafka, f"{fast_kafka.name}-nodes"
    kafka.create()
    Topic(topic, DAY_S).ensure(kafka.client)
    with closing(kafka.client.producer(topic)) as producer:
        producer.send(topic, json_records(NODES))
        producer.flush()
    kafka.send(json_records(EDGES[:250]))
    assert work(kafka, nodes_topic=topic, **SETTINGS) == [250, 20, 0]
    kafka.checkpoints()[-1].unlink()  # so the next owner must replay
    kafka.send(json_records(EDGES[250:]))
    before = len(kafka.output("findings"))
    with working(kafka, until_end=True, nodes_topic=topic, **SETTINGS) as worker:
        worker.job.result(timeout=120)
    counted = worker.metric("findings_total", detector="echo", flagged="false")
    assert counted == len(kafka.output("findings")) - before > 0
    expected = in_python()
    assert np.array_equal(kafka.scores()["score"], expected.score)
    assert kafka.output("findings") == pl.concat(expected.findings[:-1]).to_dicts()
