"""The probe of each input's mapping."""

from collections.abc import Iterator
from functools import partial

from stream.check.findings import Deployment, Finding, UntriedError, finding
from stream.kafka.rights import DeniedError
from stream.service.sampling import try_mapping


def mappings(deployment: Deployment) -> Iterator[Finding]:
    """Each input's oldest and newest records are events."""

    def probe(topic: str) -> str:
        try:
            if deployment.client.partitions(topic):
                return try_mapping(deployment.settings, deployment.client, topic)
        except DeniedError:
            pass
        raise UntriedError("it needs the topic")

    for topic in deployment.settings.topics:
        yield finding(f"mapping of {topic}", partial(probe, topic))
