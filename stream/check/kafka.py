"""Probes of the topics, the group and transactions. None of them writes, joins or fences."""

from collections.abc import Iterator
from functools import partial
from typing import Literal

from stream.check.findings import Deployment, Finding, finding
from stream.checkpoint.binding import slot_count
from stream.errors import ClusterError, InputError
from stream.kafka.client import Client
from stream.kafka.rights import WITHOUT_TRANSACTIONS, DeniedError
from stream.kafka.topics import OwnTopics, Topic
from stream.runtime.needs import has_findings

_BOTH = "Read", "Write"


def inputs(deployment: Deployment) -> Iterator[Finding]:
    """Each input exists, and may be read."""

    def probe(topic: str) -> str:
        client = deployment.client
        if not (partitions := _partitions(client, topic, "Read")):
            raise InputError("there is no such topic. Check --input, or create it")
        rights = _require(client, "topic", topic, "Read")
        first, end = (client.offsets(topic, partitions, mark) for mark in ("first", "end"))
        held = sum(end.values()) - sum(first.values())
        return f"{rights}; {_counted(len(partitions))} and up to {held:,} records"

    for topic in deployment.settings.topics:
        yield finding(f"input {topic}", partial(probe, topic))


def own_topics(deployment: Deployment) -> Iterator[Finding]:
    """Each topic that a worker uses is fit for it, or may be created."""
    settings = deployment.settings
    own, slots = OwnTopics.of(settings), slot_count(settings)
    used = [
        (own.alerts, 1, _BOTH),
        (own.rejected, 1, ("Write",)),
        *[(own.scores, 1, ("Write",))] * settings.scores,
        *[(own.findings, 1, ("Write",))] * has_findings(settings),
        (own.feedback, 1, _BOTH),
        (own.owners, slots, _BOTH),
        (own.journal, slots, _BOTH),
        *[(own.graphs, slots - 1, _BOTH)] * (slots > 1),
    ]
    for topic, partitions, operations in used:
        probe = partial(_own_topic, deployment, topic, partitions, operations)
        yield finding(f"topic {topic.name}", probe)


def group(deployment: Deployment) -> Iterator[Finding]:
    """A worker may join the group."""
    name = deployment.settings.group_id

    def probe() -> str:
        rights = _require(deployment.client, "group", name, "Read")
        return f"{rights}; workers now: {deployment.client.members(name)}"

    yield finding(f"group {name}", probe)


def transactions(deployment: Deployment) -> Iterator[Finding]:
    """An id beside the workers' own may have transactions. Trying theirs would fence them."""
    settings = deployment.settings

    def probe() -> str:
        if settings.delivery == "at-least-once":
            return "none are needed, for at-least-once"
        try:
            deployment.client.try_transactions(settings.transaction_id("check"))
        except DeniedError:
            raise DeniedError(
                f"allow Write on the transactional ids with the prefix "
                f"{settings.transaction_id('')!r}. {WITHOUT_TRANSACTIONS}"
            ) from None
        except ClusterError as error:
            raise ClusterError(f"{error}. {WITHOUT_TRANSACTIONS}") from None
        return "Write allowed"

    yield finding(f"transactional ids {settings.transaction_id('*')}", probe)


def _own_topic(
    deployment: Deployment, topic: Topic, needs: int, operations: tuple[str, ...]
) -> str:
    client, name = deployment.client, topic.name
    if not (partitions := _partitions(client, name, *operations)):
        try:
            client.create_topic(name, topic.config, needs, dry=True)
        except DeniedError:
            config = " ".join(map("=".join, topic.config.items()))
            raise DeniedError(
                f"it does not exist. Allow Create on it, or create it with {_counted(needs)} and "
                f"{config}"
            ) from None
        return f"a worker will create it. Only then can {' and '.join(operations)} be checked"
    found = [_require(client, "topic", name, *operations)]
    if len(partitions) < needs:
        raise ClusterError(f"it needs {_counted(needs)}, but has {len(partitions)}. Add to them")
    if topic.retention_s is None:
        found.append(_require_lasting(client, name))
    if topic.bulky or topic == OwnTopics.of(deployment.settings).journal:
        try:
            _require(client, "topic", name, "Delete")
        except DeniedError:
            found.append("without Delete, it cannot be trimmed and will grow")
    return "; ".join(found)


def _require_lasting(client: Client, topic: str) -> str:
    """A topic that someone else made is likely to have the cluster's default of a week."""
    try:
        config = client.topic_config(topic)
    except DeniedError:
        return "it must keep records for ever, which takes DescribeConfigs to check"
    lasting = {"retention.ms": "-1", "retention.bytes": "-1", "cleanup.policy": "delete"}
    if wrong := [f"{key}={value}" for key, value in lasting.items() if config.get(key) != value]:
        raise ClusterError(f"it must keep records for ever. Set {' '.join(wrong)}")
    return "keeps records for ever"


def _partitions(client: Client, topic: str, *operations: str) -> list[int]:
    try:
        return client.partitions(topic)
    except DeniedError:
        raise _lacks("topic", topic, *operations) from None


def _require(client: Client, kind: Literal["topic", "group"], name: str, *operations: str) -> str:
    try:
        allowed = client.allowed(kind, name)
    except DeniedError:
        allowed = set()
    if allowed is None:
        return f"Kafka does not say whether it allows {' and '.join(operations)}"
    if missing := [each for each in operations if not {each.upper(), "ALL"} & allowed]:
        raise _lacks(kind, name, *missing)
    return f"{' and '.join(operations)} allowed"


def _lacks(kind: str, name: str, *operations: str) -> DeniedError:
    return DeniedError(f"allow {' and '.join(operations)} on the {kind} {name}")


def _counted(partitions: int) -> str:
    return f"{partitions} partition{'s' * (partitions != 1)}"
