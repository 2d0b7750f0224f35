"""Topics as users have them, on Apache Kafka: mappings, several inputs, and halting."""

import json
import time
from contextlib import closing

import polars as pl
import pytest

from stream.errors import InputError, SettingsError
from stream.kafka.topics import DAY_S, Topic
from stream.runtime.outputs import json_records
from stream.runtime.reading import Files
from stream.runtime.score_file import score_files
from tests.support.cluster import EVENT, RESULTS
from tests.support.commands import get
from tests.support.streams import traffic
from tests.support.workers import settings_of, work, working

KEY = "a key that is for tests only"


@pytest.fixture
def kafka(fast_kafka):
    fast_kafka.create()
    return fast_kafka


def encoded(events):
    return [json.dumps(each).encode() for each in events]


def lose_checkpoints(kafka):
    """All but the oldest, so that the next start must replay."""
    for path in kafka.checkpoints()[1:]:
        path.unlink()


def test_topics_with_their_own_mappings_feed_one_graph_in_time_order(fast_kafka, client_name):
    kafka, edges = fast_kafka, traffic(3000, 0).drop("id")
    logins, flows = f"{kafka.input}-logins", kafka.input
    nested = edges[1::2].select(pl.struct(ip="src").alias("source"), "time", **{"dest.ip": "dst"})
    for topic, rows in (
        (logins, edges[::2].rename({"src": "user", "time": "at"})),
        (flows, nested),
    ):
        Topic(topic, DAY_S).ensure(kafka.client, 2)
        with closing(kafka.client.producer(topic)) as producer:
            producer.send(topic, [*json_records(rows), b"{"], partition=1)
            producer.flush()
    own = {logins: {"src": "user", "time": "at"}, flows: {"src": "source.ip", "dst": "dest.ip"}}
    assert work(kafka, inputs=own, client=client_name) == [3000, 0, 2]
    scores = kafka.scores()
    assert scores["time"].is_sorted()
    assert scores.select("src", "dst", "time").sort(pl.all()).equals(edges.sort(pl.all()))
    rejected = {(r["topic"], r["partition"], r["offset"]) for r in kafka.output("rejected")}
    assert rejected == {(logins, 1, 1500), (flows, 1, 1500)}
    with pytest.raises(SettingsError, match="is bound to the input"):
        work(kafka)


@pytest.mark.parametrize("graphs", [{}, {"graph": "shop", "graph_slots": 2}])
def test_payments_equal_the_file_through_duplicates_a_filter_and_a_replay(kafka, tmp_path, graphs):
    row = pl.int_range(pl.len())
    payments = traffic(3000, 0).select(
        "time",
        id=row,
        card="src",
        merchant="dst",
        device=pl.when(row % 3 > 0).then("d" + (row % 50).cast(pl.String)),
        status=pl.when(row % 10 > 0).then(pl.lit("ok")).otherwise(pl.lit("void")),
        shop=(row % 2).cast(pl.String),
        note=pl.lit("unmapped"),
    )
    again = payments[1:10].with_columns(time=payments["time"][1999])
    payments = pl.concat([payments[:2000], again, payments[2000:]])
    edges = "card to merchant,card to device?"
    mapping = {"edges": edges, "id": "id", "dedupe": True, "where": "status=ok", **graphs}
    kafka.send(json_records(payments[:2000]))
    assert work(kafka, **mapping) == [1800, 200, 0]
    lose_checkpoints(kafka)
    kafka.send(json_records(payments[2000:]))
    assert work(kafka, **mapping) == [900, 109, 0]

    payments.write_parquet(path := tmp_path / "in.parquet")
    score_files(settings_of(kafka, **mapping), Files([path]), tmp_path / "out.parquet", None)
    expected, scores = pl.read_parquet(tmp_path / "out.parquet"), kafka.scores()
    assert len(expected) == 2700 + 1800
    assert scores.sort("offset", maintain_order=True).select(expected.columns).equals(expected)
    assert not any(b"unmapped" in path.read_bytes() for path in kafka.checkpoints())


def test_debezium_gives_edges_for_creates_and_snapshot_reads_only(kafka):
    row = {"payer": "a", "payee": "b"}
    changes = [("r", None, row), ("c", None, row), ("u", row, row), ("d", row, None)]
    kafka.send(
        [
            *encoded(
                {"op": op, "before": before, "after": after, "source": {"ts_ms": 1.7e12}}
                for op, before, after in changes
            ),
            None,
        ],
        [b"key"] * 5,
    )
    assert work(kafka, src="payer", dst="payee") == [2, 3, 0]
    assert kafka.scores().select("offset", "time").rows() == [(0, 1.7e9), (1, 1.7e9)]


