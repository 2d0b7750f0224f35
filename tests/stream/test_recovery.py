"""Real workers on Apache Kafka, with each client, and things going wrong."""

import json
import os
import resource
import signal
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, suppress
from threading import Event, Lock
from urllib.request import Request, urlopen

import polars as pl
import pytest
from moto.server import ThreadedMotoServer

from stream.kafka.client import SESSION_MS
from stream.runtime.outputs import json_records
from stream.runtime.setup import open_client
from stream.serve.endpoints import Endpoints
from stream.service.worker import Worker
from stream.settings import Settings
from tests.support.broker import free_port
from tests.support.cluster import EVENT, PLACE, RESULTS, SKETCH, TO_THE_END, Kafka, gist
from tests.support.commands import failure, get, oddedge, service, until
from tests.support.faults import CLIENTS, Wire, feed, kill_repeatedly
from tests.support.streams import records, traffic

VALUES, KEYS = records(traffic())


def send(kafka, start, stop=None):
    kafka.send(VALUES[start:stop], KEYS[start:stop])


def run(kafka, *flags, **options):
    return oddedge("run", *kafka.run_flags, *SKETCH, *TO_THE_END, *flags, **options).stderr


def refusal(kafka, *flags, **options):
    return failure("run", *kafka.run_flags, *SKETCH, *TO_THE_END, *flags, **options)


def state(kafka, *words, **options):
    return oddedge("state", *words, *kafka.flags, "--name", kafka.name, **options)


@pytest.mark.long
def test_kills_at_random_moments_lose_and_double_nothing(fast_kafka):
    """One service, whose workers take turns with the clients."""
    fast_kafka.create(partitions=4)
    send(fast_kafka, 0, 18_000)
    kill_repeatedly(fast_kafka, SKETCH, (VALUES[18_000:], KEYS[18_000:]), kills=4, seed=1)
    assert all(fast_kafka.audit())


def test_stopping_in_an_incident_equals_never_stopping(fast_kafka):
    kafka, flags = fast_kafka, [*fast_kafka.run_flags, "--scores"]
    kafka.create()
    send(kafka, 0, 20_300)
    with service(*flags) as running:
        running.wait_for(20_300)
        running.stop()
        assert "Incidents still open" in running.log()
    report = json.loads(state(kafka, "--json").stdout)
    assert report["slots"][0]["checkpoints"][0]["offsets"] == {"0": 20_300}
    assert report["slots"][0]["offsets"] == {"0": 20_300}
    with service(*flags, "--client", "kafka-python") as running:
        running.says("replayed 0 edges")
        running.until(lambda: running.metric("oddedge_warmup_ratio") == 1)
        send(kafka, 20_300)
        running.wait_for(len(VALUES) - 20_300)
        running.stop()
    assert all(kafka.audit(detector="oddgraph"))
    opened = [alert["backfill"] for alert in kafka.output("alerts") if alert["status"] == "opened"]
    assert (opened[0], opened[-1]) == (True, False)


def test_a_restart_keeps_the_warm_up_so_far_and_a_late_event_is_scored_and_counted(fast_kafka):
    kafka, ratios = fast_kafka, []
    kafka.create()
    send(kafka, 0, 900)
    for count in (901, 1):
        with service(*kafka.run_flags, *SKETCH) as running:
            kafka.send([EVENT])
            running.wait_for(count)
            assert running.metric("oddedge_late_events_total") == 1
            ratios.append(running.metric("oddedge_warmup_ratio"))
            running.stop()
    assert 0 < ratios[0] <= ratios[1] < 1
    assert kafka.scores()["time"].to_list()[-2:] == [1, 1]


def test_a_standby_takes_over_from_a_frozen_worker_which_is_then_fenced(kafka):
    kafka.create(partitions=2)
    pending, flags = zip(VALUES, KEYS, strict=True), [*kafka.run_flags, *SKETCH]
    with service(*flags) as one, service(*flags) as other:  # they race to a first start
        one.until(lambda: one.is_ready() and other.is_ready())
        one.until(lambda: one.metric("oddedge_slots") + other.metric("oddedge_slots") == 1)
        owner, standby = (one, other) if one.metric("oddedge_slots") else (other, one)
        feed(kafka, pending, 1.5, 10_000)
        owner.process.send_signal(signal.SIGSTOP)
        feed(kafka, pending, 0.5, 10_000)
        standby.says("Restored the graph")
        owner.process.send_signal(signal.SIGCONT)
        feed(kafka, pending, 2, 10_000)
        owner.says("Standing by")
        standby.stop()
        owner.until(lambda: owner.metric("oddedge_slots"))
        owner.stop()
    run(kafka)
    assert all(kafka.audit())


