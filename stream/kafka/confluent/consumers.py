"""Reading partitions, and belonging to the group."""

from collections.abc import Callable, Collection, Iterable
from contextlib import suppress
from functools import partial
from itertools import compress
from operator import itemgetter
from typing import Any

import numpy as np
from confluent_kafka import (
    KafkaError,
    KafkaException,
    Message,
    TopicPartition,
)

from stream.kafka.client import (
    HEARTBEAT_MS,
    MAX_POLL_INTERVAL_MS,
    MAX_POLL_RECORDS,
    SESSION_MS,
    Consumer,
    Membership,
    Offsets,
    Progress,
    Records,
)
from stream.kafka.cluster import Cluster
from stream.kafka.confluent.connection import PASSING, at_offsets, new_consumer, trying
from stream.kafka.lanes import Lanes
from stream.kafka.rights import Right, on_topics

# A consumer that joins no group still looks for the group's coordinator, and reads well without.
_HARMLESS = {*PASSING, KafkaError.GROUP_AUTHORIZATION_FAILED}


def _checked(lanes: Lanes, partitions: Any) -> Offsets:
    for each in partitions:
        if each.error:
            raise KafkaException(each.error)
    return {
        lanes.lane(each.topic, each.partition): each.offset
        for each in partitions
        if each.offset >= 0
    }


class ConfluentConsumer(Consumer):
    def __init__(self, cluster: Cluster, lanes: Lanes, strict: bool, buffer_bytes: int) -> None:
        self._cluster, self._lanes = cluster, lanes
        own = {
            "auto.offset.reset": "error" if strict else "earliest",
            "isolation.level": "read_committed",
            "fetch.queue.backoff.ms": 10,  # the default idles for a second whenever the queue fills
            "fetch.wait.max.ms": 250,  # a resumed partition waits for the fetch in flight
            "fetch.max.bytes": max(buffer_bytes // 2, 10**6),
            "queued.max.messages.kbytes": buffer_bytes // 2000 + 1,
        }
        self._connect = partial(new_consumer, cluster, cluster.group, own)
        self._consumer = self._connect()
        self._positions: Offsets = {}
        self._paused: set[int] = set()

    def assign(self, start: Offsets) -> None:
        if self._positions:  # librdkafka would go on reporting the old positions for a while
            self._consumer.close()
            self._consumer, self._paused = self._connect(), set()
        self._consumer.assign(at_offsets(self._lanes, start))
        self._positions = dict(start)

    def poll(self, timeout_s: float) -> list[Records]:
        with trying(self._cluster, f"read {self._lanes}", *on_topics("Read", self._lanes.topics)):
            # consume() waits for its full count, so wait for one record and then take the rest.
            messages = self._consumer.consume(1, timeout_s)
            if messages:
                messages += self._consumer.consume(MAX_POLL_RECORDS, 0)
            if errors := list(filter(None, map(Message.error, messages))):
                if lasting := [error for error in errors if error.code() not in _HARMLESS]:
                    raise KafkaException(lasting[0])
                messages = [message for message in messages if not message.error()]
        if len(self._positions) == 1:
            return [_records(min(self._positions), messages)] if messages else []
        owners = np.array(list(map(Message.partition, messages)), np.int64)
        if len(topics := self._lanes.topics) > 1:
            indices = list(map(topics.index, map(Message.topic, messages)))
            owners = owners * len(topics) + np.array(indices, np.int64)
        return [
            _records(partition, list(compress(messages, (owners == partition).tolist())))
            for partition in np.unique(owners).tolist()
        ]

    def positions(self) -> Offsets:
        found = self._consumer.position(self._partitions(self._positions))
        self._positions |= _checked(self._lanes, found)
        return dict(self._positions)

    def pause(self, partitions: Collection[int]) -> None:
        if (wanted := set(partitions)) != self._paused:
            self._consumer.pause(self._partitions(wanted - self._paused))
            self._consumer.resume(self._partitions(self._paused - wanted))
            self._paused = wanted

    def close(self) -> None:
        self._consumer.close()

    def _partitions(self, numbers: Iterable[int]) -> list[TopicPartition]:
        return [TopicPartition(*self._lanes.place(number)) for number in numbers]


def _records(partition: int, messages: list[Message]) -> Records:
    first, last = messages[0].offset() or 0, messages[-1].offset() or 0
    has_gaps = last - first >= len(messages)
    return Records.of(
        partition,
        list(map(Message.offset, messages)) if has_gaps else np.arange(first, last + 1),
        list(map(itemgetter(1), map(Message.timestamp, messages))),
        list(map(Message.value, messages)),
    )


class ConfluentMembership(Membership):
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
        self._held: set[int] | None = None
        own = {
            "partition.assignment.strategy": "cooperative-sticky",
            "session.timeout.ms": SESSION_MS,
            "heartbeat.interval.ms": HEARTBEAT_MS,
            "max.poll.interval.ms": MAX_POLL_INTERVAL_MS,
        }
        self._consumer = new_consumer(cluster, group, own)
        self._consumer.subscribe(
            [topic], on_assign=self._gain, on_revoke=self._give_up, on_lost=self._lose
        )

    def poll(self, timeout_s: float) -> set[int] | None:
        with trying(self._cluster, f"keep this worker in the group {self._group}", *self._rights):
            self._report()
            message = self._consumer.poll(timeout_s)
            if message is not None and (error := message.error()):
                raise KafkaException(error)
        return self._held

    def close(self) -> None:
        with suppress(KafkaException):
            self._report()
        self._consumer.close()

    def _report(self) -> None:
        if self._progress and self._held is not None:
            offsets = [TopicPartition(*place, at) for place, at in self._progress.drain()]
            self._consumer.commit(offsets=offsets, asynchronous=True)

    def _gain(self, _: object, partitions: list[TopicPartition]) -> None:
        self._held = (self._held or set()) | {each.partition for each in partitions}

    def _give_up(self, _: object, partitions: list[TopicPartition]) -> None:
        self._release(revoked := {each.partition for each in partitions})
        self._held = (self._held or set()) - revoked

    def _lose(self, consumer: object, partitions: list[TopicPartition]) -> None:
        self._give_up(consumer, partitions)
        self._held = None
