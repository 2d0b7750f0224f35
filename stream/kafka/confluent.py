"""The adapter for confluent-kafka."""

import logging
import uuid
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import Future
from contextlib import closing, contextmanager, suppress
from functools import partial
from itertools import compress, repeat
from operator import itemgetter
from typing import Any

import confluent_kafka
import numpy as np
from confluent_kafka import (
    IsolationLevel,
    KafkaError,
    KafkaException,
    Message,
    TopicCollection,
    TopicPartition,
)
from confluent_kafka.admin import AdminClient, OffsetSpec  # type: ignore[attr-defined]
from confluent_kafka.cimpl import NewTopic

from stream.errors import FencedError, OutOfRangeError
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

_PASSING = {
    KafkaError._TIMED_OUT,
    KafkaError._TIMED_OUT_QUEUE,
    KafkaError._TRANSPORT,
    KafkaError._ALL_BROKERS_DOWN,
    KafkaError._WAIT_COORD,
    KafkaError.REQUEST_TIMED_OUT,
    KafkaError.LEADER_NOT_AVAILABLE,
    KafkaError.NOT_LEADER_FOR_PARTITION,
    KafkaError.UNKNOWN_LEADER_EPOCH,
    KafkaError.FENCED_LEADER_EPOCH,
    KafkaError.OFFSET_NOT_AVAILABLE,
    KafkaError.NOT_COORDINATOR,
    KafkaError.COORDINATOR_NOT_AVAILABLE,
    KafkaError.COORDINATOR_LOAD_IN_PROGRESS,
}
_FENCED = {KafkaError._FENCED, KafkaError.PRODUCER_FENCED, KafkaError.INVALID_PRODUCER_EPOCH}


@contextmanager
def _trying(cluster: Cluster, action: str) -> Iterator[None]:
    try:
        yield
    except KafkaException as exception:
        error = exception.args[0]
        if error.code() in _FENCED:
            raise FencedError from exception
        if error.code() == KafkaError._AUTO_OFFSET_RESET:
            raise OutOfRangeError from exception
        passing = error.retriable() or error.code() in _PASSING
        raise cluster.fault(action, error.str(), passing=passing) from exception


def _failed_with(answer: Future[Any], expected: int) -> bool:
    """Wait for an admin call, and raise any error but the expected one."""
    if (error := answer.exception()) and error.args[0].code() != expected:
        raise error
    return bool(error)


def _checked(lanes: Lanes, partitions: Any) -> Offsets:
    for each in partitions:
        if each.error:
            raise KafkaException(each.error)
    return {
        lanes.lane(each.topic, each.partition): each.offset
        for each in partitions
        if each.offset >= 0
    }


def _config(cluster: Cluster, own: Mapping[str, Any]) -> dict[str, Any]:
    return {
        "bootstrap.servers": cluster.bootstrap,
        "client.id": "oddedge",
        "allow.auto.create.topics": False,
        "reconnect.backoff.max.ms": 2000,
        "logger": logging.getLogger("librdkafka"),
        **own,
        **cluster.properties,
    }


def _consumer(cluster: Cluster, group: str, own: Mapping[str, Any]) -> confluent_kafka.Consumer:
    """librdkafka wants a group's name even of a consumer that never joins it."""
    return confluent_kafka.Consumer(
        _config(cluster, {"group.id": group, "enable.auto.commit": False, **own})
    )


def _at(lanes: Lanes, offsets: Offsets) -> list[TopicPartition]:
    return [TopicPartition(*lanes.place(lane), at) for lane, at in offsets.items()]


def _spelled(topic_id: Any) -> str:
    """A topic's id as kafka-python spells it, so that a service can change its client."""
    high, low = topic_id.get_most_significant_bits(), topic_id.get_least_significant_bits()
    return str(uuid.UUID(int=(high % 2**64) << 64 | low % 2**64))


