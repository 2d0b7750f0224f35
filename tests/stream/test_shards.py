"""One graph across workers, on Apache Kafka. ``tests/benchmarks/shard_faults.py`` goes further."""

import time
from collections import defaultdict
from threading import Lock

import polars as pl
import pytest

from detectors import Limits
from stream.errors import SettingsError, StateError
from stream.runtime.setup import open_client
from stream.service import upkeep
from stream.settings import Settings
from stream.shards.slots import stage_slot
from tests.support.cluster import RESULTS
from tests.support.commands import service
from tests.support.streams import records, traffic
from tests.support.workers import settings_of, work, working

EDGES = traffic(8000, 1)
VALUES, KEYS = records(EDGES)
MODEL = {"detector": "oddgraph", "snapshot_events": 1500, "shards": 3}
FLAGS = ["--snapshot-events", 1500, "--shards", 3]


def send(kafka, start, stop=None):
    kafka.send(VALUES[start:stop], KEYS[start:stop])


def test_the_service_gives_what_the_file_gives_across_a_restart(kafka, command, tmp_path):
    kafka.create()
    send(kafka, 0, 5200)
    before = work(kafka, **MODEL)
    send(kafka, 5200)
    after = work(kafka, **MODEL)
    assert (before[0] + after[0], sum(before) + sum(after)) == (len(EDGES), len(VALUES))
    assert all(kafka.audit(**MODEL))
    assert all(kafka.client.offsets(f"{kafka.name}.graphs", range(4), "first").values())
    EDGES.drop("id").write_parquet(tmp_path / "in.parquet")
    assert not command("score", tmp_path / "in.parquet", "-o", tmp_path / "out.parquet", *FLAGS)[0]
    assert kafka.scores().select(RESULTS).equals(pl.read_parquet(tmp_path / "out.parquet"))
    for shards in (4, None):
        with pytest.raises(SettingsError, match="first run with --shards 3"):
            work(kafka, **MODEL | {"shards": shards})


def test_shards_follow_their_state_when_a_worker_joins_and_another_is_killed(fast_kafka):
    kafka = fast_kafka
    kafka.create(partitions=3)
    send(kafka, 0, 4000)
    with service(*kafka.run_flags, *FLAGS, "--scores") as first:
        first.wait_for(4000)
        with working(kafka, **MODEL) as second:
            second.until(lambda: second.metric("slots") >= 2 and second.metric("ready"))
            send(kafka, 4000, 10_000)
            second.until(lambda: sum(kafka.committed().values()) > 4000)
            first.kill()
            send(kafka, 10_000)
            second.until(lambda: len(kafka.values("scores")) == len(EDGES))
    assert all(kafka.audit(**MODEL))


def test_a_slow_shard_holds_the_router_back_and_a_rebuild_loses_nothing(fast_kafka, monkeypatch):
    kafka = fast_kafka
    monkeypatch.setattr("stream.service.stages._WAITING_EDGE_BYTES", 250_000)  # 1,000 may wait
    monkeypatch.setattr("stream.shards.slots._WORKING", stalled := Lock())
    kafka.create(partitions=2)
    send(kafka, 0, 3000)
    with working(kafka, **MODEL) as worker:
        worker.wait_for(3000)
        with stalled:
            send(kafka, 3000, 9000)
            worker.until(lambda: sum(kafka.committed().values()) > 4000)
            read = kafka.committed()
            send(kafka, 9000)
            worker.until(lambda: worker.metric("consumer_lag_records") >= len(VALUES) - 9000)
            time.sleep(1.5)
            assert kafka.committed() == read
            worker.stop.set()
            worker.until(lambda: not worker.metric("ready"))
    assert len(kafka.values("scores")) < sum(read.values()) - 100
    kafka.client.trim(
        f"{kafka.name}.graphs", kafka.client.offsets(f"{kafka.name}.graphs", [0], "end")
    )
    settings = settings_of(kafka, **MODEL)
    with open_client(settings) as client:
        upkeep.rebuild(settings, client)
    work(kafka, **MODEL)
    scores = kafka.scores()
    assert len(scores) == len(scores.unique(["partition", "offset"])) == len(EDGES)


def test_blocks_with_other_attributes_keep_their_own_reasons():
    settings = Settings(input=("events",), **MODEL)
    slots = [stage_slot(settings, at, Limits(learning_share=1e-6), None, None) for at in range(5)]
    row = pl.int_range(pl.len())
    edges = traffic(8000, 0).with_columns(topic=pl.lit("events"), partition=0, offset=row)
    is_odd = row >= 7960
    edges = edges.with_columns(
        pl.when(is_odd).then(pl.lit("thief")).otherwise("src").alias("src"),
        pl.when(is_odd).then(10.0 ** (row - 7950)).otherwise(20 + row % 5).alias("attr:size"),
    )
    inboxes = defaultdict(list)

    def conclude(slot):
        slot.conclude(1, idle=False)
        for partition, letter in slot.outbox:
            inboxes[partition + 1].append(letter)

    def deliver(at):
        return slots[at].take(pl.Series("letter", inboxes.pop(at), pl.Object).to_frame())

    for block in (edges[:100].with_columns(pl.lit(1).alias("attr:port")), edges[100:]):
        slots[0].take(block)
        conclude(slots[0])
    while waiting := inboxes.keys() - {4}:
        deliver(at := min(waiting))
        conclude(slots[at])
    taken = deliver(4)
    said = [reason.text for alert in taken.results.alerts for reason in alert.reasons]
    assert taken.scored == len(taken.edges) == 8000
    assert any(text.startswith("size was") for text in said)
    assert not any("port" in text for text in said)


def test_a_lost_letter_stops_the_worker(fast_kafka):
    kafka, topic = fast_kafka, f"{fast_kafka.name}.graphs"
    kafka.create()
    send(kafka, 0, 300)
    work(kafka, **MODEL)
    sorted(kafka.checkpoints()[0].parents[1].glob("slot-1/*"))[-1].unlink()
    kafka.client.trim(topic, kafka.client.offsets(topic, [0], "end"))
    send(kafka, 300, 600)
    with pytest.raises(StateError, match="records that the shards had sent"):
        work(kafka, **MODEL)


@pytest.mark.parametrize(
    ("flags", "said"),
    [
        (["--detector", "midas-f"], "only oddgraph, by itself, can be sharded"),
        (["--detector", "oddgraph,midas"], "only oddgraph, by itself, can be sharded"),
        (["--graph", "site"], "--shards cannot go with --graph"),
        (["--model", "warm.safetensors"], "--shards cannot go with --model"),
        (["--nodes-topic", "hosts", "--node-attrs", "os"], "--shards cannot go with node records"),
        (["--delivery", "at-least-once"], "the shards need transactions"),
        (["--shards", "65"], "64"),
    ],
)
def test_what_cannot_be_sharded_says_so_before_connecting(command, flags, said):
    done = command("run", "--input", "events", "--shards", 2, *flags)
    assert done.status
    assert said in done.error
