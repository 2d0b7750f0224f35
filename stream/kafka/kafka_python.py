"""The adapter for kafka-python."""

from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from itertools import repeat
from operator import attrgetter
from typing import Any

from kafka import (
    IsolationLevel,
    KafkaAdminClient,
    KafkaConsumer,
    KafkaProducer,
    OffsetSpec,
    TopicPartition,
    errors,
)
from kafka.structs import OffsetAndMetadata

from stream.kafka.client import (
    MAX_POLL_RECORDS,
    NO_KEYS,
    Client,
    Cluster,
    Consumer,
    Description,
    Offsets,
    Producer,
    Records,
)


@contextmanager
def _trying(cluster: Cluster, action: str) -> Iterator[None]:
    try:
        yield
    except errors.KafkaError as error:
        raise cluster.fault(action, error, passing=error.retriable) from error


def _config(cluster: Cluster, **own: Any) -> dict[str, Any]:
    return {
        "bootstrap_servers": cluster.bootstrap.split(","),
        "client_id": "oddedge",
        "bootstrap_timeout_ms": cluster.timeout_ms,
        "reconnect_backoff_max_ms": 2000,
        **own,
        **cluster.properties,
    }


class KafkaPythonClient(Client):
    """The default client, in pure Python."""

    def __init__(self, cluster: Cluster) -> None:
        super().__init__(cluster)
        with _trying(cluster, "connect"):
            self._admin = KafkaAdminClient(
                **_config(cluster, request_timeout_ms=cluster.timeout_ms)
            )

    def describe(self, topic: str) -> Description | None:
        with _trying(self.cluster, f"describe the topic {topic}"):
            (found,) = self._admin.describe_topics([topic])
            fault = errors.for_code(found["error_code"])
            if fault not in (errors.NoError, errors.UnknownTopicOrPartitionError):
                raise fault()
        partitions = sorted(partition["partition_index"] for partition in found["partitions"])
        return Description(str(found.get("topic_id")), partitions) if partitions else None

    def create_topic(self, topic: str, config: Mapping[str, str], partitions: int = 1) -> None:
        with (
            _trying(self.cluster, f"create the topic {topic}"),
            suppress(errors.TopicAlreadyExistsError),
        ):
            self._admin.create_topics({topic: {"num_partitions": partitions, "configs": config}})

    def offsets(self, topic: str, partitions: Collection[int], *, end: bool) -> Offsets:
        where = OffsetSpec.LATEST if end else OffsetSpec.EARLIEST
        with _trying(self.cluster, f"list the offsets of {topic}"):
            found = self._admin.list_partition_offsets(
                {TopicPartition(topic, number): where for number in partitions},
                isolation_level=IsolationLevel.READ_COMMITTED,
            )
        return {each.partition: answer.offset for each, answer in found.items()}

    def consumer(self, topic: str, group: str) -> Consumer:
        return _Consumer(self.cluster, topic, group)

    def producer(self, *topics: str) -> Producer:
        return _Producer(self.cluster, topics)

    def close(self) -> None:
        self._admin.close()


class _Consumer(Consumer):
    def __init__(self, cluster: Cluster, topic: str, group: str) -> None:
        self._cluster, self._topic = cluster, topic
        with _trying(cluster, "connect"):
            self._consumer = KafkaConsumer(
                **_config(
                    cluster,
                    group_id=group,
                    enable_auto_commit=False,
                    auto_offset_reset="earliest",
                    isolation_level="read_committed",
                    allow_auto_create_topics=False,
                    max_poll_records=MAX_POLL_RECORDS,
                    metrics_enabled=False,
                )
            )
        self._positions: Offsets = {}

    def assign(self, start: Offsets) -> None:
        self._consumer.assign(self._partitions(start))
        self.pause(())
        for partition, offset in zip(self._partitions(start), start.values(), strict=True):
            self._consumer.seek(partition, offset)
        self._positions = dict(start)

    def poll(self, timeout_s: float) -> list[Records]:
        with _trying(self._cluster, f"read {self._topic}"):
            polled = self._consumer.poll(timeout_s * 1000)
        columns = [attrgetter(name) for name in ("offset", "timestamp", "value")]
        return [
            Records.of(where.partition, *(list(map(column, records)) for column in columns))
            for where, records in polled.items()
        ]

    def positions(self) -> Offsets:
        for each in self._consumer.assignment():
            # A position is unknown for a moment after the broker has refused it.
            with suppress(errors.KafkaTimeoutError):
                if (position := self._consumer.position(each, timeout_ms=0)) is not None:
                    self._positions[each.partition] = position
        return dict(self._positions)

    def pause(self, partitions: Collection[int]) -> None:
        wanted, paused = set(self._partitions(partitions)), self._consumer.paused()
        self._consumer.pause(*wanted - paused)
        self._consumer.resume(*paused - wanted)

    def committed(self, partitions: Collection[int]) -> Offsets:
        with _trying(self._cluster, "give the group's offsets"):
            found = {
                each.partition: self._consumer.committed(each, timeout_ms=self._cluster.timeout_ms)
                for each in self._partitions(partitions)
            }
        return {partition: offset for partition, offset in found.items() if offset is not None}

    def commit(self, offsets: Offsets) -> None:
        stored = zip(
            self._partitions(offsets), map(OffsetAndMetadata, offsets.values()), strict=True
        )
        with _trying(self._cluster, "store the group's offsets"):
            self._consumer.commit(dict(stored), timeout_ms=self._cluster.timeout_ms)

    def close(self) -> None:
        self._consumer.close(autocommit=False, timeout_ms=1000)

    def _partitions(self, numbers: Iterable[int]) -> list[Any]:
        return [TopicPartition(self._topic, number) for number in numbers]


class _AbandoningProducer(KafkaProducer):  # type: ignore[misc]
    """close() flushes first, and stays open if that times out. Given no time, this skips it."""

    def flush(self, timeout: float | None = None) -> None:
        if timeout != 0:
            super().flush(timeout)


class _Producer(Producer):
    def __init__(self, cluster: Cluster, topics: Iterable[str]) -> None:
        self._cluster = cluster
        self._sent: list[Any] = []
        with _trying(cluster, "connect"):
            self._producer = _AbandoningProducer(
                **_config(
                    cluster,
                    enable_idempotence=True,
                    allow_auto_create_topics=False,
                    batch_size=256 * 1024,
                    linger_ms=10,
                    max_block_ms=cluster.timeout_ms,
                    metrics_enabled=False,
                )
            )
            for topic in topics:
                self._producer.partitions_for(topic)

    def send(
        self, topic: str, values: Iterable[bytes], keys: Iterable[bytes] | None = None
    ) -> None:
        with _trying(self._cluster, f"take records for {topic}"):
            self._sent += map(self._producer.send, repeat(topic), values, keys or NO_KEYS)

    def flush(self) -> None:
        with _trying(self._cluster, "take records"):
            self._producer.flush(self._cluster.timeout_s)
        if error := next(filter(None, map(attrgetter("exception"), self._sent)), None):
            raise self._cluster.fault("take records", error, passing=False)
        self._sent.clear()

    def close(self) -> None:
        self._producer.close(timeout=0)