class ConfluentClient(Client):
    """The fast client, on librdkafka."""

    def __init__(self, cluster: Cluster) -> None:
        super().__init__(cluster)
        self._admin = AdminClient(_config(cluster, {}))

    def describe(self, topic: str) -> Description | None:
        self._admin.poll(0)  # its log lines queue until it is polled
        timeout_s = self.cluster.timeout_s
        with _trying(self.cluster, f"describe the topic {topic}"):
            cluster = self._admin.list_topics(topic, timeout_s)
            found = cluster.topics[topic]
            if found.error and found.error.code() != KafkaError.UNKNOWN_TOPIC_OR_PART:
                raise KafkaException(found.error)
            if not found.partitions:
                return None
            if cluster.controller_id not in cluster.brokers:  # the embedded broker has no ids
                return Description("", sorted(found.partitions))
            asked = self._admin.describe_topics(TopicCollection([topic]), request_timeout=timeout_s)
            if _failed_with(asked[topic], KafkaError.UNKNOWN_TOPIC_OR_PART):
                return None
            return Description(_spelled(asked[topic].result().topic_id), sorted(found.partitions))

    def create_topic(self, topic: str, config: Mapping[str, str], partitions: int = 1) -> None:
        request = NewTopic(topic, partitions, config=dict(config))
        created = self._admin.create_topics([request], request_timeout=self.cluster.timeout_s)
        with _trying(self.cluster, f"create the topic {topic}"):
            _failed_with(created[topic], KafkaError.TOPIC_ALREADY_EXISTS)

    def delete_topic(self, topic: str) -> None:
        deleted = self._admin.delete_topics([topic], request_timeout=self.cluster.timeout_s)
        with _trying(self.cluster, f"delete the topic {topic}"):
            _failed_with(deleted[topic], KafkaError.UNKNOWN_TOPIC_OR_PART)

    def offsets(self, topic: str, partitions: Collection[int], mark: Mark) -> Offsets:
        if isinstance(mark, int):
            where = OffsetSpec.for_timestamp(mark)
        else:
            where = OffsetSpec.earliest() if mark == "first" else OffsetSpec.latest()
        isolation = IsolationLevel["READ_UNCOMMITTED" if mark == "written" else "READ_COMMITTED"]
        with _trying(self.cluster, f"list the offsets of {topic}"):
            answers = self._admin.list_offsets(
                {TopicPartition(topic, number): where for number in partitions},
                isolation_level=isolation,
                request_timeout=self.cluster.timeout_s,
            )
            return {each.partition: answer.result().offset for each, answer in answers.items()}

    def trim(self, topic: str, before: Offsets) -> None:
        timeout_s = self.cluster.timeout_s
        with _trying(self.cluster, f"delete old records of {topic}"):
            asked = self._admin.delete_records(
                _at(Lanes.of(topic), before), request_timeout=timeout_s
            )
            for answer in asked.values():
                answer.result()

    def members(self, group: str) -> int:
        timeout_s = self.cluster.timeout_s
        with _trying(self.cluster, f"describe the group {group}"):
            asked = self._admin.describe_consumer_groups([group], request_timeout=timeout_s)
            unknown = _failed_with(asked[group], KafkaError.GROUP_ID_NOT_FOUND)
            return 0 if unknown else len(asked[group].result().members)

    def join(self, group: str, topic: str, release: Callable[[set[int]], None]) -> Membership:
        return _Membership(self.cluster, group, topic, release)

    def consumer(
        self, *topics: str, strict: bool = False, buffer_bytes: int = FETCH_BYTES
    ) -> Consumer:
        return _Consumer(self.cluster, Lanes(topics), strict, buffer_bytes)

    def transactions(self, identity: str, group: str, *topics: str) -> Transactions:
        return _Transactions(self.cluster, identity, group)

    def producer(self, *topics: str) -> Producer:
        return _Producer(self.cluster)

    def close(self) -> None:
        del self._admin


class _Consumer(Consumer):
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
        self._connect = partial(_consumer, cluster, "oddedge", own)
        self._consumer = self._connect()
        self._positions: Offsets = {}
        self._paused: set[int] = set()

    def assign(self, start: Offsets) -> None:
        if self._positions:  # librdkafka would go on reporting the old positions for a while
            self._consumer.close()
            self._consumer, self._paused = self._connect(), set()
        self._consumer.assign(_at(self._lanes, start))
        self._positions = dict(start)

    def poll(self, timeout_s: float) -> list[Records]:
        with _trying(self._cluster, f"read {self._lanes}"):
            # consume() waits for its full count, so wait for one record and then take the rest.
            messages = self._consumer.consume(1, timeout_s)
            if messages:
                messages += self._consumer.consume(MAX_POLL_RECORDS, 0)
            if errors := list(filter(None, map(Message.error, messages))):
                if lasting := [error for error in errors if error.code() not in _PASSING]:
                    raise KafkaException(lasting[0])
                messages = [message for message in messages if not message.error()]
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
    return Records.of(
        partition,
        list(map(Message.offset, messages)),
        list(map(itemgetter(1), map(Message.timestamp, messages))),
        list(map(Message.value, messages)),
    )


