"""A window detector's finding, as incidents take it."""

from typing import Any, NamedTuple

from detectors.alerts.alert import Party, Reason, Shape


class Found(NamedTuple):
    """An odd item by its key, the nodes whose incidents it would join, and what to quote of it."""

    key: int
    linked: list[int]
    shape: Shape
    summary: str
    evidence: float
    first_time: float
    last_time: float
    edges: int
    nodes: list[Party]
    reason: Reason
    samples: list[dict[str, Any]]
    pairs: list[tuple[str, str]]
