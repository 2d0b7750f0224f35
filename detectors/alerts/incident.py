"""One incident, as it is kept between its alerts."""

from typing import Any

import msgspec

from detectors.alerts.alert import Party, Reason, Severity, Shape

SAMPLES, PAIRS = 10, 60

_NODES, _REASONS = 10, 5


class Incident(msgspec.Struct, kw_only=True):
    """Its counts, the few nodes, reasons and edges that it quotes, and what was last told of it."""

    first_time: float
    last_time: float
    suspects: int = 1
    raised: int = 1
    edges: int = 0
    repeats: int = 0
    hops: int = 0
    evidence: float = 0.0
    nodes: list[Party] = []
    reasons: list[Reason] = []
    samples: list[dict[str, Any]] = []
    pairs: list[tuple[str, str]] = []
    backfill: bool = False
    sequence: int = 0
    told_edges: int = 0
    told_us: int = 0
    told_severity: Severity = "low"
    told_nodes: list[str] = []
    has_news: bool = False
    muted_edges: int = 0
    found: tuple[Shape, str] | None = None  # its shape and summary, while it has only findings

    def absorb(self, nodes: list[Party], samples: list[dict[str, Any]]) -> None:
        latest = {(node.id, node.role): node for node in self.nodes + nodes}
        self.nodes = sorted(latest.values(), key=lambda node: -node.edges)[:_NODES]
        samples = self.samples + [sample for sample in samples if sample not in self.samples]
        self.samples = sorted(samples, key=lambda sample: sample["p_value"])[:SAMPLES]

    def link(self, pairs: list[tuple[str, str]]) -> None:
        self.pairs = list(dict.fromkeys(self.pairs + pairs))[:PAIRS]

    def explain(self, reasons: list[Reason]) -> None:
        """Keep the latest reason of each sort for each node, and the main node's first."""
        latest = {(each.code, each.node, each.detector): each for each in self.reasons + reasons}
        rank = {node.id: place for place, node in reversed(list(enumerate(self.nodes)))}
        ranked = sorted(
            latest.values(),
            key=lambda each: -1 if each.code == "origin" else rank.get(each.node, _NODES),
        )
        self.reasons = [each for each in ranked if not each.detector][:_REASONS]
        self.reasons += [each for each in ranked if each.detector][:_REASONS]
