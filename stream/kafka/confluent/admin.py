"""The client: what it asks of the cluster itself, and what it makes."""

import uuid
from collections.abc import Callable, Collection, Iterator, Mapping
from concurrent.futures import Future
from contextlib import contextmanager, suppress
from functools import partial
from typing import Any, Literal

from confluent_kafka import (
    IsolationLevel,
    KafkaError,
    KafkaException,
    TopicCollection,
    TopicPartition,
)
from confluent_kafka.admin import AdminClient, ConfigResource, OffsetSpec  # type: ignore[attr-defined]
from confluent_kafka.cimpl import NewTopic

from stream.errors import UnreachableError
from stream.kafka.appends import Appends
from stream.kafka.client import (
    FETCH_BYTES,
    Client,
    Consumer,
    Description,
    Mark,
    Membership,
    Offsets,
    Producer,
    Transactions,
)
from stream.kafka.cluster import Cluster
from stream.kafka.confluent.connection import at_offsets, new_client, trying
from stream.kafka.confluent.consumers import ConfluentConsumer, ConfluentMembership
from stream.kafka.confluent.producers import (
    ConfluentProducer,
    ConfluentTransactions,
    try_transactions,
)
from stream.kafka.lanes import Lanes
from stream.kafka.rights import Right


def _failed_with(answer: Future[Any], expected: int) -> bool:
    """Wait for an admin call, and raise any error but the expected one."""
    if (error := answer.exception()) and error.args[0].code() != expected:
        raise error
    return bool(error)


def _spelled(topic_id: Any) -> str:
    """A topic's id as kafka-python spells it, so that a service can change its client."""
    high, low = topic_id.get_most_significant_bits(), topic_id.get_least_significant_bits()
    return str(uuid.UUID(int=(high % 2**64) << 64 | low % 2**64))


