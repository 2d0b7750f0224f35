"""The topics that oddedge writes, and finding or making a topic."""

import logging
import time
from collections.abc import Callable, Iterator
from contextlib import closing
from dataclasses import dataclass
from typing import Self

from stream.errors import ClusterError, InputError, SettingsError
from stream.kafka.client import MAX_MESSAGE_BYTES, Client, Description
from stream.settings import Settings, flag

_log = logging.getLogger(__name__)
DAY_S = 86_400
_POLL_S = 0.05


@dataclass(frozen=True, slots=True)
class Topic:
    """A topic's name, and how long it keeps records if oddedge is the one to create it."""

    name: str
    retention_s: float | None
    internal: bool = False
    bulky: bool = False

    @property
    def config(self) -> dict[str, str]:
        """What it is created with."""
        config = {"retention.ms": str(round(self.retention_s * 1000) if self.retention_s else -1)}
        if self.internal:  # recovery must not depend on the cluster's defaults
            config |= {
                "cleanup.policy": "delete",
                "retention.bytes": "-1",
                "max.message.bytes": str(MAX_MESSAGE_BYTES),
            }
        if self.bulky:  # trimming frees whole segments only
            config |= {"segment.bytes": str(2**27), "segment.ms": str(4 * 3600 * 1000)}
        return config

    def ensure(self, client: Client, partitions: int = 1) -> Description:
        """Create it if it is missing. One that exists is left as it is."""
        if not client.describe(self.name):
            client.create_topic(self.name, self.config, partitions)
            self._await(client, "create", lambda: self._is_served(client))
            _log.info("Created the topic %s", self.name)
        found = existing(client, self.name, "It was deleted as soon as it was made")
        if len(found.partitions) < partitions:
            raise SettingsError(
                f"the topic {self.name} needs {partitions} partitions, but has "
                f"{len(found.partitions)}. Add to them, or delete it"
            )
        return found

    def delete(self, client: Client) -> None:
        """Delete it, if it exists."""
        client.delete_topic(self.name)
        self._await(client, "delete", lambda: not client.describe(self.name))

    def _is_served(self, client: Client) -> bool:
        try:
            partitions = client.partitions(self.name)
            return bool(partitions and client.offsets(self.name, partitions, "end"))
        except ClusterError:
            return False

    def _await(self, client: Client, action: str, done: Callable[[], bool]) -> None:
        """Brokers hear of a change a moment after the controller has agreed to it."""
        deadline = time.monotonic() + client.cluster.timeout_s
        while not done():
            if time.monotonic() > deadline:
                raise client.cluster.fault(f"{action} the topic {self.name}", None, passing=True)
            time.sleep(_POLL_S)


@dataclass(frozen=True, slots=True)
class OwnTopics:
    """The topics of the service with a given ``--name``: five for users, and three of its own."""

    alerts: Topic
    rejected: Topic
    scores: Topic
    findings: Topic
    feedback: Topic
    owners: Topic
    journal: Topic
    graphs: Topic

    @classmethod
    def of(cls, settings: Settings, max_age_s: float | None = None) -> Self:
        """Name the topics, each differently from the others and from the input."""
        names = {
            role: getattr(settings, f"{role}_topic") or f"{settings.name}.{role}"
            for role in cls.__slots__
        }
        _require_distinct(names, settings.topics)
        return cls(
            Topic(names["alerts"], 30 * DAY_S),
            Topic(names["rejected"], 7 * DAY_S),
            Topic(names["scores"], DAY_S),
            Topic(names["findings"], DAY_S),
            Topic(names["feedback"], None),
            Topic(names["owners"], None, internal=True),
            Topic(names["journal"], None, internal=True),
            Topic(names["graphs"], None, internal=True, bulky=True)
            if settings.shards  # which trim it themselves
            else Topic(names["graphs"], min(7 * DAY_S, max_age_s or 7 * DAY_S), internal=True),
        )

    def __iter__(self) -> Iterator[Topic]:
        return (getattr(self, name) for name in self.__slots__)


def _require_distinct(names: dict[str, str], inputs: tuple[str, ...]) -> None:
    roles: dict[str, str] = {}
    for role, name in names.items():
        if name in inputs:
            raise SettingsError(f"{name} is an output of this service, so it cannot be its input")
        # Kafka refuses a topic that differs from another only in dots and underscores.
        if (other := roles.setdefault(name.replace("_", "."), role)) != role:
            raise SettingsError(
                f"the {other} topic {names[other]} and the {role} topic {name} collide. Change "
                f"{flag(f'{other}_topic')} or {flag(f'{role}_topic')}"
            )


def read_back(
    client: Client, topic: str, partition: int, start: int = 0
) -> Iterator[tuple[int, bytes]]:
    """The offsets and values of a partition's committed records, from an offset to its end."""
    start = max(start, client.offsets(topic, [partition], "first")[partition])
    end = client.offsets(topic, [partition], "end")[partition]
    if start >= end:
        return
    with closing(client.consumer(topic)) as consumer:
        consumer.assign({partition: start})
        moved_at = time.monotonic()
        while start < end:
            for records in consumer.poll(_POLL_S):
                values = (value or b"" for value in records.values)
                yield from zip(records.offsets.tolist(), values, strict=True)
            if (position := consumer.positions()[partition]) > start:
                start, moved_at = position, time.monotonic()
            elif time.monotonic() - moved_at > client.cluster.timeout_s:
                raise client.cluster.fault(f"read {topic}", None, passing=True)


def existing(client: Client, topic: str, advice: str) -> Description:
    """Describe a topic that must exist already."""
    if found := client.describe(topic):
        return found
    raise InputError(f"Kafka at {client.cluster.bootstrap} has no topic {topic!r}. {advice}")
