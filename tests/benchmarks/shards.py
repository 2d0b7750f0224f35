"""What sharding costs: CPU and memory against one worker, the skew of a hub, and latency.

    python -m tests.benchmarks.shards [--only cost inside skew latency] [--client NAME] [--young]

It starts its own Apache Kafka, or uses the one in TEST_KAFKA_BOOTSTRAP, and needs 8 GB of memory.
Snapshots have the size that they grow to, unless --young lets them grow from the start.
"""

import argparse
import re
import tempfile
import time
from collections import Counter
from contextlib import ExitStack, closing, contextmanager
from threading import Event, Thread

import numpy as np
import polars as pl
from confluent_kafka import Producer

from detectors import EdgeBatch, Limits, Pipeline
from detectors.contract import Options
from detectors.graph.snapshots import MAX_EVENTS, SIZES
from detectors.shards import ShardedGraph
from stream.runtime.graphs import Graphs
from stream.runtime.outputs import json_records
from stream.settings import Settings
from stream.shards.slots import carry, stage_slot
from tests.benchmarks import streams
from tests.benchmarks.service import CPU, watch_alerts
from tests.support.broker import serving
from tests.support.cluster import Kafka
from tests.support.commands import service, until
from tests.support.faults import CLIENTS

WARM_EVENTS = TIMED_EVENTS = 2_000_000
HUB_SHARE, HUB_EVENTS = 0.3, 800_000
LIVE_PER_S, LIVE_S, TICK_S, SCANS_PER_S = 20_000, 30, 0.005, 5


def grown(shards):
    return min(shards * SIZES[1], MAX_EVENTS)


@contextmanager
def workers(bootstrap, arguments, shards, count, *more):
    """So many workers, once they have shared out the slots."""
    with ExitStack() as stack:
        kafka = stack.enter_context(closing(Kafka(bootstrap, arguments.client)))
        kafka.create()
        for topic in (kafka.input, f"{kafka.name}.graphs"):
            stack.callback(kafka.client.delete_topic, topic)
        state = stack.enter_context(tempfile.TemporaryDirectory())
        flags = [*kafka.run_flags, "--state-dir", state, "--shards", shards, *more]
        flags += ["--checkpoint-s", arguments.checkpoint_s]
        flags += [] if arguments.young else ["--snapshot-events", grown(shards)]
        group = [stack.enter_context(service(*flags)) for _ in range(count)]
        fewest = (shards + 2 * (shards > 1)) // count
        until(lambda: all(w.is_ready() and w.metric("oddedge_slots") >= fewest for w in group), 300)
        yield kafka, group


def drain(kafka, group, edges, total):
    for part in edges.iter_slices(200_000):
        kafka.send(json_records(part))
    # A scrape costs a worker CPU, so they are asked only near the end.
    until(lambda: sum(kafka.committed().values()) >= total, 1800)
    while sum(each.metric("oddedge_events_total") for each in group) < total:
        assert all(each.log() for each in group)
        time.sleep(1)


def each_one(group, name):
    return np.array([worker.metric(name) for worker in group])


def cost(bootstrap, arguments):
    edges, alone = streams.usual(WARM_EVENTS + TIMED_EVENTS), None
    for shards, count in arguments.groups:
        with workers(bootstrap, arguments, shards, count) as (kafka, group):
            idle = each_one(group, "process_resident_memory_bytes")
            started = each_one(group, CPU)
            drain(kafka, group, edges[:WARM_EVENTS], WARM_EVENTS)
            warm, began = each_one(group, CPU), time.monotonic()
            drain(kafka, group, edges[WARM_EVENTS:], len(edges))
            cpu_us = 1e6 * (each_one(group, CPU) - warm) / TIMED_EVENTS
            rate = TIMED_EVENTS / (time.monotonic() - began)
            state = each_one(group, "oddedge_state_bytes")
            resident = each_one(group, "process_resident_memory_bytes") - idle
            owned = [["0", *re.findall("owner of slots (.*)", each.log())][-1] for each in group]
        alone = alone or cpu_us.sum()
        print(
            f"{shards} shards on {count} workers: {cpu_us.sum():.2f} us of CPU an event, "
            f"{cpu_us.sum() / alone:.2f} times the first; {rate:,.0f} events a second. "
            f"The first {WARM_EVENTS:,} took {(warm - started).sum():.1f} CPU-seconds"
        )
        for slots, *figures in sorted(zip(owned, cpu_us, state / 1e6, resident / 1e6, strict=True)):
            line = "  slots {:12}{:5.2f} us, {:4.0f} MB of state, {:4.0f} MB more resident"
            print(line.format(slots, *figures), flush=True)


