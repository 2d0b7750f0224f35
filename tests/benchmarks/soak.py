"""Kill the service at random moments, and check that nothing was lost, doubled or changed.

    python -m tests.benchmarks.soak [--kills 100] [--detector NAME] [--seed N]

Workers take turns with the two clients, on one service with four input partitions. It starts its
own Apache Kafka, or uses the one in TEST_KAFKA_BOOTSTRAP. Each kill takes about 12 s.
"""

import argparse
from contextlib import closing
from tempfile import TemporaryDirectory

from detectors.registry import DEFAULT
from tests.support.broker import serving
from tests.support.cluster import Kafka
from tests.support.faults import kill_repeatedly
from tests.support.streams import records, traffic

INCIDENTS_PER_KILL = 2


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kills", type=int, default=100)
    parser.add_argument("--detector", default=DEFAULT)
    parser.add_argument("--seed", type=int, default=0)
    given = parser.parse_args()
    sent = records(traffic(incidents=INCIDENTS_PER_KILL * given.kills, seed=given.seed))
    with (
        TemporaryDirectory() as folder,
        serving(folder) as bootstrap,
        closing(Kafka(bootstrap, "confluent")) as kafka,
    ):
        kafka.create(partitions=4)
        flags = ["--detector", given.detector, "--state-dir", f"{folder}/state"]
        doing = kill_repeatedly(kafka, flags, sent, kills=given.kills, seed=given.seed)
        for (client, what), count in sorted(doing.items()):
            print(f"{count:4} kills of {client} while {what}")
        scores, rejected, alerts = kafka.audit(detector=given.detector)
        print(f"{scores:,} scores, {rejected:,} rejections and {alerts:,} alerts, each once and")
        print(f"equal to an unbroken run's. Transactions cut short: {kafka.aborted('scores')}")


if __name__ == "__main__":
    main()
