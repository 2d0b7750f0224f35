"""The client: what it asks of the cluster itself, and what it makes."""

import time
from collections.abc import Callable, Collection, Mapping
from contextlib import closing, suppress
from dataclasses import replace
from functools import partial
from typing import Any, Literal

from kafka import (
    IsolationLevel,
    KafkaAdminClient,
    KafkaConsumer,
    OffsetSpec,
    TopicPartition,
    errors,
)
from kafka.admin import ConfigResource

from stream.kafka.appends import Appends
from stream.kafka.client import (
    FETCH_BYTES,
    MAX_POLL_RECORDS,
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
from stream.kafka.kafka_python.connection import connect, trying
from stream.kafka.kafka_python.consumers import KafkaPythonConsumer, KafkaPythonMembership
from stream.kafka.kafka_python.producers import (
    KafkaPythonProducer,
    KafkaPythonTransactions,
    try_transactions,
)
from stream.kafka.lanes import Lanes
from stream.kafka.rights import Right

_PARTITION_FETCH_BYTES = 2**20
_RETRY_S, _MOST_IN_FLIGHT = 0.1, 10_000
_DESCRIBES_ANY_GROUP = 3, 9  # later requests say nothing of a group that does not exist yet


def _admin(cluster: Cluster, **own: Any) -> Any:
    # Every slot's thread shares it, and a request over this limit fails at once instead of waiting.
    roomy = {**cluster.properties, "max_in_flight_requests_per_connection": _MOST_IN_FLIGHT}
    cluster = replace(cluster, properties=roomy)
    return connect(KafkaAdminClient, cluster, request_timeout_ms=cluster.timeout_ms, **own)


class KafkaPythonClient(Client):
    """The default client, in pure Python."""

    def __init__(self, cluster: Cluster) -> None:
        super().__init__(cluster)
        self._admin = cluster.greet(partial(_admin, cluster))

    def describe(self, topic: str) -> Description | None:
        found = self._topic(topic)
        partitions = sorted(partition["partition_index"] for partition in found["partitions"])
        return Description(str(found.get("topic_id") or ""), partitions) if partitions else None

    def create_topic(
        self, topic: str, config: Mapping[str, str], partitions: int = 1, *, dry: bool = False
    ) -> None:
        with (
            trying(self.cluster, f"create the topic {topic}", Right("Create", "topic", topic)),
            suppress(errors.TopicAlreadyExistsError),
        ):
            self._admin.create_topics(
                {topic: {"num_partitions": partitions, "configs": config}}, validate_only=dry
            )

    def topic_config(self, topic: str) -> dict[str, str]:
        action = f"describe the configuration of {topic}"
        right = Right("DescribeConfigs", "topic", topic)
        with trying(self.cluster, action, right):
            asked = self._admin.describe_configs(
                [ConfigResource("TOPIC", topic)], config_filter="all"
            )
            if not (found := asked["topic"][topic]):  # the library drops the answer's error
                raise errors.TopicAuthorizationFailedError
        return {name: entry["value"] for name, entry in found.items()}

    def allowed(self, kind: Literal["topic", "group"], name: str) -> set[str] | None:
        if kind == "topic":
            found = self._topic(name)
        else:
            with closing(_admin(self.cluster, api_version=_DESCRIBES_ANY_GROUP)) as admin:
                found = self._group(admin, name)
        return set(found.get("authorized_operations") or ()) or None

    def delete_topic(self, topic: str) -> None:
        with (
            trying(self.cluster, f"delete the topic {topic}", Right("Delete", "topic", topic)),
            suppress(errors.UnknownTopicOrPartitionError),
        ):
            self._admin.delete_topics([topic])

    def _offsets(self, topic: str, partitions: Collection[int], mark: Mark) -> Offsets:
        ends = OffsetSpec.EARLIEST if mark == "first" else OffsetSpec.LATEST
        where = mark if isinstance(mark, int) else ends
        isolation = IsolationLevel["READ_UNCOMMITTED" if mark == "written" else "READ_COMMITTED"]
        with trying(
            self.cluster, f"list the offsets of {topic}", Right("Describe", "topic", topic)
        ):
            found = self._admin.list_partition_offsets(
                {TopicPartition(topic, number): where for number in partitions},
                isolation_level=isolation,
            )
        return {each.partition: answer.offset for each, answer in found.items()}

    def trim(self, topic: str, before: Offsets) -> None:
        with trying(
            self.cluster, f"delete old records of {topic}", Right("Delete", "topic", topic)
        ):
            self._admin.delete_records(
                {TopicPartition(topic, number): offset for number, offset in before.items()}
            )

    def members(self, group: str) -> int:
        return len(self._group(self._admin, group)["members"])

    def join(self, group: str, topic: str, release: Callable[[set[int]], None]) -> Membership:
        return KafkaPythonMembership(self.cluster, group, topic, release, self.progress)

    def consumer(
        self, *topics: str, strict: bool = False, buffer_bytes: int = FETCH_BYTES
    ) -> Consumer:
        # It keeps one fetch for each partition, even a paused one.
        lanes = Lanes(topics)
        share = buffer_bytes // max(len(lanes.existing(self)), 1)
        consumer = connect(
            KafkaConsumer,
            self.cluster,
            auto_offset_reset="none" if strict else "earliest",
            isolation_level="read_committed",
            max_poll_records=MAX_POLL_RECORDS,
            fetch_max_bytes=buffer_bytes,
            max_partition_fetch_bytes=min(share, _PARTITION_FETCH_BYTES),
        )
        return KafkaPythonConsumer(self.cluster, lanes, consumer)

    def transactions(self, identity: str, group: str, *topics: str) -> Transactions:
        if journal := self.cluster.journal:
            return Appends(self, identity, journal, topics)
        return KafkaPythonTransactions(self.cluster, identity, group, topics)

    def try_transactions(self, identity: str) -> None:
        try_transactions(self.cluster, identity)

    def producer(self, *topics: str) -> Producer:
        return KafkaPythonProducer(self.cluster, topics)

    def close(self) -> None:
        self._admin.close()

    def _topic(self, topic: str) -> Any:
        with trying(self.cluster, f"describe the topic {topic}", Right("Describe", "topic", topic)):
            (found,) = self._admin.describe_topics([topic])
            fault = errors.for_code(found["error_code"])
            if fault not in (errors.NoError, errors.UnknownTopicOrPartitionError):
                raise fault()
        return found

    def _group(self, admin: Any, group: str) -> Any:
        def ask() -> Any:
            found = admin.describe_groups([group])[group]
            if not found["error"] or errors.GroupIdNotFoundError.__name__ in found["error"]:
                return found
            if "Coordinator" in found["error"]:  # it is loading, or has moved
                raise errors.CoordinatorNotAvailableError
            raise errors.KafkaError(found["error"])

        # A new cluster makes its coordinator when first asked, and the library does not ask again.
        deadline = time.monotonic() + self.cluster.timeout_s
        with trying(self.cluster, f"describe the group {group}", Right("Describe", "group", group)):
            while time.monotonic() < deadline:
                with suppress(errors.CoordinatorNotAvailableError):
                    return ask()
                time.sleep(_RETRY_S)
            return ask()
