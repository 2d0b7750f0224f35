"""The adapter for confluent-kafka."""

import logging
from collections.abc import Collection, Iterable, Iterator, Mapping
from concurrent.futures import Future
from contextlib import contextmanager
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


@contextmanager
def _trying(cluster: Cluster, action: str) -> Iterator[None]:
    try:
        yield
    except KafkaException as exception:
        error = exception.args[0]
        passing = error.retriable() or error.code() in _PASSING
        raise cluster.fault(action, error.str(), passing=passing) from exception


def _failed_with(answer: Future[Any], expected: int) -> bool:
    """Wait for an admin call, and raise any error but the expected one."""
    if (error := answer.exception()) and error.args[0].code() != expected:
        raise error
    return bool(error)


def _checked(partitions: Any) -> Offsets:
    for each in partitions:
        if each.error:
            raise KafkaException(each.error)
    return {each.partition: each.offset for each in partitions if each.offset >= 0}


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


def _consumer(cluster: Cluster, group: str) -> confluent_kafka.Consumer:
    own = {
        "group.id": group,
        "enable.auto.commit": False,
        "auto.offset.reset": "earliest",
        "isolation.level": "read_committed",
        "fetch.queue.backoff.ms": 10,  # the default idles for a second whenever the queue fills
        "session.timeout.ms": max(cluster.timeout_ms, 4000),  # bounds a commit's wait
    }
    return confluent_kafka.Consumer(_config(cluster, own))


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
            return Description(str(asked[topic].result().topic_id), sorted(found.partitions))

    def create_topic(self, topic: str, config: Mapping[str, str], partitions: int = 1) -> None:
        request = NewTopic(topic, partitions, config=dict(config))
        created = self._admin.create_topics([request], request_timeout=self.cluster.timeout_s)
        with _trying(self.cluster, f"create the topic {topic}"):
            _failed_with(created[topic], KafkaError.TOPIC_ALREADY_EXISTS)

    def offsets(self, topic: str, partitions: Collection[int], *, end: bool) -> Offsets:
        where = OffsetSpec.latest() if end else OffsetSpec.earliest()
        with _trying(self.cluster, f"list the offsets of {topic}"):
            answers = self._admin.list_offsets(
                {TopicPartition(topic, number): where for number in partitions},
                isolation_level=IsolationLevel.READ_COMMITTED,
                request_timeout=self.cluster.timeout_s,
            )
            return {each.partition: answer.result().offset for each, answer in answers.items()}

    def consumer(self, topic: str, group: str) -> Consumer:
        return _Consumer(self.cluster, topic, group)

    def producer(self, *topics: str) -> Producer:
        return _Producer(self.cluster)

    def close(self) -> None:
        del self._admin


class _Consumer(Consumer):
    def __init__(self, cluster: Cluster, topic: str, group: str) -> None:
        self._cluster, self._topic = cluster, topic
        self._consumer = _consumer(cluster, group)
        self._positions: Offsets = {}
        self._paused: set[int] = set()

    def assign(self, start: Offsets) -> None:
        self.pause(())
        self._consumer.assign(self._at(start))
        self._positions = dict(start)

    def poll(self, timeout_s: float) -> list[Records]:
        with _trying(self._cluster, f"read {self._topic}"):
            # consume() waits for its full count, so wait for one record and then take the rest.
            messages = self._consumer.consume(1, timeout_s)
            if messages:
                messages += self._consumer.consume(MAX_POLL_RECORDS, 0)
            if errors := list(filter(None, map(Message.error, messages))):
                if lasting := [error for error in errors if error.code() not in _PASSING]:
                    raise KafkaException(lasting[0])
                messages = [message for message in messages if not message.error()]
        owners = np.array(list(map(Message.partition, messages)), np.int64)
        return [
            _records(partition, list(compress(messages, (owners == partition).tolist())))
            for partition in np.unique(owners).tolist()
        ]

    def positions(self) -> Offsets:
        self._positions |= _checked(self._consumer.position(self._partitions(self._positions)))
        return dict(self._positions)

    def pause(self, partitions: Collection[int]) -> None:
        if (wanted := set(partitions)) != self._paused:
            self._consumer.pause(self._partitions(wanted - self._paused))
            self._consumer.resume(self._partitions(self._paused - wanted))
            self._paused = wanted

    def committed(self, partitions: Collection[int]) -> Offsets:
        with _trying(self._cluster, "give the group's offsets"):
            timeout_s = self._cluster.timeout_s
            return _checked(self._consumer.committed(self._partitions(partitions), timeout_s))

    def commit(self, offsets: Offsets) -> None:
        with _trying(self._cluster, "store the group's offsets"):
            _checked(self._consumer.commit(offsets=self._at(offsets), asynchronous=False))

    def close(self) -> None:
        self._consumer.close()

    def _partitions(self, numbers: Iterable[int]) -> list[TopicPartition]:
        return [TopicPartition(self._topic, number) for number in numbers]

    def _at(self, offsets: Offsets) -> list[TopicPartition]:
        return [TopicPartition(self._topic, *each) for each in offsets.items()]


def _records(partition: int, messages: list[Message]) -> Records:
    return Records.of(
        partition,
        list(map(Message.offset, messages)),
        list(map(itemgetter(1), map(Message.timestamp, messages))),
        list(map(Message.value, messages)),
    )


class _Producer(Producer):
    def __init__(self, cluster: Cluster) -> None:
        self._cluster = cluster
        self._failures: list[KafkaError] = []
        own = {
            "enable.idempotence": True,
            "partitioner": "murmur2_random",
            "linger.ms": 10,
            "queue.buffering.max.messages": 0,  # no limit: callers flush as they go
            "delivery.report.only.error": True,
            "on_delivery": lambda error, _: self._failures.append(error),
        }
        self._producer = confluent_kafka.Producer(_config(cluster, own))

    def send(
        self, topic: str, values: Iterable[bytes], keys: Iterable[bytes] | None = None
    ) -> None:
        with _trying(self._cluster, f"take records for {topic}"):
            list(map(self._producer.produce, repeat(topic), values, keys or NO_KEYS))

    def flush(self) -> None:
        with _trying(self._cluster, "take records"):
            waiting = self._producer.flush(self._cluster.timeout_s)
        if self._failures:
            raise self._cluster.fault("take records", self._failures[0].str(), passing=False)
        if waiting:
            raise self._cluster.fault("take records", None, passing=True)

    def close(self) -> None:
        self._producer.purge()
        self._producer.flush(0)
