"""The adapter for kafka-python."""

from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from functools import partial
from itertools import repeat
from operator import attrgetter
from typing import Any

from kafka import (
    ConsumerRebalanceListener,
    IsolationLevel,
    KafkaAdminClient,
    KafkaConsumer,
    KafkaProducer,
    OffsetSpec,
    TopicPartition,
    errors,
)
from kafka.coordinator.assignors.cooperative_sticky import CooperativeStickyAssignor
from kafka.structs import OffsetAndMetadata

from stream.errors import ClusterError, FencedError, OutOfRangeError
from stream.kafka.client import (
    FETCH_BYTES,
    HEARTBEAT_MS,
    MAX_MESSAGE_BYTES,
    MAX_POLL_INTERVAL_MS,
    MAX_POLL_RECORDS,
    NO_KEYS,
    SESSION_MS,
    TRANSACTION_MS,
    Client,
    Cluster,
    Consumer,
    Description,
    Mark,
    Membership,
    Note,
    Offsets,
    Producer,
    Records,
    Transactions,
)
from stream.kafka.lanes import Lanes

_FENCED = errors.ProducerFencedError, errors.InvalidProducerEpochError
_PARTITION_FETCH_BYTES = 2**20
_LONG_FETCH_MS = 5000  # a member wants no records, and each fetch costs an idle worker


@contextmanager
def _trying(cluster: Cluster, action: str) -> Iterator[None]:
    try:
        yield
    except errors.OffsetOutOfRangeError as error:
        raise OutOfRangeError from error
    except errors.KafkaError as error:
        # Once a producer has failed, its later errors only quote the first.
        if isinstance(error, _FENCED) or any(kind.__name__ in str(error) for kind in _FENCED):
            raise FencedError from error
        raise cluster.fault(action, error, passing=error.retriable) from error


def _connect(kind: Any, cluster: Cluster, **own: Any) -> Any:
    """Each kind of client refuses the properties that only another kind has."""
    shared = {
        "bootstrap_servers": cluster.bootstrap.split(","),
        "client_id": "oddedge",
        "bootstrap_timeout_ms": cluster.timeout_ms,
        "reconnect_backoff_max_ms": 2000,
        "allow_auto_create_topics": False,
        "enable_auto_commit": False,
        "metrics_enabled": False,
        **cluster.properties,
    }
    known = {name: value for name, value in shared.items() if name in kind.DEFAULT_CONFIG}
    with _trying(cluster, "connect"):
        return kind(**own | known)


def _at(lanes: Lanes, offsets: Offsets) -> dict[Any, Any]:
    return {
        TopicPartition(*lanes.place(lane)): OffsetAndMetadata(at) for lane, at in offsets.items()
    }


