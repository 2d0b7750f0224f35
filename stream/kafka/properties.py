"""The client properties that a user may pass through."""

from collections.abc import Iterable

from stream.errors import SettingsError

_GUARANTEES = "the guarantees rest on it"
_REFUSED = {
    **dict.fromkeys(
        ("bootstrap.servers", "metadata.broker.list", "test.mock.num.brokers"), "use --bootstrap"
    ),
    "group.id": "use --group",
    "transactional.id": "use --transaction-prefix or --delivery",
    **dict.fromkeys(
        (
            "acks",
            "allow.auto.create.topics",
            "auto.commit.enable",
            "auto.offset.reset",
            "delivery.report.only.error",
            "enable.auto.commit",
            "enable.idempotence",
            "enable.partition.eof",
            "group.instance.id",
            "group.protocol",
            "isolation.level",
            "partition.assignment.strategy",
            "partitioner",
            "request.required.acks",
        ),
        _GUARANTEES,
    ),
}


def require_harmless(names: Iterable[str]) -> None:
    """Refuse the properties that are oddedge's to set, however either client spells them."""
    for name in names:
        if why := _REFUSED.get(name.replace("_", ".").removeprefix("topic.")):
            raise SettingsError(f"--client-properties cannot set {name}: {why}")