def test_a_worker_whose_scoring_hangs_gives_way_and_later_closes_quiet_incidents(
    kafka, client_name, monkeypatch
):
    """It runs in this process, so that its waits can be short and its scoring held up."""
    monkeypatch.setattr(
        f"stream.kafka.{client_name.replace('-', '_')}.consumers.MAX_POLL_INTERVAL_MS", 8000
    )
    monkeypatch.setattr("stream.service.worker._STUCK_S", 2)
    monkeypatch.setattr("stream.runtime.graphs._SCORING", scoring := Lock())
    chosen = {"detector": "midas-f", "snapshot_events": 100, "scores": True, "client": client_name}
    settings = Settings(bootstrap=kafka.bootstrap, input=kafka.input, name=kafka.name, **chosen)
    kafka.create()
    send(kafka, 0, 20_000)
    run(kafka)
    kafka.checkpoints()[-1].unlink()
    with ExitStack() as stack:
        endpoints = stack.enter_context(closing(Endpoints(Settings(http="127.0.0.1:0"))))
        worker = Worker(settings, stack.enter_context(open_client(settings)), endpoints)
        pool = stack.enter_context(ThreadPoolExecutor())

        def open_incidents():
            families = {family.name: family for family in endpoints.registry.collect()}
            return sum(sample.value for sample in families["oddedge_open_incidents"].samples)

        stack.callback((stop := Event()).set)
        with scoring:  # the second worker joins in the middle of the first one's replay
            job = pool.submit(worker.run, stop)
            until(lambda: endpoints.unready.startswith("replaying"))
            standby = stack.enter_context(service(*kafka.run_flags, *SKETCH))
            standby.says("Standing by")
        until(lambda: not endpoints.unready and standby.is_ready())
        with scoring:
            send(kafka, 20_000, 25_000)
            standby.wait_for(5000)
            assert endpoints.unready == "scoring is stuck"
        until(lambda: not endpoints.unready)
        standby.stop()
        until(open_incidents)
        assert all(kafka.audit())
        monkeypatch.setattr("stream.runtime.graphs.QUIET_S", 1)
        until(lambda: open_incidents() == 0)
    job.result()
    assert kafka.output("alerts")[-1]["status"] == "closed"


@pytest.mark.long
def test_workers_ride_out_a_network_cut_and_a_broker_restart(own_broker):
    """A service for each client, so that they share the waiting."""
    with ExitStack() as stack:
        wire = stack.enter_context(closing(Wire(*own_broker.wire_ports)))
        flags = ["--bootstrap", f"127.0.0.1:{wire.server_address[1]}", "--connect-timeout-s", "5"]
        kafkas = [stack.enter_context(closing(Kafka(own_broker.address, c))) for c in CLIENTS]
        for kafka in kafkas:
            kafka.create(partitions=2)
        patient = [service(*k.run_flags, *SKETCH, *flags) for k in kafkas]
        workers = list(map(stack.enter_context, patient))

        def outage(start, stop, begin, end):
            for worker in workers:
                worker.wait_for(start)
                worker.until(worker.is_ready)
            for kafka in kafkas:
                send(kafka, start, stop)
            begin()
            for worker in workers:
                worker.until(lambda w=worker: get(f"{w.url}/readyz")[0] == 503)
                assert get(f"{worker.url}/healthz")[0] == 200
            end()

        outage(0, 15_000, lambda: setattr(wire, "is_cut", True), lambda: setattr(wire, "is_cut", 0))
        outage(15_000, len(VALUES), own_broker.kill, own_broker.start)
        for worker, kafka in zip(workers, kafkas, strict=True):
            worker.wait_for(len(VALUES))
            assert worker.metric("oddedge_events_total") == len(VALUES)
            assert "did not answer within 5 s" in worker.log()
            worker.stop()
            assert all(kafka.audit())