class KafkaPythonClient(Client):
    """The default client, in pure Python."""

    def __init__(self, cluster: Cluster) -> None:
        super().__init__(cluster)
        self._admin = _connect(KafkaAdminClient, cluster, request_timeout_ms=cluster.timeout_ms)

    def describe(self, topic: str) -> Description | None:
        with _trying(self.cluster, f"describe the topic {topic}"):
            (found,) = self._admin.describe_topics([topic])
            fault = errors.for_code(found["error_code"])
            if fault not in (errors.NoError, errors.UnknownTopicOrPartitionError):
                raise fault()
        partitions = sorted(partition["partition_index"] for partition in found["partitions"])
        return Description(str(found.get("topic_id") or ""), partitions) if partitions else None

    def create_topic(self, topic: str, config: Mapping[str, str], partitions: int = 1) -> None:
        with (
            _trying(self.cluster, f"create the topic {topic}"),
            suppress(errors.TopicAlreadyExistsError),
        ):
            self._admin.create_topics({topic: {"num_partitions": partitions, "configs": config}})

    def delete_topic(self, topic: str) -> None:
        with (
            _trying(self.cluster, f"delete the topic {topic}"),
            suppress(errors.UnknownTopicOrPartitionError),
        ):
            self._admin.delete_topics([topic])

    def offsets(self, topic: str, partitions: Collection[int], mark: Mark) -> Offsets:
        ends = OffsetSpec.EARLIEST if mark == "first" else OffsetSpec.LATEST
        where = mark if isinstance(mark, int) else ends
        isolation = IsolationLevel["READ_UNCOMMITTED" if mark == "written" else "READ_COMMITTED"]
        with _trying(self.cluster, f"list the offsets of {topic}"):
            found = self._admin.list_partition_offsets(
                {TopicPartition(topic, number): where for number in partitions},
                isolation_level=isolation,
            )
        return {each.partition: answer.offset for each, answer in found.items()}

    def trim(self, topic: str, before: Offsets) -> None:
        with _trying(self.cluster, f"delete old records of {topic}"):
            self._admin.delete_records(
                {TopicPartition(topic, number): offset for number, offset in before.items()}
            )

    def members(self, group: str) -> int:
        with _trying(self.cluster, f"describe the group {group}"):
            found = self._admin.describe_groups([group])[group]
        if found["error"] and errors.GroupIdNotFoundError.__name__ not in found["error"]:
            raise self.cluster.fault(f"describe the group {group}", found["error"], passing=False)
        return len(found["members"])

    def join(self, group: str, topic: str, release: Callable[[set[int]], None]) -> Membership:
        return _Membership(self.cluster, group, topic, release)

    def consumer(
        self, *topics: str, strict: bool = False, buffer_bytes: int = FETCH_BYTES
    ) -> Consumer:
        # It keeps one fetch for each partition, even a paused one.
        lanes = Lanes(topics)
        share = buffer_bytes // max(len(lanes.existing(self)), 1)
        consumer = _connect(
            KafkaConsumer,
            self.cluster,
            auto_offset_reset="none" if strict else "earliest",
            isolation_level="read_committed",
            max_poll_records=MAX_POLL_RECORDS,
            fetch_max_bytes=buffer_bytes,
            max_partition_fetch_bytes=min(share, _PARTITION_FETCH_BYTES),
        )
        return _Consumer(self.cluster, lanes, consumer)

    def transactions(self, identity: str, group: str, *topics: str) -> Transactions:
        return _Transactions(self.cluster, identity, group, topics)

    def producer(self, *topics: str) -> Producer:
        return _Producer(self.cluster, topics)

    def close(self) -> None:
        self._admin.close()


class _Consumer(Consumer):
    def __init__(self, cluster: Cluster, lanes: Lanes, consumer: Any) -> None:
        self._cluster, self._lanes, self._consumer = cluster, lanes, consumer
        self._positions: Offsets = {}

    def assign(self, start: Offsets) -> None:
        self._consumer.assign(self._partitions(start))
        self.pause(())
        for partition, offset in zip(self._partitions(start), start.values(), strict=True):
            self._consumer.seek(partition, offset)
        self._positions = dict(start)

    def poll(self, timeout_s: float) -> list[Records]:
        with _trying(self._cluster, f"read {self._lanes}"):
            polled = self._consumer.poll(timeout_s * 1000)
        columns = [attrgetter(name) for name in ("offset", "timestamp", "value")]
        return [
            Records.of(
                self._lanes.lane(*where), *(list(map(column, records)) for column in columns)
            )
            for where, records in polled.items()
        ]

    def positions(self) -> Offsets:
        for each in self._consumer.assignment():
            # A position is unknown for a moment after the broker has refused it.
            with suppress(errors.KafkaTimeoutError):
                if (position := self._consumer.position(each, timeout_ms=0)) is not None:
                    self._positions[self._lanes.lane(*each)] = position
        return dict(self._positions)

    def pause(self, partitions: Collection[int]) -> None:
        wanted, paused = set(self._partitions(partitions)), self._consumer.paused()
        self._consumer.pause(*wanted - paused)
        self._consumer.resume(*paused - wanted)

    def close(self) -> None:
        self._consumer.close(autocommit=False, timeout_ms=1000)

    def _partitions(self, numbers: Iterable[int]) -> list[Any]:
        return [TopicPartition(*self._lanes.place(number)) for number in numbers]


