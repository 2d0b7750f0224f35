"""Reading partitions, and belonging to the group."""

from collections.abc import Callable, Collection, Iterable
from contextlib import suppress
from operator import attrgetter
from typing import Any

from kafka import (
    ConsumerRebalanceListener,
    KafkaConsumer,
    TopicPartition,
    errors,
)
from kafka.coordinator.assignors.cooperative_sticky import CooperativeStickyAssignor
from kafka.structs import OffsetAndMetadata

from stream.errors import ClusterError
from stream.kafka.client import (
    HEARTBEAT_MS,
    MAX_POLL_INTERVAL_MS,
    SESSION_MS,
    Consumer,
    Membership,
    Offsets,
    Progress,
    Records,
)
from stream.kafka.cluster import Cluster
from stream.kafka.kafka_python.connection import connect, trying
from stream.kafka.lanes import Lanes
from stream.kafka.rights import Right, on_topics

_LONG_FETCH_MS = 5000  # a member wants no records, and each fetch costs an idle worker


class KafkaPythonConsumer(Consumer):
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
        with trying(self._cluster, f"read {self._lanes}", *on_topics("Read", self._lanes.topics)):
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


class KafkaPythonMembership(Membership, ConsumerRebalanceListener):  # type: ignore[misc]
    def __init__(
        self,
        cluster: Cluster,
        group: str,
        topic: str,
        release: Callable[[set[int]], None],
        progress: Progress,
    ) -> None:
        self._cluster, self._group, self._release = cluster, group, release
        self._progress = progress
        self._rights = Right("Read", "group", group), Right("Read", "topic", topic)
        self._joined = False
        member = self

        class Assignor(CooperativeStickyAssignor):  # type: ignore[misc]
            """The listener hears nothing of an empty assignment, which is what a standby gets."""

            def on_assignment(self, assignment: Any, generation: int) -> None:
                super().on_assignment(assignment, generation)
                member._joined = True

        self._consumer = connect(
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
            with trying(cluster, f"describe the topic {topic}", *self._rights):
                if not self._consumer.partitions_for_topic(topic):
                    raise errors.UnknownTopicOrPartitionError
        except ClusterError:
            self.close()
            raise

    def poll(self, timeout_s: float) -> set[int] | None:
        with trying(self._cluster, f"keep this worker in the group {self._group}", *self._rights):
            if self._joined and (offsets := self._unreported()):
                self._consumer.commit_async(offsets)
            self._consumer.poll(timeout_s * 1000)
        return {each.partition for each in self._consumer.assignment()} if self._joined else None

    def close(self) -> None:
        with suppress(errors.KafkaError):
            if self._joined and (offsets := self._unreported()):
                self._consumer.commit(offsets, timeout_ms=2000)
        with suppress(errors.KafkaError):
            self._consumer.close(autocommit=False, timeout_ms=2000)

    def _unreported(self) -> dict[Any, Any]:
        return {
            TopicPartition(*place): OffsetAndMetadata(at) for place, at in self._progress.drain()
        }

    def on_partitions_assigned(self, assigned: Any) -> None:
        """The next poll reports them."""

    def on_partitions_revoked(self, revoked: Any) -> None:
        self._release({each.partition for each in revoked})

    def on_partitions_lost(self, lost: Any) -> None:
        self._joined = False
        self.on_partitions_revoked(lost)