class _Membership(Membership):
    def __init__(
        self, cluster: Cluster, group: str, topic: str, release: Callable[[set[int]], None]
    ) -> None:
        self._cluster, self._group, self._release = cluster, group, release
        self._held: set[int] | None = None
        own = {
            "partition.assignment.strategy": "cooperative-sticky",
            "session.timeout.ms": SESSION_MS,
            "heartbeat.interval.ms": HEARTBEAT_MS,
            "max.poll.interval.ms": MAX_POLL_INTERVAL_MS,
        }
        self._consumer = _consumer(cluster, group, own)
        self._consumer.subscribe(
            [topic], on_assign=self._gain, on_revoke=self._give_up, on_lost=self._lose
        )

    def poll(self, timeout_s: float) -> set[int] | None:
        with _trying(self._cluster, f"keep this worker in the group {self._group}"):
            message = self._consumer.poll(timeout_s)
            if message is not None and (error := message.error()):
                raise KafkaException(error)
        return self._held

    def close(self) -> None:
        self._consumer.close()

    def _gain(self, _: object, partitions: list[TopicPartition]) -> None:
        self._held = (self._held or set()) | {each.partition for each in partitions}

    def _give_up(self, _: object, partitions: list[TopicPartition]) -> None:
        self._release(revoked := {each.partition for each in partitions})
        self._held = (self._held or set()) - revoked

    def _lose(self, consumer: object, partitions: list[TopicPartition]) -> None:
        self._give_up(consumer, partitions)
        self._held = None


def _producer(cluster: Cluster, own: Mapping[str, Any]) -> confluent_kafka.Producer:
    shared = {
        "enable.idempotence": True,
        "partitioner": "murmur2_random",
        "linger.ms": 10,
        "message.max.bytes": MAX_MESSAGE_BYTES,
        "queue.buffering.max.messages": 0,  # no limit: callers flush as they go
    }
    return confluent_kafka.Producer(_config(cluster, {**shared, **own}))


class _Producer(Producer):
    def __init__(self, cluster: Cluster, own: Mapping[str, Any] | None = None) -> None:
        self._cluster = cluster
        self._failures: list[KafkaError] = []
        failures = self._failures
        reports = {
            "delivery.report.only.error": True,
            "on_delivery": lambda error, _: failures.append(error),
        }
        self._producer = _producer(cluster, own or reports)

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
        with _trying(self._cluster, f"take records for {topic}"):
            list(map(produce, repeat(topic), values, keys or NO_KEYS))

    def flush(self) -> None:
        with _trying(self._cluster, "take records"):
            waiting = self._producer.flush(self._cluster.timeout_s)
        if self._failures:
            raise self._cluster.fault("take records", self._failures[0].str(), passing=False)
        if waiting:
            raise self._cluster.fault("take records", None, passing=True)

    def close(self) -> None:
        # A fenced producer raises its fatal error from every call.
        with suppress(KafkaException):
            self._producer.purge()
            self._producer.flush(0)


class _Transactions(_Producer, Transactions):
    def __init__(self, cluster: Cluster, identity: str, group: str) -> None:
        own = {
            "transactional.id": identity,
            "transaction.timeout.ms": TRANSACTION_MS,
            "retry.backoff.ms": 20,  # a transaction that follows another at once is told to retry
        }
        super().__init__(cluster, own)
        # Offsets go under the group's name with no generation: the identity does the fencing.
        with closing(_consumer(cluster, group, {})) as stranger:
            self._group = stranger.consumer_group_metadata()
        with _trying(cluster, "begin transactions"):
            self._producer.init_transactions(cluster.timeout_s)
            self._producer.begin_transaction()

    def commit(self, note: Note, topics: str | Sequence[str], read: Offsets) -> int:
        written: list[Any] = []
        timeout_s = self._cluster.timeout_s
        with _trying(self._cluster, "commit a transaction"):
            self._producer.produce(
                note.topic,
                note.value,
                partition=note.partition,
                on_delivery=lambda _, message: written.append(message.offset()),
            )
            add = partial(
                self._producer.send_offsets_to_transaction, _at(Lanes.of(topics), read), self._group
            )
            self._cluster.bounded("commit a transaction", add)
            self._producer.commit_transaction(timeout_s)
            self._producer.begin_transaction()
        return int(written[0])
