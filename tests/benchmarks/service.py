"""The service on Apache Kafka, with each client: its rate, its latency, and its cost when idle.

    python -m tests.benchmarks.service [--only PART ...] [--peer PYTHON] [--client NAME ...]

The parts are rates, cores, latency and idle. PYTHON is an interpreter that has `quixstreams` and
`river`. Rates are over a whole backlog, from the first commit on, with one JSON event a record.
"""

import argparse
import json
import os
import subprocess
import tempfile
import time
from contextlib import closing, contextmanager
from pathlib import Path
from threading import Event, Thread

import numpy as np
import polars as pl
from confluent_kafka import Consumer, Producer, TopicPartition

from stream.ingest.records.json import JsonDecoder
from stream.runtime.outputs import json_records
from stream.runtime.setup import open_client
from stream.settings import Settings
from tests.benchmarks import streams
from tests.support.broker import serving
from tests.support.cluster import Kafka
from tests.support.commands import get, service
from tests.support.faults import CLIENTS

BACKLOG, PEER_EVENTS, WIDE_EVENTS = 4_000_000, 300_000, 1_000_000
LIVE_PER_S, LIVE_S, TICK_S, WARM_EVENTS = 50_000, 130, 0.005, 1_000_000
CPU = "process_cpu_seconds_total"


@contextmanager
def filled(bootstrap, edges):
    with closing(Kafka(bootstrap, "confluent")) as kafka:
        kafka.create()
        for part in edges.iter_slices(200_000):
            kafka.send(json_records(part))
        yield kafka
        kafka.client.delete_topic(kafka.input)


@contextmanager
def worker(kafka, client, *flags, **options):
    name = f"{kafka.name}-{time.monotonic_ns()}"
    with tempfile.TemporaryDirectory() as state:
        own = ["--client", client, "--name", name, "--state-dir", state]
        with service(*kafka.run_flags, *own, *flags, **options) as running:
            running.until(running.is_ready)
            yield running, name


def drained(kafka, count, client, *flags, **options):
    """Events for each second of the worker's CPU, and for each second."""
    with worker(kafka, client, *flags, **options) as (running, _):
        running.wait_for(1)
        marks = []
        while not marks or marks[-1][0] < count:
            marks.append([*map(running.metric, ("oddedge_events_total", CPU)), time.monotonic()])
            time.sleep(0.25)
    events, cpu_s, wall_s = np.subtract(marks[-1], marks[0])
    return events / cpu_s, events / wall_s


def floors(kafka, client):
    """Microseconds of CPU that the client alone, and the decoder alone, take for a record."""
    settings, polls = Settings(bootstrap=kafka.bootstrap, client=client), []
    with open_client(settings) as own, closing(own.consumer(kafka.input)) as consumer:
        consumer.assign({0: 0})
        began, count = time.process_time(), 0
        while count < 1_000_000:
            for records in consumer.poll(0.1):
                count, polls = count + len(records.values), [*polls[-9:], records.values]
        client_us = 1e6 * (time.process_time() - began) / count
    decoder, wanted = JsonDecoder(), {"src": "node", "dst": "node", "time": "time"}
    decoder.decode(polls[0], wanted)
    began = time.process_time()
    count = sum(len(decoder.decode(each, wanted).records) for each in polls * 5)
    return client_us, 1e6 * (time.process_time() - began) / count


def rates(bootstrap, arguments):
    def line(name, rate, wall=None):
        against = f"{rate / peer:6.1f} x the peer" if peer else ""
        clock = f"{wall:10,.0f} a second" if wall else ""
        print(f"{name:30}{rate:10,.0f} events a CPU-second{against}{clock}", flush=True)

    peer = None
    with filled(bootstrap, streams.usual(BACKLOG)) as kafka:
        if arguments.peer:
            script = Path(__file__).with_name("quix_peer.py")
            command = [arguments.peer, "-P", script, bootstrap, kafka.input, str(PEER_EVENTS)]
            line("Quix Streams", peer := float(subprocess.check_output(command)))
        for client in arguments.client:
            line(client, *drained(kafka, BACKLOG, client))
            count = BACKLOG if client == "confluent" else BACKLOG // 4
            line(f"{client}, --scores", *drained(kafka, count, client, "--scores"))
            print(
                "  The client takes {:.2f} us, and the decoder {:.2f}".format(
                    *floors(kafka, client)
                )
            )
    with filled(bootstrap, streams.wide_records(WIDE_EVENTS)) as kafka:
        for client in arguments.client:
            line(f"{client}, wide records", *drained(kafka, WIDE_EVENTS, client))


