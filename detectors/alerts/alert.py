"""The alert: one message about an incident."""

from typing import Any, Literal

import msgspec

SCHEMA_VERSION = 1

AlertStatus = Literal["opened", "updated", "closed", "merged"]


class Party(msgspec.Struct, kw_only=True):
    """A node at the centre of an incident, with its odd edges and the peers that they reach."""

    id: str
    role: Literal["src", "dst"]
    edges: int
    peers: int


class Alert(msgspec.Struct, kw_only=True, frozen=True):
    """An incident as it now stands. A higher ``sequence`` replaces a lower one of the same id."""

    schema_version: int = SCHEMA_VERSION
    id: str
    sequence: int
    status: AlertStatus
    merged_into: str | None
    detector: str
    summary: str
    first_time: float
    last_time: float
    edges: int
    evidence: float
    nodes: list[Party]
    samples: list[dict[str, Any]]


def summarise(nodes: list[Party], edges: int, duration_s: float) -> str:
    """Say in one line what happened, by the main node's part in it.

    Examples
    --------
    >>> summarise([Party(id="10.0.0.5", role="src", edges=215, peers=212)], 215, 180)
    '10.0.0.5 sent 215 odd edges to 212 peers in 3 min'
    """
    main = nodes[0]
    verb, side = ("sent", "to") if main.role == "src" else ("received", "from")
    line = f"{main.id} {verb} {_some(main.edges, 'odd edge')} {side} {_some(main.peers, 'peer')}"
    if edges > main.edges:
        line += f", and linked nodes had {edges - main.edges:,} more,"
    return f"{line} in {_duration(duration_s)}"


def _some(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


def _duration(seconds: float) -> str:
    for unit, length in (("days", 86_400), ("h", 3600), ("min", 60)):
        if seconds >= 2 * length:
            return f"{seconds / length:.0f} {unit}"
    return f"{seconds:.0f} s" if seconds >= 1 else "under a second"
