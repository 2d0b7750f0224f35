"""How long recovery takes, and what the service costs, measured on real workers.

    python -m tests.benchmarks.recovery failover | large | graphs | live | backfill FILE

It starts its own Apache Kafka, or uses the one in TEST_KAFKA_BOOTSTRAP. The file for ``backfill``
has ``src``, ``dst``, ``time`` and ``label``, in time order.
"""

import argparse
import json
import re
import time
from contextlib import closing
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import polars as pl
from sklearn.metrics import average_precision_score, roc_auc_score

from stream.runtime.outputs import json_records
from tests.support.broker import serving
from tests.support.cluster import EVENT, Kafka
from tests.support.commands import oddedge, service, until
from tests.support.faults import CLIENTS, feed
from tests.support.streams import records, traffic


def publish(kafka, edges):
    for part in edges.iter_slices(200_000):
        kafka.send(json_records(part), part["src"].cast(pl.String).cast(pl.Binary).to_list())


def catch_up(running, count):
    """Seconds from the start of scoring until so many records are committed."""
    running.says("Scoring")
    began = time.monotonic()
    until(lambda: running.log() and running.metric("oddedge_events_total") >= count, 3000)
    return time.monotonic() - began


def memory_mb(running):
    return running.metric("process_resident_memory_bytes") / 1e6


def failover(kafka, flags, _):
    """Kill the owner 10 s after a checkpoint, at 5,000 events a second, with a standby ready."""
    kafka.create(4)
    pending = zip(*records(traffic(400_000, 0)), strict=True)
    for _ in range(3):
        with service(*flags) as owner:
            owner.says("Scoring")
            with service(*flags) as standby:
                standby.says("Standing by")
                feed(kafka, pending, 10, 5000)
                owner.kill()
                began = time.monotonic()
                standby.until(lambda: standby.metric("oddedge_slots"))
                total_s = time.monotonic() - began
                replay_s = standby.metric("oddedge_replay_seconds")
                edges = standby.says(r"replayed (\S+) edges")[1]
                print(
                    f"took over in {total_s - replay_s:.1f} s, + {replay_s:.1f} s for {edges} edges"
                )
                standby.stop()


def large(kafka, flags, _):
    """Checkpoints and restores of a million nodes."""
    rng, count = np.random.default_rng(0), 2_000_000
    ends = rng.permutation(2 * count).reshape(2, -1) % 10**6
    edges = pl.DataFrame({"src": ends[0], "dst": ends[1], "time": np.arange(count) / 1000})
    kafka.create()
    publish(kafka, edges)
    flags += ["--memory", "4GB"]
    with service(*flags) as running:
        catch_up(running, count)
        running.stop()
    pending = zip(
        json_records(edges.with_columns(pl.col("time") + 2000)), [b""] * count, strict=True
    )
    for _ in range(3):
        with service(*flags, "--checkpoint-s", "8") as running:
            running.says("Scoring")
            pauses = set()
            for _ in range(6):
                feed(kafka, pending, 4, 2000)
                pauses.add(round(1000 * running.metric("oddedge_checkpoint_pause_seconds")))
            buckets = {
                bound: running.metric("oddedge_latency_seconds_bucket", le=bound)
                / running.metric("oddedge_latency_seconds_count")
                for bound in ("0.1", "0.25", "0.5", "1.0")
            }
            print(
                f"{running.metric('oddedge_nodes'):,.0f} nodes, "
                f"{running.metric('oddedge_checkpoint_bytes') / 1e6:,.0f} MB stored, "
                f"restored in {running.metric('oddedge_restore_seconds'):.2f} s, "
                f"paused for {sorted(pauses - {0})} ms, {memory_mb(running):,.0f} MB resident; "
                f"scored within {', '.join(f'{k} s {v:.1%}' for k, v in buckets.items())}"
            )
            running.stop()


