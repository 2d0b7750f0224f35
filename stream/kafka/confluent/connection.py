"""Making the library's clients, and reading their errors."""

import logging
import ssl
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any, TypeVar

import confluent_kafka
from confluent_kafka import (
    KafkaError,
    KafkaException,
    TopicPartition,
)

from stream.errors import FencedError, OutOfRangeError
from stream.kafka.client import (
    Offsets,
)
from stream.kafka.cluster import Cluster
from stream.kafka.lanes import Lanes
from stream.kafka.rights import Kind, Right

_Client = TypeVar("_Client")

PASSING = {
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
_DENIED: dict[int, Kind] = {
    KafkaError.TOPIC_AUTHORIZATION_FAILED: "topic",
    KafkaError.GROUP_AUTHORIZATION_FAILED: "group",
    KafkaError.TRANSACTIONAL_ID_AUTHORIZATION_FAILED: "transactional id",
    KafkaError.CLUSTER_AUTHORIZATION_FAILED: "cluster",
}


@contextmanager
def trying(cluster: Cluster, action: str, *needed: Right) -> Iterator[None]:
    """Turn the library's errors into ours, for a call that needs some rights."""
    try:
        yield
    except KafkaException as exception:
        error = exception.args[0]
        if error.code() in _FENCED:
            raise FencedError from exception
        if error.code() == KafkaError._AUTO_OFFSET_RESET:
            raise OutOfRangeError from exception
        if kind := _DENIED.get(error.code()):
            raise cluster.denial(action, needed, kind, error.str()) from exception
        passing = error.retriable() or error.code() in PASSING
        raise cluster.fault(action, error.str(), passing=passing) from exception


def new_client(kind: Callable[[Any], _Client], cluster: Cluster, own: Mapping[str, Any]) -> _Client:
    """Any of the library's clients, with the security and the properties that they all share."""
    config = {
        "bootstrap.servers": cluster.bootstrap,
        "client.id": "oddedge",
        "allow.auto.create.topics": False,
        "reconnect.backoff.max.ms": 2000,
        "logger": logging.getLogger("librdkafka"),
        "error_cb": lambda error: cluster.symptoms.hear(error.str()),
        **own,
        **{name: value for name, value in _security(cluster).items() if value is not None},
        **cluster.properties,
    }
    try:
        return kind(config)
    except KafkaException as error:
        raise cluster.misconfigured("confluent", error.args[0].str()) from None
    except (TypeError, ValueError, AttributeError) as error:  # text, where it wants an object
        raise cluster.misconfigured("confluent", error) from None


def new_consumer(cluster: Cluster, group: str, own: Mapping[str, Any]) -> confluent_kafka.Consumer:
    """librdkafka wants a group's name even of a consumer that never joins it."""
    own = {"group.id": group, "enable.auto.commit": False, **own}
    return new_client(confluent_kafka.Consumer, cluster, own)


def at_offsets(lanes: Lanes, offsets: Offsets) -> list[TopicPartition]:
    """Offsets as the library takes them."""
    return [TopicPartition(*lanes.place(lane), at) for lane, at in offsets.items()]


def _security(cluster: Cluster) -> dict[str, Any]:
    config: dict[str, Any] = {"security.protocol": cluster.protocol}
    if tls := cluster.tls:
        config |= {
            # Its own OpenSSL looks elsewhere for the system's authorities than Python's does.
            "ssl.ca.location": tls.ca or ssl.get_default_verify_paths().cafile,
            "ssl.certificate.location": tls.cert,
            "ssl.key.location": tls.key,
            "ssl.key.password": tls.key_password,
            "ssl.endpoint.identification.algorithm": "https"
            if tls.context.check_hostname
            else "none",
        }
    if login := cluster.login:
        if login.tokens:  # or the library would wait ten seconds, and give no reason
            cluster.token()

        def token(_: object) -> tuple[str, float, str, dict[str, str]]:
            found = cluster.token()
            return found.text, found.expires_at, "", dict(login.extensions)

        config |= {
            "sasl.mechanism": login.mechanism,
            "sasl.username": login.username,
            "sasl.password": login.password,
            "oauth_cb": token if login.tokens else None,
        }
    return config