class ConfluentClient(Client):
    """The fast client, on librdkafka."""

    def __init__(self, cluster: Cluster) -> None:
        super().__init__(cluster)
        self._admin = admin = new_client(AdminClient, cluster, {})

        def greet() -> None:
            with trying(cluster, "connect"):
                admin.list_topics(timeout=cluster.timeout_s)

        cluster.greet(greet, partial(admin.poll, 0))

    def describe(self, topic: str) -> Description | None:
        timeout_s = self.cluster.timeout_s
        with self._trying(f"describe the topic {topic}", Right("Describe", "topic", topic)):
            cluster = self._admin.list_topics(topic, timeout_s)
            found = cluster.topics[topic]
            if found.error and found.error.code() != KafkaError.UNKNOWN_TOPIC_OR_PART:
                raise KafkaException(found.error)
            if not found.partitions:
                return None
            if cluster.controller_id not in cluster.brokers:  # the embedded broker has no ids
                return Description("", sorted(found.partitions))
        if not (described := self._topic(topic)):
            return None
        return Description(_spelled(described.topic_id), sorted(found.partitions))

    def create_topic(
        self, topic: str, config: Mapping[str, str], partitions: int = 1, *, dry: bool = False
    ) -> None:
        request = NewTopic(topic, partitions, config=dict(config))
        created = self._admin.create_topics(
            [request], validate_only=dry, request_timeout=self.cluster.timeout_s
        )
        with self._trying(f"create the topic {topic}", Right("Create", "topic", topic)):
            _failed_with(created[topic], KafkaError.TOPIC_ALREADY_EXISTS)

    def topic_config(self, topic: str) -> dict[str, str]:
        resource, right = ConfigResource("topic", topic), Right("DescribeConfigs", "topic", topic)
        with self._trying(f"describe the configuration of {topic}", right):
            asked = self._admin.describe_configs([resource], request_timeout=self.cluster.timeout_s)
            return {name: entry.value for name, entry in asked[resource].result().items()}

    def allowed(self, kind: Literal["topic", "group"], name: str) -> set[str] | None:
        found = self._topic(name) if kind == "topic" else self._group(name)
        operations = found.authorized_operations if found else None
        return {each.name for each in operations} if operations else None

    def delete_topic(self, topic: str) -> None:
        deleted = self._admin.delete_topics([topic], request_timeout=self.cluster.timeout_s)
        with self._trying(f"delete the topic {topic}", Right("Delete", "topic", topic)):
            _failed_with(deleted[topic], KafkaError.UNKNOWN_TOPIC_OR_PART)

    def _offsets(self, topic: str, partitions: Collection[int], mark: Mark) -> Offsets:
        if isinstance(mark, int):
            where = OffsetSpec.for_timestamp(mark)
        else:
            where = OffsetSpec.earliest() if mark == "first" else OffsetSpec.latest()
        isolation = IsolationLevel["READ_UNCOMMITTED" if mark == "written" else "READ_COMMITTED"]
        with self._trying(f"list the offsets of {topic}", Right("Describe", "topic", topic)):
            answers = self._admin.list_offsets(
                {TopicPartition(topic, number): where for number in partitions},
                isolation_level=isolation,
                request_timeout=self.cluster.timeout_s,
            )
            return {each.partition: answer.result().offset for each, answer in answers.items()}

    def trim(self, topic: str, before: Offsets) -> None:
        timeout_s = self.cluster.timeout_s
        with self._trying(f"delete old records of {topic}", Right("Delete", "topic", topic)):
            asked = self._admin.delete_records(
                at_offsets(Lanes.of(topic), before), request_timeout=timeout_s
            )
            for answer in asked.values():
                answer.result()

    def members(self, group: str) -> int:
        return len(found.members) if (found := self._group(group)) else 0

    def join(self, group: str, topic: str, release: Callable[[set[int]], None]) -> Membership:
        return ConfluentMembership(self.cluster, group, topic, release, self.progress)

    def consumer(
        self, *topics: str, strict: bool = False, buffer_bytes: int = FETCH_BYTES
    ) -> Consumer:
        return ConfluentConsumer(self.cluster, Lanes(topics), strict, buffer_bytes)

    def transactions(self, identity: str, group: str, *topics: str) -> Transactions:
        if journal := self.cluster.journal:
            return Appends(self, identity, journal, topics)
        return ConfluentTransactions(self.cluster, identity, group, topics)

    def try_transactions(self, identity: str) -> None:
        try_transactions(self.cluster, identity)

    def producer(self, *topics: str) -> Producer:
        return ConfluentProducer(self.cluster, topics)

    def close(self) -> None:
        del self._admin

    def _topic(self, topic: str) -> Any:
        with self._trying(f"describe the topic {topic}", Right("Describe", "topic", topic)):
            (answer,) = self._admin.describe_topics(
                TopicCollection([topic]),
                include_authorized_operations=True,
                request_timeout=self.cluster.timeout_s,
            ).values()
            return (
                None if _failed_with(answer, KafkaError.UNKNOWN_TOPIC_OR_PART) else answer.result()
            )

    def _group(self, group: str) -> Any:
        def ask(timeout_s: float) -> Any:
            with self._trying(f"describe the group {group}", Right("Describe", "group", group)):
                (answer,) = self._admin.describe_consumer_groups(
                    [group], include_authorized_operations=True, request_timeout=timeout_s
                ).values()
                return (
                    None if _failed_with(answer, KafkaError.GROUP_ID_NOT_FOUND) else answer.result()
                )

        # A new cluster makes its coordinator when first asked, and the library does not ask again.
        with suppress(UnreachableError):
            return ask(self.cluster.timeout_s / 5)
        return ask(self.cluster.timeout_s)

    @contextmanager
    def _trying(self, action: str, right: Right) -> Iterator[None]:
        with trying(self.cluster, action, right):
            try:
                yield
            finally:
                self._admin.poll(0)  # its log lines and errors queue until it is polled