def cores(bootstrap, arguments):
    allowed = sorted(os.sched_getaffinity(0))
    with filled(bootstrap, streams.usual(BACKLOG)) as kafka:
        for client in arguments.client:
            for own in (allowed[:1], allowed[:2]):
                pin = {"preexec_fn": lambda own=own: os.sched_setaffinity(0, own)}
                _, rate = drained(kafka, BACKLOG, client, **pin)
                print(f"{client:14}on {len(own)} cores{rate:10,.0f} events a second", flush=True)


def live_records():
    """The usual stream, with a scan of 100 targets by a newcomer each second."""
    edges = streams.usual(LIVE_PER_S * LIVE_S, seed=1)
    row = pl.int_range(len(edges))
    is_scan = (row % LIVE_PER_S < 200) & (row % 2 == 0)
    return edges.select(
        src=pl.when(is_scan).then("scanner-" + (row // LIVE_PER_S).cast(str)).otherwise("src"),
        dst=pl.when(is_scan).then("dark-" + row.cast(str)).otherwise("dst"),
    )


def watch_alerts(bootstrap, topic, delays, stop):
    """From the event that caused each alert to a reader of committed records having it."""
    own = {"group.id": topic, "isolation.level": "read_committed", "fetch.wait.max.ms": 100}
    with closing(Consumer({"bootstrap.servers": bootstrap, **own})) as consumer:
        consumer.assign([TopicPartition(topic, 0, 0)])
        while not stop.is_set():
            if message := consumer.poll(0.1):
                alert = json.loads(message.value())
                if alert["status"] == "opened" and not alert["backfill"]:
                    delays.append(time.time() - alert["last_time"])


def buckets(running):
    lines = get(f"{running.url}/metrics")[1].splitlines()
    own = (line.split('"') for line in lines if line.startswith("oddedge_latency_seconds_bucket"))
    return {float(bound): float(rest.split()[1]) for _, bound, rest in own}


def latency(bootstrap, arguments):
    """Events have no time field, so each one's time is the moment at which it was produced."""
    records, per_tick = json_records(live_records()), round(LIVE_PER_S * TICK_S)
    for client in arguments.client:
        with closing(Kafka(bootstrap, "confluent")) as kafka:
            kafka.create()
            start = time.time() - WARM_EVENTS / LIVE_PER_S
            history = streams.usual(WARM_EVENTS).with_columns(
                time=start + pl.int_range(pl.len()) / LIVE_PER_S
            )
            kafka.send(json_records(history))
            with worker(kafka, client, "--incidents-per-day", 1e7) as (running, name):
                running.wait_for(WARM_EVENTS)
                before, delays, stop = buckets(running), [], Event()
                watcher = Thread(
                    target=watch_alerts, args=(bootstrap, f"{name}.alerts", delays, stop)
                )
                watcher.start()
                producer = Producer({"bootstrap.servers": bootstrap, "linger.ms": 2})
                began, cpu_s = time.monotonic(), running.metric(CPU)
                for tick, at in enumerate(range(0, len(records), per_tick)):
                    time.sleep(max(began + tick * TICK_S - time.monotonic(), 0))
                    for value in records[at : at + per_tick]:
                        producer.produce(kafka.input, value)
                    producer.poll(0)
                producer.flush()
                running.wait_for(WARM_EVENTS + len(records))
                stop.set()
                watcher.join()
                within = {s: (n - before[s]) / len(records) for s, n in buckets(running).items()}
                stored = running.metric("oddedge_checkpoints_total", outcome="stored") - 1
                busy = (running.metric(CPU) - cpu_s) / (time.monotonic() - began)
            kafka.client.delete_topic(kafka.input)
        shares = ", ".join(f"{within[s]:.2%} in {1000 * s:g}" for s in (0.025, 0.05, 0.1, 0.25, 1))
        middle, high = 1000 * np.quantile(delays, [0.5, 0.99])
        print(
            f"{client}: scored {shares} ms, with {stored:.0f} checkpoints and {busy:.0%} of a core"
        )
        print(
            f"  {len(delays)} alerts: {middle:.0f} ms at the median, and {high:.0f} at p99",
            flush=True,
        )


def idle(bootstrap, arguments):
    with filled(bootstrap, streams.usual(200_000)) as kafka:
        for client in arguments.client:
            with worker(kafka, client) as (running, _):
                running.wait_for(200_000)
                time.sleep(2)
                before = running.metric(CPU)
                time.sleep(30)
                print(f"{client:14}idles at {(running.metric(CPU) - before) / 30:.1%} of a core")


def main():
    parts = {each.__name__: each for each in (rates, cores, latency, idle)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=parts, default=list(parts))
    parser.add_argument("--client", nargs="+", choices=CLIENTS, default=CLIENTS)
    parser.add_argument("--peer")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder, serving(folder) as bootstrap:
        for name in arguments.only:
            parts[name](bootstrap, arguments)


if __name__ == "__main__":
    main()
