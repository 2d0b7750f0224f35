"""Making the library's clients, and reading their errors."""

import logging
import weakref
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import msgspec
from kafka import (
    KafkaAdminClient,
    KafkaConsumer,
    KafkaProducer,
    TopicPartition,
    errors,
)
from kafka.net.sasl.oauth import AbstractTokenProvider
from kafka.structs import OffsetAndMetadata

from stream.errors import FencedError, OutOfRangeError
from stream.kafka.client import (
    Offsets,
)
from stream.kafka.cluster import Cluster
from stream.kafka.lanes import Lanes
from stream.kafka.rights import Kind, Right
from stream.kafka.symptoms import Symptoms
from stream.settings.sources import suggestion

_FENCED = errors.ProducerFencedError, errors.InvalidProducerEpochError
_DENIED: dict[Any, Kind] = {
    errors.TopicAuthorizationFailedError: "topic",
    errors.GroupAuthorizationFailedError: "group",
    errors.TransactionalIdAuthorizationFailedError: "transactional id",
    errors.ClusterAuthorizationFailedError: "cluster",
}
_DEFAULTS = (
    KafkaAdminClient.DEFAULT_CONFIG | KafkaConsumer.DEFAULT_CONFIG | KafkaProducer.DEFAULT_CONFIG
)


@contextmanager
def trying(cluster: Cluster, action: str, *needed: Right) -> Iterator[None]:
    """Turn the library's errors into ours, for a call that needs some rights."""
    try:
        yield
    except errors.OffsetOutOfRangeError as error:
        raise OutOfRangeError from error
    except errors.KafkaError as error:
        # Once a producer has failed, its later errors only quote the first.
        if isinstance(error, _FENCED) or any(kind.__name__ in str(error) for kind in _FENCED):
            raise FencedError from error
        for denial, kind in _DENIED.items():
            if denial.__name__ in str(error):
                raise cluster.denial(action, needed, kind, error) from error
        raise cluster.fault(action, error, passing=error.retriable) from error


def connect(kind: Any, cluster: Cluster, **own: Any) -> Any:
    """Any of the library's clients, with the security and the properties that they all share."""
    shared = {
        "bootstrap_servers": cluster.bootstrap.split(","),
        "client_id": "oddedge",
        "bootstrap_timeout_ms": cluster.timeout_ms,
        "reconnect_backoff_max_ms": 2000,
        "allow_auto_create_topics": False,
        "enable_auto_commit": False,
        "metrics_enabled": False,
        **_security(cluster),
        **dict(_property(cluster, *each) for each in cluster.properties.items()),
    }
    # Each kind of client refuses the properties that only another kind has.
    known = {name: value for name, value in shared.items() if name in kind.DEFAULT_CONFIG}
    _LISTENER.hearing.add(cluster.symptoms)
    with trying(cluster, "connect"):
        try:
            return kind(**own | known)
        except (errors.KafkaConfigurationError, AssertionError, TypeError, ValueError) as error:
            raise cluster.misconfigured("kafka-python", error) from None


def at_offsets(lanes: Lanes, offsets: Offsets) -> dict[Any, Any]:
    """Offsets as the library takes them."""
    return {
        TopicPartition(*lanes.place(lane)): OffsetAndMetadata(at) for lane, at in offsets.items()
    }


def _property(cluster: Cluster, given: str, value: Any) -> tuple[str, Any]:
    """The library checks few of its values, so text must become the type of the default."""
    if (name := given.replace(".", "_")) not in _DEFAULTS:
        raise cluster.misconfigured(
            "kafka-python", f"it has no {given}{suggestion(name, _DEFAULTS)}"
        )
    default = _DEFAULTS[name]
    if not isinstance(value, str):
        return name, value
    if isinstance(default, int | float) or name.endswith("_bytes"):
        kind, expected = (
            (bool, "true or false") if isinstance(default, bool) else (int, "a whole number")
        )
        try:
            return name, msgspec.convert(value, kind, strict=False)
        except msgspec.ValidationError:
            raise cluster.misconfigured("kafka-python", f"{given} must be {expected}") from None
    if not isinstance(default, str | None) or name.endswith(("serializer", "context", "provider")):
        raise cluster.misconfigured("kafka-python", f"{given} cannot be given as text")
    return name, value


def _security(cluster: Cluster) -> dict[str, Any]:
    config: dict[str, Any] = {"security_protocol": cluster.protocol}
    if cluster.tls:
        config["ssl_context"] = cluster.tls.context
    if login := cluster.login:
        config |= {
            "sasl_mechanism": login.mechanism,
            "sasl_plain_username": login.username,
            "sasl_plain_password": login.password,
            "sasl_oauth_token_provider": _Provider(cluster, login.extensions),
        }
    return config


class _Provider(AbstractTokenProvider):  # type: ignore[misc]
    def __init__(self, cluster: Cluster, extensions: Mapping[str, str]) -> None:
        self._cluster, self._extensions = cluster, extensions

    def token(self) -> str:
        return self._cluster.token().text

    def extensions(self) -> Mapping[str, str]:
        return self._extensions


class _Listener(logging.Handler):
    """The library tells only its log why a connection failed, and has one log for all clients."""

    def __init__(self) -> None:
        super().__init__()
        self.hearing: weakref.WeakSet[Symptoms] = weakref.WeakSet()
        log = logging.getLogger("kafka.net")
        log.addHandler(self)
        log.setLevel(logging.ERROR)
        log.propagate = False

    def emit(self, record: logging.LogRecord) -> None:
        for symptoms in list(self.hearing):
            symptoms.hear(record.getMessage())


_LISTENER = _Listener()