def test_zeek_logs_mixed_in_a_topic_need_no_settings(kafka):
    ends = {"ts": 1.7e9, "uid": "C1", "id.orig_h": "10.0.0.1", "id.resp_h": "10.0.0.2"}
    kafka.send(encoded([{"dns": ends}, {"conn": ends}, {"files": {"ts": 1.7e9, "fuid": "F1"}}]))
    assert work(kafka) == [1, 2, 0]
    assert kafka.scores().select("src", "dst", "id").rows() == [("10.0.0.1", "10.0.0.2", "C1")]


def test_with_a_key_no_id_is_stored_or_published(kafka):
    edges = traffic(incidents=1).with_columns(("person-" + pl.col("src", "dst", "id")).name.keep())
    kafka.send([*json_records(edges), b'{"src": "person-1"}'])
    work(kafka, id="id", pseudonym_key=KEY)
    written = [kafka.values(each) for each in ("alerts", "scores", "rejected", "journal", "owners")]
    written.append([path.read_bytes() for path in kafka.checkpoints()])
    assert all(written)
    assert not any(b"person-" in each or KEY.encode() in each for part in written for each in part)
    with pytest.raises(SettingsError, match="was learned with --pseudonym-key"):
        work(kafka, id="id", pseudonym_key=KEY.upper())


def test_a_wrong_mapping_is_refused_at_a_first_start(kafka):
    kafka.send([EVENT.replace(b"src", b"who")] * 10)
    with pytest.raises(InputError, match="Its fields are: 'who', 'dst', 'time'"):
        work(kafka)
    assert work(kafka, src="who") == [10, 0, 0]


def test_a_wrong_mapping_on_a_topic_that_fills_slowly_loses_nothing(kafka):
    wrong = EVENT.replace(b"src", b"who")
    with working(kafka) as worker:
        kafka.send([wrong] * 2)
        worker.wait_for(2)
        kafka.send([wrong] * 48)
        worker.until(lambda: worker.metric("held_partitions"))
    assert work(kafka, src="who") == [50, 0, 0]
    assert kafka.scores()["offset"].to_list() == list(range(50))


def test_a_schema_change_halts_its_partition_until_the_settings_are_mended(fast_kafka, client_name):
    kafka, edges = fast_kafka, traffic(2000, 0).drop("id")
    renamed = edges.rename({"src": "who"})
    kafka.create()
    kafka.send(json_records(edges[:1000]) + json_records(renamed[1000:1003]))
    assert work(kafka, client=client_name) == [1000, 0, 3]
    assert work(kafka, client=client_name) == [0, 0, 0]
    kafka.send(json_records(renamed[1003:1500]))
    with working(kafka, client=client_name) as worker:
        worker.until(lambda: worker.metric("held_partitions"))
        worker.until(lambda: "src is missing" in get(f"{worker.endpoints.url}/readyz")[1])
        assert get(f"{worker.endpoints.url}/healthz")[0] == 200
        assert worker.outcomes() == [0, 0, 0]
    with pytest.raises(SettingsError, match="does not read the next records"):
        work(kafka, src="whom")
    assert work(kafka, src="who", client=client_name) == [500, 0, 0]

    # The replay must use each mapping in its turn, and go back as the run did.
    kafka.checkpoints()[-1].unlink()
    kafka.send(json_records(renamed[1500:]))
    assert work(kafka, src="who", client=client_name) == [500, 0, 0]
    assert kafka.scores().select(RESULTS[:3]).equals(edges)
    kafka.require_unbroken()


def test_a_replay_does_not_map_the_records_that_came_before_the_mapping(kafka):
    edges = traffic(1000, 0).drop("id")
    with working(kafka, time="ts") as worker:
        kafka.send([b'{"src": "%s", "dst": "x"}' % edges["src"][0].encode()] * 3)
        time.sleep(0.5)  # so that they come in a poll of their own, and are still held
        kafka.send(json_records(edges[:500].rename({"time": "ts"})))
        worker.wait_for(503)
    lose_checkpoints(kafka)
    kafka.send(json_records(edges[500:].rename({"time": "ts"})))
    work(kafka, time="ts")
    kafka.audit()


def test_a_halted_worker_still_erases_what_is_old(kafka):
    kafka.send([EVENT] * 10)
    with working(kafka, detector="oddgraph", max_age="2s", where="time") as worker:
        worker.wait_for(10)
        kafka.send([b'{"src": "skipped"}'] * 150 + [b"garbage"] * 150)
        worker.until(lambda: worker.metric("held_partitions"))
        worker.until(lambda: worker.metric("nodes") == 0)


def test_real_garbage_is_stepped_over_as_the_message_says(kafka):
    kafka.send([EVENT] * 10)
    work(kafka)
    kafka.send([*[EVENT] * 5, *[b"garbage"] * 500, *[EVENT] * 5])
    with pytest.raises(InputError, match=r"from offset 15 .* --step-over \S+:0:520$") as error:
        work(kafka)
    assert (len(kafka.scores()), kafka.output("rejected")) == (15, [])
    assert work(kafka, step_over=str(error.value).split()[-1]) == [5, 0, 500]
    assert kafka.audit()[:2] == (20, 500)
