"""One graph across workers, on Apache Kafka. ``tests/benchmarks/shard_faults.py`` goes further."""

import time
from collections import defaultdict
from threading import Lock

import polars as pl
import pytest

from detectors import Limits
from detectors.alerts.suspects import QUIET_S
from stream.errors import SettingsError, StateError
from stream.runtime.setup import open_client
from stream.service import upkeep
from stream.settings import Settings
from stream.shards.slots import stage_slot
from tests.support.cluster import RESULTS
from tests.support.shards import survive
from tests.support.streams import records, traffic
from tests.support.workers import settings_of, work, working

EDGES = traffic(8000, 1)
VALUES, KEYS = records(EDGES)
MODEL = {"detector": "oddgraph", "snapshot_events": 1500, "shards": 3}
FLAGS = ["--snapshot-events", 1500, "--shards", 3]
ROW = pl.int_range(pl.len())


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


@pytest.mark.long
def test_three_workers_survive_a_kill_a_freeze_a_join_and_a_broker_restart(own_broker):
    assert all(survive(own_broker, "confluent", traffic(4000, 4), kills=1, per_s=1200))


def test_a_worker_waits_for_others_if_its_slots_would_not_fit(fast_kafka, monkeypatch):
    kafka = fast_kafka
    kafka.create()
    send(kafka, 0, 3000)
    work(kafka, **MODEL)
    folders = kafka.checkpoints()[0].parents[1].glob("slot-*")
    stored = sum(max(each.iterdir()).stat().st_size for each in folders)
    monkeypatch.setattr("stream.shards.room.room_bytes", lambda: stored - 1)
    send(kafka, 3000)
    with working(kafka, **MODEL) as first:
        first.until(lambda: "waiting for more workers: its 5 slots" in first.endpoints.unready)
        assert not first.metric("slots")
        with working(kafka, **MODEL):
            first.until(lambda: len(kafka.values("scores")) == len(EDGES))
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


class Slots(list):
    """Every slot, with letters that move only when they are told to."""

    def __init__(self):
        settings, untaught = Settings(input=("events",), **MODEL), Limits(learning_share=1e-6)
        super().__init__(stage_slot(settings, at, untaught, None, None) for at in range(5))
        self.inboxes = defaultdict(list)

    def route(self, edges):
        self[0].take(edges.with_columns(topic=pl.lit("events"), partition=0))
        self._conclude(0)

    def deliver(self, at):
        taken = self[at].take(pl.Series("letter", self.inboxes.pop(at), pl.Object).to_frame())
        self._conclude(at)
        return taken

    def settle(self, *, but):
        while waiting := self.inboxes.keys() - but:
            self.deliver(min(waiting))

    def _conclude(self, at):
        self[at].conclude(1, idle=False)
        for partition, letter in self[at].outbox:
            self.inboxes[partition + 1].append(letter)


def test_blocks_with_other_attributes_keep_their_own_reasons():
    slots, is_odd = Slots(), ROW >= 7960
    edges = traffic(8000, 0).with_columns(
        pl.when(is_odd).then(pl.lit("thief")).otherwise("src").alias("src"),
        pl.when(is_odd).then(10.0 ** (ROW - 7950)).otherwise(20 + ROW % 5).alias("attr:size"),
        offset=ROW,
    )
    slots.route(edges[:100].with_columns(pl.lit(1).alias("attr:port")))
    slots.route(edges[100:])
    slots.settle(but={4})
    taken = slots.deliver(4)
    said = [reason.text for alert in taken.results.alerts for reason in alert.reasons]
    assert taken.scored == len(taken.edges) == 8000
    assert any(text.startswith("size was") for text in said)
    assert not any("port" in text for text in said)


def test_waiting_for_a_shard_is_not_taken_for_a_silent_stream():
    slots, edges = Slots(), traffic(8000, 1).with_columns(offset=ROW)
    slots.route(edges[:8500])
    slots.settle(but=set())
    assert slots[4].is_due(1 + QUIET_S)
    slots.route(edges[8500:])
    slots.settle(but={2})
    assert not slots[4].is_due(1 + QUIET_S)


def test_an_event_whose_edges_are_only_partly_judged_is_not_passed():
    slots = Slots()
    slots.route(traffic(1505, 0).with_columns(offset=ROW // 7))  # a snapshot ends in event 214
    while not slots[4].edges:
        for at in sorted(slots.inboxes):
            slots.deliver(at)
    assert (slots[4].edges, slots[4].reached) == (1500, {0: 214})
    slots.settle(but=set())
    assert (slots[4].edges, slots[4].reached) == (1505, {0: 215})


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
