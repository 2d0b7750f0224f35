"""Labels through the service, on Apache Kafka."""

import json

import numpy as np
import pytest

from detectors import Labels
from stream.runtime.outputs import json_records
from stream.runtime.setup import build_pipeline
from stream.service import labels as tutoring
from stream.settings import Settings
from tests.support import pupils
from tests.support.streams import START, batch, traffic
from tests.support.triage import alert, console, put
from tests.support.workers import work, working

OUTCOMES = ("used", "unknown", "rejected", "ignored")


@pytest.fixture(autouse=True)
def _quick(monkeypatch):
    pupils.enrol(monkeypatch)
    monkeypatch.setattr(tutoring, "_LOOK_EVERY_S", 0.1)


def send(kafka, numbers, partition=None, **fields):
    events = ({"src": f"a{n}", "dst": "b", "time": n, "ref": f"e{n}"} | fields for n in numbers)
    kafka.send([json.dumps(each).encode() for each in events], partition=partition)


def outcomes(worker):
    return [worker.metric("labels_total", outcome=each) for each in OUTCOMES]


def taught(kafka, **given):
    """Run to the input's end, and give what became of the labels."""
    with working(kafka, until_end=True, **{"detector": "pupil"} | given) as worker:
        worker.job.result(timeout=120)
    return outcomes(worker)


def test_labels_count_once_and_replay_exactly_though_their_topic_has_lost_them(kafka, caplog):
    kafka.create()
    given = {"detector": "pupil", "id": "ref", "checkpoint_s": 3600}
    with working(kafka, **given) as worker:
        send(kafka, range(3))
        worker.wait_for(3)
        put(
            kafka,
            "feedback",
            {"event": "e1", "odd": True},
            {"event": "e9", "odd": True},
            {"node": "a0", "odd": "maybe"},
            {"incident": "some", "verdict": "confirmed"},
            {"node": ["a0"], "odd": True},
            {"node": "a0", "odd": 0},
        )
        worker.until(lambda: outcomes(worker) == [2, 1, 2, 0])
        send(kafka, [3])
        put(kafka, "feedback", {"event": "e3", "odd": "undo"})
        worker.until(lambda: outcomes(worker) == [3, 1, 2, 0])
        assert (worker.outcomes(), worker.metric("rejected_feedback_total")) == ([4, 0, 0], 0)
    assert "1 of items that are unknown" in caplog.text
    topic = f"{kafka.name}.feedback"
    first, second = kafka.output("rejected")
    assert first == {
        "reason": "odd is not true, false or undo",
        "topic": topic,
        "partition": 0,
        "offset": 2,
    }
    assert "$.node" in second["reason"]

    kafka.checkpoints()[-1].unlink()
    kafka.client.trim(topic, kafka.client.offsets(topic, [0], "end"))
    send(kafka, [4])
    assert taught(kafka, **given) == [0, 0, 0, 0]
    assert kafka.scores()["score"].to_list() == [0, 0, 0, 1001, 1_001_001]


def test_the_default_detector_learns_after_90_days_as_in_python_and_across_a_replay(fast_kafka):
    edges, row = traffic(ordinary=4000, incidents=0), np.arange(4000)
    edges = edges.with_columns(id=row, time=START + row * 3600.0)
    is_odd = (edges["dst"] == edges["dst"].mode().min()).to_numpy()
    odd = row[is_odd & (row < 3000 - 90 * 24)][:30]
    given = {"detector": "oddgraph", "snapshot_events": None, "id": "id", "checkpoint_s": 3600}
    fast_kafka.create()
    fast_kafka.send(json_records(edges[:3000]))
    put(fast_kafka, "feedback", *({"event": each, "odd": True} for each in odd.tolist()))
    with working(fast_kafka, **given) as worker:
        worker.until(lambda: outcomes(worker) == [len(odd), 0, 0, 0])
        fast_kafka.send(json_records(edges[3000:3500]))
        worker.wait_for(3500)
        assert worker.metric("label_horizon_seconds") > 90 * 86_400
        assert worker.metric("held_labels") == len(odd)
        assert worker.metric("label_updates_total", outcome="adopted") >= 1
    fast_kafka.checkpoints()[-1].unlink()
    fast_kafka.client.delete_topic(f"{fast_kafka.name}.feedback")
    fast_kafka.send(json_records(edges[3500:]))
    assert taught(fast_kafka, **given) == [0, 0, 0, 0]

    pipeline = build_pipeline(Settings())
    before = pipeline.process(batch(edges[:3000])).score
    pipeline.teach(Labels.of("edges", odd, odd >= 0))
    expected = np.append(before, pipeline.process(batch(edges[3000:])).score)
    assert np.array_equal(fast_kafka.scores()["score"], expected)