def test_an_idle_worker_writes_nothing_and_then_commits_one_event_once(bootstrap):
    with ExitStack() as stack:
        kafkas = [stack.enter_context(closing(Kafka(bootstrap, name))) for name in CLIENTS]
        for kafka in kafkas:
            kafka.create(partitions=2)
        workers = [stack.enter_context(service(*each.run_flags, *SKETCH)) for each in kafkas]
        for worker in workers:
            worker.says("Scoring")
        time.sleep(SESSION_MS / 1000 + 1)
        for worker, kafka in zip(workers, kafkas, strict=True):
            kafka.send([EVENT])
            worker.wait_for(1)
            assert worker.metric("oddedge_recoveries_total") == 0
            worker.stop()
            assert (len(kafka.output("scores")), len(kafka.output("journal"))) == (1, 1)


def test_a_full_disk_and_then_a_damaged_checkpoint_lose_nothing(kafka):
    kafka.create(partitions=2)
    send(kafka, 0, 10_000)
    with service(*kafka.run_flags, *SKETCH, "--checkpoint-s", "0.1") as running:
        running.wait_for(10_000)
        running.until(lambda: running.metric("oddedge_checkpoints_total", outcome="stored") > 1)
        resource.prlimit(running.process.pid, resource.RLIMIT_FSIZE, (50_000, 50_000))
        send(kafka, 10_000, 20_000)
        running.says("No checkpoint was stored: cannot write to the state store .*File too large")
        running.wait_for(20_000)
        running.process.terminate()
        assert "Every result is committed" in running.failure()
    assert not list(kafka.checkpoints()[0].parent.glob("*.draft"))
    newest = kafka.checkpoints()[-1]
    newest.write_bytes(newest.read_bytes()[:-1] + b"?")
    assert f"{newest} is damaged" in state(kafka).stdout
    send(kafka, 20_000)
    assert f"{newest} is damaged. Trying the one before" in run(kafka)
    assert all(kafka.audit())


def test_what_does_not_fit_is_refused_before_it_can_fence_the_running_worker(fast_kafka, tmp_path):
    kafka = fast_kafka
    kafka.create()
    kafka.client.create_topic(other := f"{kafka.input}-staging", {})
    send(kafka, 0, 100)
    with service(*kafka.run_flags, *SKETCH) as running:
        running.wait_for(100)
        for flags, message in (
            (["--input", other], f"is bound to the input {kafka.input}, not {kafka.input}, "),
            (["--state-dir", tmp_path], f"is not in {tmp_path}, but was stored in"),
            (["--seed", "5"], "was learned with --seed as 0, but it is now 5"),
            (["--graph", "tenant"], "was first run with no --graph"),
        ):
            assert message in refusal(kafka, *flags)
        assert "add --yes" in state(kafka, "reset", ok=False).stderr
        assert "has a worker running" in state(kafka, "reset", "--yes", ok=False).stderr
        send(kafka, 100, 200)
        running.wait_for(200)
        assert running.metric("oddedge_recoveries_total") == 0
        running.stop()
    assert list(tmp_path.iterdir()) == []

    newest = kafka.checkpoints()[-1]
    newest.write_bytes(later := newest.read_bytes().replace(b'format\\": 1', b'format\\": 2', 1))
    assert "is from a later oddedge, in format 2" in refusal(kafka)
    assert "is from a later oddedge" in state(kafka, "rebuild", ok=False).stderr
    assert newest.read_bytes() == later


def test_lost_state_is_rebuilt_and_never_started_afresh(kafka):
    kafka.create()
    send(kafka, 0, 22_000)
    run(kafka)
    for path in kafka.checkpoints():
        path.unlink()
    assert "has no whole checkpoint" in refusal(kafka)
    assert "from 21,978 edges" in state(kafka, "rebuild", *SKETCH[:-1]).stderr
    send(kafka, 22_000)
    run(kafka)
    assert all(kafka.audit())


def test_a_replay_runs_under_the_limits_of_its_time(fast_kafka):
    kafka = fast_kafka
    kafka.create()
    send(kafka, 0, 26_000)
    run(kafka, "--incidents-per-day", "0.001", "--memory", "20MB")
    send(kafka, 26_000)
    replayed = kafka.checkpoints()[-1]
    stored = replayed.read_bytes()
    replayed.unlink()
    with service(*kafka.run_flags, *SKETCH, "--incidents-per-day", "500") as running:
        running.wait_for(len(VALUES) - 26_000)
        running.until(replayed.exists)
        assert replayed.read_bytes() == stored


def test_records_that_retention_has_deleted_are_reported(kafka):
    kafka.create()
    kafka.send([EVENT] * 100)
    run(kafka)
    kafka.checkpoints()[-1].unlink()
    kafka.send([EVENT] * 100)
    kafka.client.trim(kafka.input, {0: 130})
    assert f"Kafka deleted 130 records of {kafka.input}, from offset 0" in run(kafka)
    assert kafka.scores()["offset"].to_list() == [*range(100), *range(130, 200)]