def inside(_, arguments):
    """The same slots in one process, from decoded events to alerts, with no Kafka."""
    edges, alone = streams.usual(WARM_EVENTS + TIMED_EVENTS), None
    edges = edges.with_columns(topic=pl.lit("events"), partition=0, offset=pl.int_range(pl.len()))
    for shards, _ in arguments.groups:
        size = None if arguments.young else grown(shards)
        settings = Settings(input=("events",), shards=shards, snapshot_events=size)
        stages = [
            stage_slot(settings, at, Limits(), None, None) for at in range(shards + 2) if shards > 1
        ]
        first, spent = stages[0] if stages else Graphs(settings, Limits()), []
        for part in (edges[:WARM_EVENTS], edges[WARM_EVENTS:]):
            began = time.process_time()
            for block in part.iter_slices(MAX_EVENTS // grown(shards) * grown(shards)):
                first.take(block)
                carry(stages, 1)
            spent.append(time.process_time() - began)
        alone = alone or spent[1]
        print(
            f"{shards} shards in one process: {1e6 * spent[1] / TIMED_EVENTS:.2f} us of CPU an "
            f"event, {spent[1] / alone:.2f} times the first"
        )


def skew(_, arguments):
    """In one process, so that each shard's own work can be timed."""
    src, dst = streams.ends(HUB_EVENTS)
    is_hub = np.random.default_rng(1).random(HUB_EVENTS) < HUB_SHARE
    shapes = {
        "no hub": (src, dst),
        "a hub that receives": (src, np.where(is_hub, -1, dst)),
        "a hub that sends": (np.where(is_hub, -1, src), dst),
    }
    for name, ends in shapes.items():
        graph, spent = ShardedGraph(8, Options(snapshot_events=grown(8))), Counter()
        Pipeline(ShardedGraph(2)).process(EdgeBatch.of(src[:600], dst[:600], range(600)))
        for shard in graph.parts:
            shard.work = timed(shard.work, spent, shard)
        for stage in (*graph.parts, graph):
            stage.mail.receive = weighed(stage.mail.receive, spent)
        edges = EdgeBatch.of(*ends, np.arange(HUB_EVENTS) / streams.PER_SECOND)
        graph.score_and_learn(edges[: HUB_EVENTS // 2])
        spent.clear()
        graph.score_and_learn(edges[HUB_EVENTS // 2 :])
        cpu, memory = np.array([(spent[each], each.nbytes) for each in graph.parts]).T
        print(
            f"8 shards, {name}: the busiest has {cpu.max() / cpu.mean():.2f} times the mean CPU "
            f"and {memory.max() / memory.mean():.2f} times the mean state; "
            f"{2 * spent['bytes'] / HUB_EVENTS:.0f} bytes an edge are exchanged",
            flush=True,
        )


def timed(call, spent, key):
    def timing():
        began = time.thread_time()
        call()
        spent[key] += time.thread_time() - began

    return timing


def weighed(receive, spent):
    def weighing(parcel):
        spent["bytes"] += len(parcel)
        receive(parcel)

    return weighing


def live_records():
    """The usual stream, with scans of 100 targets by newcomers. Events have no time field."""
    edges, every = streams.usual(LIVE_PER_S * LIVE_S, seed=1), LIVE_PER_S // SCANS_PER_S
    row = pl.int_range(len(edges))
    is_scan = (row % every < 200) & (row % 2 == 0)
    return json_records(
        edges.select(
            src=pl.when(is_scan).then("scanner-" + (row // every).cast(str)).otherwise("src"),
            dst=pl.when(is_scan).then("dark-" + row.cast(str)).otherwise("dst"),
        )
    )


def latency(bootstrap, arguments):
    records, per_tick = live_records(), round(LIVE_PER_S * TICK_S)
    with workers(bootstrap, arguments, 8, 3, "--incidents-per-day", 1e7) as (kafka, group):
        times = time.time() - (WARM_EVENTS - pl.int_range(pl.len())) / LIVE_PER_S
        drain(kafka, group, streams.usual(WARM_EVENTS).with_columns(time=times), WARM_EVENTS)
        delays, stop, cpu_s = [], Event(), each_one(group, CPU).sum()
        topic, live_from = f"{kafka.name}.alerts", time.time()
        watcher = Thread(target=watch_alerts, args=(bootstrap, topic, delays, stop))
        watcher.start()
        time.sleep(2)  # in which it reads the alerts that came before
        delays.clear()
        producer, began = Producer({"bootstrap.servers": bootstrap, "linger.ms": 2}), time.time()
        for tick, at in enumerate(range(0, len(records), per_tick)):
            time.sleep(max(began + tick * TICK_S - time.time(), 0))
            for value in records[at : at + per_tick]:
                producer.produce(kafka.input, value)
            producer.poll(0)
        producer.flush()
        drain(kafka, group, pl.DataFrame(), WARM_EVENTS + len(records))
        stop.set()
        watcher.join()
        cores = (each_one(group, CPU).sum() - cpu_s) / (time.time() - live_from)
    middle, high = 1000 * np.quantile(delays, [0.5, 0.99])
    print(
        f"8 shards on 3 workers, {LIVE_PER_S:,} events a second, {cores:.2f} cores: from produce "
        f"to committed alert, {middle:.0f} ms at the median and {high:.0f} at p99 of {len(delays)}"
    )


def main():
    parts = {each.__name__: each for each in (cost, inside, skew, latency)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=parts, default=list(parts))
    parser.add_argument("--client", choices=CLIENTS, default="confluent")
    parser.add_argument("--checkpoint-s", default=60)
    parser.add_argument("--young", action="store_true")
    parser.add_argument(
        "--groups",
        nargs="+",
        metavar="SHARDS:WORKERS",
        type=lambda text: tuple(map(int, text.split(":"))),
        default=[(1, 1), (4, 6), (16, 6)],
    )
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder, serving(folder) as bootstrap:
        for name in arguments.only:
            parts[name](bootstrap, arguments)


if __name__ == "__main__":
    main()
