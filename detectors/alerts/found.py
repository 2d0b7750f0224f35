"""A window detector's finding, as incidents take it."""

from collections.abc import Iterable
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


class Ranking(NamedTuple):
    """A detector's scores for nodes, by their ids, as the origins of incidents."""

    detector: str
    scores: dict[str, float]

    def origin(self, nodes: Iterable[str]) -> Reason | None:
        """Name the likeliest of some nodes, and the next two."""
        ranked = sorted(self.scores.keys() & nodes, key=lambda node: (-self.scores[node], node))
        if not ranked:
            return None
        node, others = ranked[0], ", ".join(ranked[1:3])
        return Reason(
            code="origin",
            node=node,
            text=f"{node} is the likely origin, by {self.detector}{others and '; then '}{others}",
            observed=round(self.scores[node], 3),
            usual=None,
            detector=self.detector,
        )