def test_a_maximum_age_erases_ids_from_every_checkpoint_while_idle(fast_kafka):
    kafka = fast_kafka
    kafka.create()

    def stored():
        with suppress(FileNotFoundError):
            return [suspect.encode() in path.read_bytes() for path in kafka.checkpoints()]

    edges = traffic(incidents=1)[:20_500].with_columns(time=pl.int_range(20_500) / 10**4)
    suspect = edges.drop_nulls("id")["src"].mode()[0]
    kafka.send(json_records(edges))
    with service(*kafka.run_flags, "--max-age", "5s") as running:
        running.until(lambda: any(stored() or []))
        running.until(lambda: stored() == [False, False])
        running.until(lambda: running.metric("oddedge_nodes") == 0)
        assert running.metric("oddedge_expired_entries_total") > 0


@pytest.fixture
def s3(tmp_path):
    """The environment of a worker whose S3 is a local server, with a bucket named state."""
    server = ThreadedMotoServer("127.0.0.1", port := free_port(), verbose=False)
    server.start()
    yield {k: v for k, v in os.environ.items() if not k.startswith("AWS_")} | {
        "AWS_ENDPOINT_URL": f"http://127.0.0.1:{port}",
        "AWS_ACCESS_KEY_ID": "dummy",
        "AWS_SECRET_ACCESS_KEY": "dummy-secret",
        "AWS_DEFAULT_REGION": "us-east-1",
        "AWS_EC2_METADATA_DISABLED": "true",
        "AWS_CONFIG_FILE": str(tmp_path / "none"),
        "AWS_SHARED_CREDENTIALS_FILE": str(tmp_path / "none"),
    }
    server.stop()


def test_state_in_an_object_store(kafka, s3):
    bucket = f"{s3['AWS_ENDPOINT_URL']}/{kafka.name}"
    urlopen(Request(bucket, method="PUT")).close()
    flags = ["--state-dir", f"s3://{kafka.name}/prefix"]
    kafka.create()
    for start, stop in ((0, 21_000), (21_000, None)):
        send(kafka, start, stop)
        log = run(kafka, *flags, env=s3)
    assert "replayed 0 edges" in log
    assert all(kafka.audit())
    assert state(kafka, *flags, env=s3).stdout.count("bytes, whole") == 2
    assert kafka.checkpoints() == []


def test_graphs_move_between_workers_with_their_state_and_equal_the_file(kafka, tmp_path):
    parts = [traffic(12_000, 1, seed).with_columns(site=pl.lit(f"s{seed}")) for seed in range(3)]
    edges = pl.concat(parts).drop("id").sort("time", maintain_order=True)
    edges.write_parquet(tmp_path / "in.parquet")
    flags = [*SKETCH[:-1], "--graph", "site", "--graph-slots", "3"]
    oddedge("score", "in.parquet", "-o", "out.parquet", "--alerts", "a.jsonl", *flags, cwd=tmp_path)
    flags, values = [*kafka.run_flags, *flags, "--scores"], json_records(edges)
    kafka.create()
    kafka.send([*values[:15_000], EVENT])
    with service(*flags) as one:
        one.wait_for(15_001)
        with service(*flags) as other:
            other.until(lambda: one.metric("oddedge_slots") == other.metric("oddedge_slots") == 2)
            kafka.send(values[15_000:37_000])
            other.until(lambda: other.metric("oddedge_events_total"))
            one.kill()
            kafka.send(values[37_000:])
            other.until(lambda: other.metric("oddedge_slots") == 4)
            other.stop()
    oddedge("run", *flags, *TO_THE_END)
    scores = kafka.scores().sort(PLACE).select(*RESULTS, "graph")
    assert scores.equals(pl.read_parquet(tmp_path / "out.parquet"))
    assert [each["reason"] for each in kafka.output("rejected")] == ["site is missing"]
    alerts = kafka.output("alerts")
    in_file = list(map(json.loads, (tmp_path / "a.jsonl").read_text().splitlines()))
    for site in ("s0", "s1", "s2"):
        live, filed = ([gist(a) for a in each if a["graph"] == site] for each in (alerts, in_file))
        assert live == filed[: len(live)]
        assert {alert["status"] for alert in filed[len(live) :]} <= {"closed"}
    assert alerts
