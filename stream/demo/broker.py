"""The demo's broker: the one built into librdkafka, which needs no Java.

It speaks the Kafka protocol on loopback, so real clients can connect. It keeps 5 MiB for each
partition and has no admin API; it makes a topic, of four partitions, when asked about one.
"""

import logging
from collections.abc import Iterable, Iterator
from contextlib import contextmanager

from confluent_kafka import Producer

CLIENT_PROPERTIES = {"kafka-python": {"api_version": (2, 3), "check_crcs": False}, "confluent": {}}
"""What each client needs to talk to it. Its transaction markers have no checksum."""


@contextmanager
def embedded_broker(topics: Iterable[str]) -> Iterator[str]:
    """Run a broker with the given topics, and give its address."""
    host = Producer({"test.mock.num.brokers": 1, "logger": logging.getLogger("librdkafka")})
    for topic in topics:
        host.list_topics(topic, timeout=10)
    (broker,) = host.list_topics(timeout=10).brokers.values()
    yield f"{broker.host}:{broker.port}"