class _Membership(Membership, ConsumerRebalanceListener):  # type: ignore[misc]
    def __init__(
        self, cluster: Cluster, group: str, topic: str, release: Callable[[set[int]], None]
    ) -> None:
        self._cluster, self._group, self._release = cluster, group, release
        self._joined = False
        member = self

        class Assignor(CooperativeStickyAssignor):  # type: ignore[misc]
            """The listener hears nothing of an empty assignment, which is what a standby gets."""

            def on_assignment(self, assignment: Any, generation: int) -> None:
                super().on_assignment(assignment, generation)
                member._joined = True

        self._consumer = _connect(
            KafkaConsumer,
            cluster,
            group_id=group,
            partition_assignment_strategy=[Assignor],
            fetch_max_wait_ms=_LONG_FETCH_MS,
            session_timeout_ms=SESSION_MS,
            heartbeat_interval_ms=HEARTBEAT_MS,
            max_poll_interval_ms=MAX_POLL_INTERVAL_MS,
        )
        self._consumer.subscribe([topic], listener=self)
        # A leader that joins before it knows the partitions assigns none, and never tries again.
        try:
            with _trying(cluster, f"describe the topic {topic}"):
                if not self._consumer.partitions_for_topic(topic):
                    raise errors.UnknownTopicOrPartitionError
        except ClusterError:
            self.close()
            raise

    def poll(self, timeout_s: float) -> set[int] | None:
        with _trying(self._cluster, f"keep this worker in the group {self._group}"):
            self._consumer.poll(timeout_s * 1000)
        return {each.partition for each in self._consumer.assignment()} if self._joined else None

    def close(self) -> None:
        with suppress(errors.KafkaError):
            self._consumer.close(autocommit=False, timeout_ms=2000)

    def on_partitions_assigned(self, assigned: Any) -> None:
        """The next poll reports them."""

    def on_partitions_revoked(self, revoked: Any) -> None:
        self._release({each.partition for each in revoked})

    def on_partitions_lost(self, lost: Any) -> None:
        self._joined = False
        self.on_partitions_revoked(lost)


class _AbandoningProducer(KafkaProducer):  # type: ignore[misc]
    """close() flushes first, and stays open if that times out. Given no time, this skips it."""

    def flush(self, timeout: float | None = None) -> None:
        if timeout != 0:
            super().flush(timeout)


class _Producer(Producer):
    def __init__(self, cluster: Cluster, topics: Iterable[str], **own: Any) -> None:
        self._cluster = cluster
        self._sent: list[Any] = []
        self._producer = _connect(
            _AbandoningProducer,
            cluster,
            enable_idempotence=True,
            batch_size=256 * 1024,
            linger_ms=10,
            max_request_size=MAX_MESSAGE_BYTES,
            max_block_ms=cluster.timeout_ms,
            **own,
        )
        with _trying(cluster, "connect"):
            for topic in topics:
                self._producer.partitions_for(topic)

    def send(
        self,
        topic: str,
        values: Iterable[bytes],
        keys: Iterable[bytes] | None = None,
        *,
        partition: int | None = None,
    ) -> None:
        send = partial(self._producer.send, partition=partition)
        with _trying(self._cluster, f"take records for {topic}"):
            self._sent += map(send, repeat(topic), values, keys or NO_KEYS)

    def flush(self) -> None:
        with _trying(self._cluster, "take records"):
            self._producer.flush(self._cluster.timeout_s)
            if error := next(filter(None, map(attrgetter("exception"), self._sent)), None):
                raise error
        self._sent.clear()

    def close(self) -> None:
        self._producer.close(timeout=0)


class _Transactions(_Producer, Transactions):
    def __init__(self, cluster: Cluster, identity: str, group: str, topics: Iterable[str]) -> None:
        super().__init__(
            cluster,
            topics,
            transactional_id=identity,
            transaction_timeout_ms=TRANSACTION_MS,
            retry_backoff_ms=20,  # a transaction that follows another at once is told to retry
        )
        self._group = group
        try:
            with _trying(cluster, "begin transactions"):
                self._producer.init_transactions()
                self._producer.begin_transaction()
        except ClusterError:
            self.close()
            raise

    def commit(self, note: Note, topics: str | Sequence[str], read: Offsets) -> int:
        self.send(note.topic, [note.value], partition=note.partition)
        written = self._sent[-1]
        offsets = _at(Lanes.of(topics), read)
        with _trying(self._cluster, "commit a transaction"):
            # Offsets go under the group's name with no generation: the identity does the fencing.
            add = partial(self._producer.send_offsets_to_transaction, offsets, self._group)
            self._cluster.bounded("commit a transaction", add)
            self.flush()
            self._cluster.bounded("commit a transaction", self._producer.commit_transaction)
            self._producer.begin_transaction()
        return int(written.value.offset)
