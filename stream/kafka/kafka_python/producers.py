"""Writing, with transactions and without."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import partial
from itertools import repeat
from operator import attrgetter
from typing import Any

from kafka import (
    KafkaProducer,
    errors,
)

from stream.errors import ClusterError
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
from stream.kafka.kafka_python.connection import at_offsets, connect, trying
from stream.kafka.lanes import Lanes
from stream.kafka.rights import Right, on_topics


class _AbandoningProducer(KafkaProducer):  # type: ignore[misc]
    """close() flushes first, and stays open if that times out. Given no time, this skips it."""

    def flush(self, timeout: float | None = None) -> None:
        if timeout != 0:
            super().flush(timeout)


class KafkaPythonProducer(Producer):
    def __init__(self, cluster: Cluster, topics: Sequence[str], **own: Any) -> None:
        self._cluster, self._rights = cluster, on_topics("Write", topics)
        self._sent: list[Any] = []
        self._producer = connect(
            _AbandoningProducer,
            cluster,
            enable_idempotence=True,
            batch_size=256 * 1024,
            linger_ms=10,
            max_request_size=MAX_MESSAGE_BYTES,
            max_block_ms=cluster.timeout_ms,
            **own,
        )
        try:
            with trying(cluster, "find where to write", *self._rights):
                for topic in topics:
                    self._producer.partitions_for(topic)
        except ClusterError:
            self.close()
            raise

    def send(
        self,
        topic: str,
        values: Iterable[bytes],
        keys: Iterable[bytes] | None = None,
        *,
        partition: int | None = None,
    ) -> None:
        send = partial(self._producer.send, partition=partition)
        with trying(self._cluster, f"take records for {topic}", *self._rights):
            self._sent += map(send, repeat(topic), values, keys or NO_KEYS)

    def flush(self) -> None:
        with trying(self._cluster, "take records", *self._rights):
            self._producer.flush(self._cluster.timeout_s)
            if error := next(filter(None, map(attrgetter("exception"), self._sent)), None):
                raise error
        self._sent.clear()

    def append(self, note: Note) -> int:
        self.send(note.topic, [note.value], partition=note.partition)
        written = self._sent[-1]
        self.flush()
        return int(written.value.offset)

    def close(self) -> None:
        self._producer.close(timeout=0)


class KafkaPythonTransactions(KafkaPythonProducer, Transactions):
    def __init__(self, cluster: Cluster, identity: str, group: str, topics: Sequence[str]) -> None:
        super().__init__(
            cluster,
            topics,
            transactional_id=identity,
            transaction_timeout_ms=TRANSACTION_MS,
            retry_backoff_ms=20,  # a transaction that follows another at once is told to retry
        )
        self._group = group
        self._rights += Right("Write", "transactional id", identity), Right("Read", "group", group)
        try:
            with trying(cluster, "begin transactions", *self._rights):
                self._producer.init_transactions()
                self._producer.begin_transaction()
        except ClusterError:
            self.close()
            raise

    def commit(self, note: Note, topics: str | Sequence[str], read: Offsets) -> int:
        self.send(note.topic, [note.value], partition=note.partition)
        written = self._sent[-1]
        lanes = Lanes.of(topics)
        offsets, rights = at_offsets(lanes, read), on_topics("Read", lanes.topics)
        with trying(self._cluster, "commit a transaction", *self._rights, *rights):
            # Offsets go under the group's name with no generation: the identity does the fencing.
            add = partial(self._producer.send_offsets_to_transaction, offsets, self._group)
            if read:
                self._cluster.bounded("commit a transaction", add)
            self.flush()
            self._cluster.bounded("commit a transaction", self._producer.commit_transaction)
            self._producer.begin_transaction()
        return int(written.value.offset)


def try_transactions(cluster: Cluster, identity: str) -> None:
    """See :meth:`.Client.try_transactions`."""
    own = {"transactional_id": identity, "transaction_timeout_ms": OVERLONG_TRANSACTION_MS}
    overlong = replace(cluster, properties={**cluster.properties, **own})
    producer = connect(_AbandoningProducer, overlong, max_block_ms=cluster.timeout_ms)
    with trying(cluster, "begin transactions", Right("Write", "transactional id", identity)):
        try:
            producer.init_transactions()
        except errors.KafkaError as error:
            if errors.InvalidTransactionTimeoutError.__name__ not in str(error):
                raise
        finally:
            producer.close(timeout=0)