def graphs(kafka, flags, _):
    """A thousand graphs of 50 nodes and 1,000 edges each, in one worker."""
    rng, count = np.random.default_rng(0), 1_000_000
    columns = {name: rng.integers(size, size=count) for name, size in (("src", 50), ("dst", 50))}
    kafka.create()
    tenant, times = rng.integers(1000, size=count), np.arange(count) / 100
    publish(kafka, pl.DataFrame(columns | {"tenant": tenant, "time": times}))
    flags += ["--graph", "tenant"]
    with service(*flags) as running:
        seconds = catch_up(running, count)
        time.sleep(2)
        print(
            f"{running.metric('oddedge_graphs'):,.0f} graphs, "
            f"{running.metric('oddedge_evicted_graphs_total'):.0f} evicted, "
            f"{count / seconds:,.0f} edges/s, "
            f"{running.metric('oddedge_state_bytes') / 1e6:,.0f} MB "
            f"of state, {memory_mb(running):,.0f} MB resident, a checkpoint's pause "
            f"{running.metric('oddedge_checkpoint_pause_seconds') * 1000:.0f} ms"
        )
        running.stop()
    with service(*flags) as running:
        running.says("Scoring")
        seconds = max(map(float, re.findall(r"Restored .* in (\S+) s, and", running.log())))
        print(f"restored in {seconds} s; idle at {idle_share(running):.1%} of a core")
        running.stop()


def idle_share(running):
    time.sleep(3)
    before = running.metric("process_cpu_seconds_total")
    time.sleep(20)
    return (running.metric("process_cpu_seconds_total") - before) / 20


def live(kafka, flags, _):
    """From sending an event to reading its committed score, and the cost of idling."""
    kafka.create(4)
    with service(*flags, "--scores") as running:
        running.says("Scoring")
        with (
            closing(kafka.client.consumer(f"{kafka.name}.scores")) as consumer,
            closing(kafka.client.producer(kafka.input)) as producer,
        ):
            consumer.assign({0: 0})
            waits = []
            for _ in range(100):
                time.sleep(0.25)
                began = time.monotonic()
                producer.send(kafka.input, [EVENT])
                producer.flush()
                while not consumer.poll(0.01):
                    running.log()
                waits.append(1000 * (time.monotonic() - began))
        median, worst = np.percentile(waits, [50, 99])
        print(f"median {median:.0f} ms, p99 {worst:.0f} ms; idle at {idle_share(running):.1%}")
        running.stop()


def backfill(kafka, flags, path):
    """A history in 12 partitions, keyed by source, against the same file scored directly."""
    edges = pl.read_parquet(path).select("src", "dst", "time", "label")
    with TemporaryDirectory() as folder:
        oddedge("score", path, "-o", f"{folder}/out.parquet", "--keep", "label")
        results = {"file": pl.read_parquet(f"{folder}/out.parquet")}
    kafka.create(12)
    publish(kafka, edges)
    with service(*flags, "--scores", "--keep", "label") as running:
        seconds, resident = catch_up(running, len(edges)), memory_mb(running)
        running.stop()
    results["topic"] = kafka.scores()
    for name, rows in results.items():
        label, score = rows["label"].cast(int), rows["score"]
        late = (rows["time"] < rows["time"].cum_max()).sum()
        print(
            f"{name}: ROC-AUC {roc_auc_score(label, score):.4f}, average precision "
            f"{average_precision_score(label, score):.4f}, {late:,} edges out of time order"
        )
    entry = max(kafka.values("journal"), key=len)
    print(f"{len(edges) / seconds:,.0f} edges/s, {resident:,.0f} MB resident")
    print(f"{json.loads(entry)['number']} entries or more, the largest of {len(entry):,} bytes")


def main():
    cases = {case.__name__: case for case in (failover, large, graphs, live, backfill)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("case", choices=cases)
    parser.add_argument("file", nargs="?", type=Path)
    parser.add_argument("--client", nargs="+", default=CLIENTS)
    given = parser.parse_args()
    with TemporaryDirectory() as folder, serving(folder) as bootstrap:
        for client in given.client:
            print(f"{client}:", flush=True)
            with closing(Kafka(bootstrap, client)) as kafka:
                flags = [*kafka.run_flags, "--state-dir", f"{folder}/state"]
                cases[given.case](kafka, flags, given.file)


if __name__ == "__main__":
    main()
