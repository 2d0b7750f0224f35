"""Three workers with eight shards, through kills, a freeze, a join and a restart of the broker.

    python -m tests.benchmarks.shard_faults [--kills 3] [--client NAME] [--seed N]

At the end every record must be accounted for once, with the scores and alerts of one unbroken
process. It starts its own Apache Kafka.
"""

import argparse
import logging
import time
from tempfile import TemporaryDirectory

from tests.support.broker import Broker
from tests.support.faults import CLIENTS
from tests.support.shards import survive
from tests.support.streams import traffic


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kills", type=int, default=3)
    parser.add_argument("--client", choices=CLIENTS, default="confluent")
    parser.add_argument("--seed", type=int, default=0)
    given, began = parser.parse_args(), time.monotonic()
    logging.getLogger("librdkafka").disabled = True  # it tells of each refused connection

    def tell(what):
        print(f"{time.monotonic() - began:4.0f} s: scoring again after {what}", flush=True)

    edges = traffic(incidents=3 * given.kills + 12, seed=given.seed)
    with TemporaryDirectory() as folder, Broker(folder) as broker:
        scores, rejected, alerts = survive(
            broker, given.client, edges, kills=given.kills, per_s=4000, seed=given.seed, tell=tell
        )
    print(f"{scores:,} scores, {rejected:,} rejections and {alerts:,} alerts, each once and")
    print("equal to those of one unbroken process")


if __name__ == "__main__":
    main()
