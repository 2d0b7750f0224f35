"""Three workers with eight shards, through kills, a freeze, a join and a restart of the broker.

    python -m tests.benchmarks.shard_faults [--kills 3] [--client NAME] [--seed N]

Each fault comes while edges are on their way. At the end every record must be accounted for once,
with the scores and alerts of one unbroken process. It starts its own Apache Kafka.
"""

import argparse
import random
import signal
import time
from contextlib import ExitStack, closing
from tempfile import TemporaryDirectory

from tests.support.broker import Broker
from tests.support.cluster import TO_THE_END, Kafka
from tests.support.commands import oddedge, service, until
from tests.support.faults import CLIENTS, feed
from tests.support.streams import records, traffic

MODEL = {"shards": 8, "snapshot_events": 2000}
PER_S, PATIENCE_S = 3000, 600


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kills", type=int, default=3)
    parser.add_argument("--client", choices=CLIENTS, default="confluent")
    parser.add_argument("--seed", type=int, default=0)
    given = parser.parse_args()
    rng = random.Random(given.seed)
    pending = zip(*records(traffic(incidents=3 * given.kills + 12, seed=given.seed)), strict=True)
    with ExitStack() as stack:
        folder = stack.enter_context(TemporaryDirectory())
        broker = stack.enter_context(Broker(folder))
        kafka = stack.enter_context(closing(Kafka(broker.address, given.client)))
        kafka.create(partitions=4)
        flags = [
            *kafka.run_flags,
            "--scores",
            "--state-dir",
            f"{folder}/state",
            "--checkpoint-s",
            10,
        ]
        flags += ["--shards", MODEL["shards"], "--snapshot-events", MODEL["snapshot_events"]]
        workers, began = [], time.monotonic()

        def start():
            workers.append(stack.enter_context(service(*flags)))

        def is_shared(among):
            slots = [each.is_ready() and each.metric("oddedge_slots") for each in among]
            return all(each.log() for each in among) and all(slots) and sum(slots) == 10

        def recover(what, among=workers):
            feed(kafka, pending, 1, PER_S)
            until(lambda: is_shared(among), PATIENCE_S)
            scored = len(kafka.values("scores"))
            feed(kafka, pending, 0.5, PER_S)
            until(lambda: len(kafka.values("scores")) > scored, PATIENCE_S)
            print(f"{time.monotonic() - began:4.0f} s: scoring again after {what}", flush=True)
            feed(kafka, pending, rng.uniform(1, 3), PER_S)

        for _ in range(3):
            start()
        recover("the start")
        for turn in range(given.kills):
            workers.pop(0).kill()
            start()
            recover(f"kill {turn + 1}")
        workers[0].process.send_signal(signal.SIGSTOP)
        recover("a freeze", workers[1:])
        workers[0].process.send_signal(signal.SIGCONT)
        recover("the frozen worker woke")
        start()
        recover("a fourth joined")
        broker.kill()
        broker.start()
        recover("a restart of the broker")
        for each in workers:
            each.process.terminate()
        for each in workers:
            assert each.process.wait(PATIENCE_S) == 0, each.log()
        oddedge("run", *flags, *TO_THE_END)
        scores, rejected, alerts = kafka.audit(**MODEL)
        print(f"{scores:,} scores, {rejected:,} rejections and {alerts:,} alerts, each once and")
        print("equal to those of one unbroken process")


if __name__ == "__main__":
    main()