def test_labels_in_flight_at_a_handover_count_once(fast_kafka, monkeypatch):
    monkeypatch.setattr(tutoring, "_MOST_RECORDS", 2)
    fast_kafka.create()
    send(fast_kafka, range(200))
    given = {"detector": "pupil", "id": "ref"}
    with working(fast_kafka, **given) as first:
        first.wait_for(200)
        put(fast_kafka, "feedback", *({"event": f"e{n}", "odd": True} for n in range(200)))
        first.until(lambda: outcomes(first)[0])
    assert outcomes(first)[0] + taught(fast_kafka, **given)[0] == 200
    send(fast_kafka, [200])
    taught(fast_kafka, **given)
    assert fast_kafka.scores()["score"][-1] == 200


def test_labels_wait_for_the_backlog_and_find_events_by_their_place(fast_kafka, monkeypatch):
    monkeypatch.setattr(tutoring, "_MOST_RECORDS", 2)
    fast_kafka.create(2)
    send(fast_kafka, range(3000), partition=0)
    send(fast_kafka, range(5), partition=1)
    places = [(0, 2999), (1, 4), (0, 0), (1, 5), (0, 3000)]
    labels = [{"topic": fast_kafka.input, "partition": p, "offset": o, "odd": 1} for p, o in places]
    put(fast_kafka, "feedback", *labels)
    assert taught(fast_kafka) == [3, 2, 0, 0]
    send(fast_kafka, [3000], partition=0)
    assert taught(fast_kafka) == [0, 0, 0, 0]
    assert fast_kafka.scores()["score"].to_list() == [0] * 3005 + [3]


def test_a_sent_file_reaches_each_graph_behind_pseudonyms(fast_kafka, command, tmp_path):
    fast_kafka.create()
    (key := tmp_path / "key").write_text("a key that is long enough")
    given = {"graph": "shop", "graph_slots": 2, "id": "ref", "pseudonym_key": key.read_text()}
    for shop in "wxyz":
        send(fast_kafka, range(2), shop=shop)
    (file := tmp_path / "labels.csv").write_text(
        "event,node,graph,odd\ne0,,x,yes\n,a1,y,no\ne1,,z,yes\ne1,,nowhere,yes\ne1,,,yes\n"
    )
    flags = *fast_kafka.flags, "--name", fast_kafka.name, "--pseudonym-key-file", key
    assert command("teach", file, *flags).status == 0
    assert all(b'"anon-' in value for value in fast_kafka.values("feedback"))
    put(fast_kafka, "feedback", {"event": "e0", "graph": "z", "odd": True})
    assert taught(fast_kafka, **given) == [4, 1, 1, 0]
    for shop in "wxyz":
        send(fast_kafka, [2], shop=shop)
    fast_kafka.checkpoints()[-1].unlink()
    assert taught(fast_kafka, **given) == [0, 0, 0, 0]
    last = fast_kafka.scores().filter(time=2).select("graph", "score")
    assert dict(last.rows()) == {"w": 0, "x": 1, "y": 1000, "z": 2}


def test_a_rebuilt_state_learns_the_labels_again(fast_kafka, command):
    fast_kafka.create()
    send(fast_kafka, range(2))
    put(fast_kafka, "feedback", {"node": "a1", "odd": True})
    work(fast_kafka)
    flags = "--detector", "pupil", "--snapshot-events", 100
    assert command("state", "rebuild", *fast_kafka.run_flags, *flags).status == 0
    assert taught(fast_kafka) == [1, 0, 0, 0]


def test_a_detector_that_cannot_learn_says_so(fast_kafka, caplog):
    fast_kafka.create()
    put(fast_kafka, "feedback", {"node": "a", "odd": True})
    assert taught(fast_kafka, detector="midas") == [0, 0, 0, 1]
    assert "1 ignored, because midas does not learn from labels" in caplog.text


def test_verdicts_label_their_edges_and_take_the_labels_back(fast_kafka, command):
    def quoting(*ids, **changes):
        samples = [alert().samples[0] | {"id": each} for each in ids]
        return alert(samples=samples, graph="shop", **changes)

    def standing():
        labels = [each for each in fast_kafka.output("feedback") if "odd" in each]
        assert {each["graph"] for each in labels} <= {"shop"}
        latest = {each["event"]: each["odd"] for each in labels}
        return {event: odd for event, odd in latest.items() if odd != "undo"}

    flags = *fast_kafka.flags, "--name", fast_kafka.name
    with console(fast_kafka, quoting("p1", "p2", "p2", None)) as site:
        site.judge("scan", "benign")
        assert standing() == {}  # a known scanner is expected, and still odd
        site.judge("scan", "confirmed")
        assert standing() == {"p1": True, "p2": True}
        put(fast_kafka, "alerts", quoting("p2", "p3", sequence=2))
        done = command("feedback", "scan", "benign", "--normal", "--yes", *flags)
        assert "labelled 3 events as normal" in done.out
        assert standing() == {"p1": False, "p2": False, "p3": False}
        site.judge("scan", "undo")
        assert standing() == {}
        status, text = site.ask("/api/label", '{"event": "p1"}')
        assert (status, "odd is missing" in text) == (400, True)
        assert site.desk.verdicts.rejected == 0
