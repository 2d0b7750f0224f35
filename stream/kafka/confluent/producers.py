"""Writing, with transactions and without."""

from collections.abc import Iterable, Mapping, Sequence
from contextlib import closing, suppress
from dataclasses import replace
from functools import partial
from itertools import repeat
from typing import Any

import confluent_kafka
from confluent_kafka import (
    KafkaError,
    KafkaException,
)

from stream.kafka.client import (
    MAX_MESSAGE_BYTES,
    NO_KEYS,
    OVERLONG_TRANSACTION_MS,
    TRANSACTION_MS,
    Note,
    Offsets,
    Producer,
    Transactions,
)
from stream.kafka.cluster import Cluster
from stream.kafka.confluent.connection import at_offsets, new_client, new_consumer, trying
from stream.kafka.lanes import Lanes
from stream.kafka.rights import Right, on_topics


def _producer(cluster: Cluster, own: Mapping[str, Any]) -> confluent_kafka.Producer:
    shared = {
        "enable.idempotence": True,
        "partitioner": "murmur2_random",
        "linger.ms": 10,
        "message.max.bytes": MAX_MESSAGE_BYTES,
        "queue.buffering.max.messages": 0,  # no limit: callers flush as they go
    }
    return new_client(confluent_kafka.Producer, cluster, {**shared, **own})


class ConfluentProducer(Producer):
    def __init__(
        self, cluster: Cluster, topics: Iterable[str], own: Mapping[str, Any] | None = None
    ) -> None:
        self._cluster, self._rights = cluster, on_topics("Write", topics)
        self._failures: list[tuple[KafkaError, str]] = []
        failures = self._failures
        # A transaction fails as a whole. Without one, each record's failure must be heard.
        reports = {
            "delivery.report.only.error": True,
            "on_delivery": lambda error, message: failures.append((error, message.topic())),
        }
        self._producer = _producer(cluster, own or reports)
        self._appender: confluent_kafka.Producer | None = None

    def send(
        self,
        topic: str,
        values: Iterable[bytes],
        keys: Iterable[bytes] | None = None,
        *,
        partition: int | None = None,
    ) -> None:
        produce: Any = self._producer.produce
        if partition is not None:
            produce = partial(produce, partition=partition)
        with trying(self._cluster, f"take records for {topic}", *self._rights):
            list(map(produce, repeat(topic), values, keys or NO_KEYS))

    def flush(self) -> None:
        self._flush(self._producer)

    def _flush(self, producer: confluent_kafka.Producer) -> None:
        with trying(self._cluster, "take records", *self._rights):
            waiting = producer.flush(self._cluster.timeout_s)
        for error, topic in self._failures:
            with trying(self._cluster, "take records", Right("Write", "topic", topic)):
                raise KafkaException(error)
        if waiting:
            raise self._cluster.fault("take records", None, passing=True)

    def append(self, note: Note) -> int:
        # Only another producer can report an offset and not cost every other record a call.
        if self._appender is None:
            self._appender = _producer(self._cluster, {"linger.ms": 0})
        written = self._queue(self._appender, note)
        self._flush(self._appender)
        return written[0]

    def _queue(self, producer: confluent_kafka.Producer, note: Note) -> list[int]:
        """Gives a list, which gains the note's offset when it is delivered."""
        written: list[int] = []

        def report(error: KafkaError | None, message: Any) -> None:
            if error:
                self._failures.append((error, note.topic))
            written.append(message.offset())

        with trying(self._cluster, f"take records for {note.topic}", *self._rights):
            producer.produce(note.topic, note.value, partition=note.partition, on_delivery=report)
        return written

    def close(self) -> None:
        # A fenced producer raises its fatal error from every call.
        for producer in (self._producer, self._appender):
            if producer is not None:
                with suppress(KafkaException):
                    producer.purge()
                    producer.flush(0)


class ConfluentTransactions(ConfluentProducer, Transactions):
    def __init__(self, cluster: Cluster, identity: str, group: str, topics: Iterable[str]) -> None:
        own = {
            "transactional.id": identity,
            "transaction.timeout.ms": TRANSACTION_MS,
            "retry.backoff.ms": 20,  # a transaction that follows another at once is told to retry
        }
        super().__init__(cluster, topics, own)
        self._rights += Right("Write", "transactional id", identity), Right("Read", "group", group)
        # Offsets go under the group's name with no generation: the identity does the fencing.
        with closing(new_consumer(cluster, group, {})) as stranger:
            self._group = stranger.consumer_group_metadata()
        with trying(cluster, "begin transactions", *self._rights):
            self._producer.init_transactions(cluster.timeout_s)
            self._producer.begin_transaction()

    def commit(self, note: Note, topics: str | Sequence[str], read: Offsets) -> int:
        written, lanes = self._queue(self._producer, note), Lanes.of(topics)
        timeout_s, rights = self._cluster.timeout_s, on_topics("Read", lanes.topics)
        with trying(self._cluster, "commit a transaction", *self._rights, *rights):
            add = partial(
                self._producer.send_offsets_to_transaction, at_offsets(lanes, read), self._group
            )
            if read:
                self._cluster.bounded("commit a transaction", add)
            self._producer.commit_transaction(timeout_s)
            self._producer.begin_transaction()
        return written[0]


def try_transactions(cluster: Cluster, identity: str) -> None:
    """See :meth:`.Client.try_transactions`."""
    own = {"transactional.id": identity, "transaction.timeout.ms": OVERLONG_TRANSACTION_MS}
    producer = _producer(replace(cluster, properties={**cluster.properties, **own}), own)
    with trying(cluster, "begin transactions", Right("Write", "transactional id", identity)):
        try:
            producer.init_transactions(cluster.timeout_s)
        except KafkaException as error:
            if error.args[0].code() != KafkaError.INVALID_TRANSACTION_TIMEOUT:
                raise
