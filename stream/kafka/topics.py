"""The topics that oddedge writes, and finding or making a topic."""

import logging
import time
from dataclasses import dataclass
from typing import Self

from stream.errors import InputError
from stream.kafka.client import Client, Description

_log = logging.getLogger(__name__)
_DAY_MS = 86_400_000


@dataclass(frozen=True, slots=True)
class Topic:
    """A topic's name, and how long it keeps records if oddedge is the one to create it."""

    name: str
    retention_days: int

    def ensure(self, client: Client) -> None:
        """Create it with one partition if it is missing. One that exists is left as it is."""
        if client.partitions(self.name):
            return
        client.create_topic(self.name, {"retention.ms": str(self.retention_days * _DAY_MS)})
        # Brokers hear of a new topic a moment after the controller has agreed to it.
        deadline = time.monotonic() + client.cluster.timeout_s
        while not client.partitions(self.name):
            if time.monotonic() > deadline:
                raise client.cluster.fault(f"create the topic {self.name}", None, passing=True)
            time.sleep(0.05)
        _log.info("Created the topic %s, with %d-day retention", self.name, self.retention_days)


@dataclass(frozen=True, slots=True)
class OwnTopics:
    """The output topics of the service with a given ``--name``."""

    alerts: Topic
    rejected: Topic
    scores: Topic

    @classmethod
    def of(cls, name: str) -> Self:
        """Name the topics."""
        return cls(
            Topic(f"{name}.alerts", 30), Topic(f"{name}.rejected", 7), Topic(f"{name}.scores", 1)
        )


def existing(client: Client, topic: str, advice: str) -> Description:
    """Describe a topic that must exist already."""
    if found := client.describe(topic):
        return found
    raise InputError(f"Kafka at {client.cluster.bootstrap} has no topic {topic!r}. {advice}")
