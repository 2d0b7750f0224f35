"""One graph across workers, on Apache Kafka. ``tests/benchmarks/shard_faults.py`` goes further."""

import time
from threading import Lock

import polars as pl
import pytest

from stream.errors import SettingsError, StateError
from stream.runtime.setup import open_client
from stream.service import upkeep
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
        (["--delivery", "at-least-once"], "the shards need transactions"),
        (["--shards", "65"], "64"),
    ],
)
def test_what_cannot_be_sharded_says_so_before_connecting(command, flags, said):
    done = command("run", "--input", "events", "--shards", 2, *flags)
    assert done.status
    assert said in done.error
