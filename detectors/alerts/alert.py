"""The alert: one message about an incident."""

from collections.abc import Callable
from typing import Any, Literal, NamedTuple

import msgspec

SCHEMA_VERSION = 1

AlertStatus = Literal["opened", "updated", "closed", "merged"]
Shape = Literal["edge", "node", "fan_out", "fan_in", "dense_group", "path", "group", "snapshot"]
Severity = Literal["low", "medium", "high", "critical"]


class Party(msgspec.Struct, kw_only=True):
    """A node at the centre of an incident, with its odd edges and the peers that they reach."""

    id: str
    role: Literal["src", "dst"]
    edges: int
    peers: int


class Reason(msgspec.Struct, kw_only=True, frozen=True):
    """Something that raised a score, with what was observed and, where it is known, the usual."""

    code: Literal[
        "new_targets",
        "new_sources",
        "strangers",
        "unlikely_run",
        "newcomer",
        "dormant",
        "surge",
        "odd_number",
        "rare_value",
        "confirmed",
        "labelled",
        "finding",
        "origin",
    ]
    node: str
    text: str
    observed: float
    usual: float | None
    detector: str | None = None


class Contact(msgspec.Struct, kw_only=True, frozen=True):
    """A usual peer, its part in their edges, and about how many ordinary ones they have had."""

    id: str
    role: Literal["src", "dst"]
    edges: int


class Profile(msgspec.Struct, kw_only=True, frozen=True):
    """A node's edges in steps of event time, the odd ones among them, and its usual peers."""

    id: str
    start_time: float
    step_s: int
    sent: list[int]
    received: list[int]
    odd: list[int]
    contacts: list[Contact]


class Alert(msgspec.Struct, kw_only=True, frozen=True):
    """An incident as it now stands. A higher ``sequence`` replaces a lower one of the same id."""

    schema_version: int = SCHEMA_VERSION
    id: str
    sequence: int
    status: AlertStatus
    merged_into: str | None
    backfill: bool = False
    graph: str | None = None
    detector: str
    model_version: str
    shape: Shape
    severity: Severity
    summary: str
    first_time: float
    last_time: float
    edges: int
    evidence: float
    nodes: list[Party]
    reasons: list[Reason]
    samples: list[dict[str, Any]]
    pairs: list[tuple[str, str]] = []
    profiles: list[Profile] = []


Mute = Callable[[Alert], bool]
"""Says whether to hold back an alert that would open or update an incident."""


class Standing(NamedTuple):
    """An open incident, as its latest alert gave it."""

    id: str
    severity: Severity
    backfill: bool
    edges: int


def json_schema() -> dict[str, Any]:
    """The JSON Schema of an alert."""
    return {"$schema": "https://json-schema.org/draft/2020-12/schema"} | msgspec.json.schema(Alert)


def some(count: int, noun: str) -> str:
    """A count with its noun."""
    return f"{count:,} {noun}{'s' * (count != 1)}"


def duration(seconds: float) -> str:
    """A span of time, in the unit that a person would use."""
    for unit, length in (("days", 86_400), ("h", 3600), ("min", 60)):
        if seconds >= 2 * length:
            return f"{seconds / length:.0f} {unit}"
    return f"{seconds:.0f} s" if seconds >= 1 else f"{seconds * 1000:.0f} ms"
