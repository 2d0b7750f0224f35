"""Grouping suspects into incidents, and deciding when an incident is worth a message."""

import hashlib
from collections.abc import Iterator
from typing import Any

import msgspec

from detectors import registry
from detectors.alerts.alert import Alert, AlertStatus, Mute, Party, Reason, Severity, Standing
from detectors.alerts.budget import OVERWHELMING, Budget
from detectors.alerts.journal import Journal
from detectors.alerts.profiles import Profiles
from detectors.alerts.shapes import severity, shape, summarise
from detectors.alerts.suspects import ENDED, RAISED, Suspects
from detectors.compiled import Doubles, Flags, Ints, Records
from detectors.contract import EdgeDetector
from detectors.graph.batch import EdgeBatch
from detectors.graph.clock import US
from detectors.state import State, Stateful, packed

_SAMPLES, _NODES, _REASONS = 10, 10, 5
_PAIRS, _PROFILES = 60, 5
_UPDATE_GROWTH, _UPDATE_S, _UPDATE_EVIDENCE = 4, 3600, OVERWHELMING / 2


class _Incident(msgspec.Struct, kw_only=True):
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

    def absorb(self, nodes: list[Party], samples: list[dict[str, Any]]) -> None:
        latest = {(node.id, node.role): node for node in self.nodes + nodes}
        self.nodes = sorted(latest.values(), key=lambda node: -node.edges)[:_NODES]
        samples = self.samples + [sample for sample in samples if sample not in self.samples]
        self.samples = sorted(samples, key=lambda sample: sample["p_value"])[:_SAMPLES]

    def link(self, pairs: list[tuple[str, str]]) -> None:
        self.pairs = list(dict.fromkeys(self.pairs + pairs))[:_PAIRS]

    def explain(self, reasons: list[Reason]) -> None:
        """Keep the latest reason of each sort for each node, and the main node's first."""
        latest = {(each.code, each.node): each for each in self.reasons + reasons}
        rank = {node.id: place for place, node in reversed(list(enumerate(self.nodes)))}
        self.reasons = sorted(latest.values(), key=lambda r: rank.get(r.node, _NODES))[:_REASONS]


class _Member(msgspec.Struct, kw_only=True):
    """A raised suspect, and how much of it its incident has taken in."""

    incident: str
    id: str
    early_edges: int
    read: int
    edges: int = 0
    evidence: float = 0.0


def _each(signals: Records) -> Iterator[dict[str, Any]]:
    for row in signals.tolist() if len(signals) else ():
        yield dict(zip(signals.dtype.names or (), row, strict=True))


class Incidents(Stateful):
    """Turns calibrated edges into a few alerts.

    Suspects that share a node, or an odd edge, are one incident. It opens when the budget finds
    its evidence enough, and until then is followed in silence. It is updated when it has grown
    fourfold, has become critical, has taken in another incident or a grave new node, or after an
    hour. It closes when all its suspects are quiet.

    An alert that ``mute`` holds back spends no budget. It is offered again at the incident's next
    growth, and at its end.
    """

    saved = ("_suspects", "_journal", "_budget", "profiles")

    def __init__(self, detector: EdgeDetector, graph: str | None) -> None:
        self._detector, self._name, self._graph = detector, registry.name_of(detector), graph
        self._budget = Budget()
        self._suspects = Suspects()
        self._journal = Journal()
        self.profiles = Profiles()
        self.mute: Mute | None = None
        self._backfill = False
        self._open: dict[str, _Incident] = {}
        self._members: dict[int, dict[int, _Member]] = {}  # by node key, then by end

    def standing(self) -> list[Standing]:
        """The incidents that are open."""
        return [
            Standing(name, each.told_severity, each.backfill, each.told_edges)
            for name, each in self._open.items()
            if each.sequence
        ]

    def track(
        self,
        batch: EdgeBatch,
        elapsed_us: Ints,
        scores: Doubles,
        p_values: Doubles,
        *,
        backfill: bool,
    ) -> tuple[list[Alert], Flags, Flags]:
        """Take in edges. Give their alerts, which continue an attack, and which lead a run."""
        signals, noted, continuing, leading = self._suspects.weigh(
            batch, elapsed_us, (p_values, scores, self._detector.decisive)
        )
        self._journal.append(batch, elapsed_us, scores, p_values, noted)
        self._backfill = backfill
        alerts: list[Alert] = []
        row = 0
        for signal in _each(signals):  # its alerts show the profiles as they were at its edge
            self.profiles.add(batch, elapsed_us, p_values, slice(row, row := signal["row"]))
            alerts += self._hear(signal)
        self.profiles.add(batch, elapsed_us, p_values, slice(row, len(batch)))
        return alerts, continuing, leading

    def fit(self) -> None:
        """Between blocks, size the tables to the stream and to the detector's limits."""
        self._suspects.fit(self._detector.limits.side_bytes)
        self._journal.fit(self._detector.limits.side_bytes)
        self.profiles.fit(self._detector.limits.side_bytes)

    def erase(self, until_us: int) -> None:
        """Forget odd edges up to a time. An open incident keeps what it quotes until it closes."""
        self._suspects.erase(until_us)
        self._journal.erase(until_us)
        self.profiles.erase(until_us)

    def close_all(self) -> list[Alert]:
        """Close every open incident."""
        return [alert for each in _each(self._suspects.end_all()) for alert in self._hear(each)]

    def state_views(self) -> State:
        return super().state_views() | {"_open": packed((self._open, self._members))}

    def load_state_dict(self, state: State) -> None:
        super().load_state_dict(state)
        self._open, self._members = msgspec.json.decode(
            state["_open"].tobytes(),
            type=tuple[dict[str, _Incident], dict[int, dict[int, _Member]]],
        )

    def _hear(self, signal: dict[str, Any]) -> Iterator[Alert]:
        node, end, journal = signal["node"], signal["is_target"], self._journal
        start = signal["since"] if signal["signal"] == RAISED else self._members[node][end].read
        found = journal.find(node, end, start, signal["journal"])
        if signal["signal"] == RAISED:
            self._raise(signal, found)
        member = self._members[node][end]
        linked = self._members.keys() & {node, *journal.nodes(found, 1 - end)}
        yield from self._merge(
            {each.incident for key in linked for each in self._members[key].values()}
        )

        name, edges = member.incident, member.early_edges + signal["edges"]
        incident = self._open[name]
        incident.edges += edges - member.edges
        incident.evidence += signal["evidence"] - member.evidence
        incident.repeats = max(incident.repeats, signal["repeats"])
        incident.last_time = max(incident.last_time, signal["last_time"])
        party = Party(
            id=member.id,
            role="dst" if end else "src",
            edges=edges,
            peers=min(max(signal["peers"], 1), edges),
        )
        incident.absorb([party], journal.oddest(found, _SAMPLES))
        if signal["evidence"] >= _UPDATE_EVIDENCE and party in incident.nodes:
            incident.has_news |= party.id not in incident.told_nodes
        if (room := _PAIRS - len(incident.pairs)) and len(found):
            incident.link(journal.pairs(found, room))
        member.edges, member.evidence, member.read = edges, signal["evidence"], signal["journal"]

        if signal["signal"] == ENDED:
            incident.raised -= 1
            del self._members[node][end]
            if not self._members[node]:
                del self._members[node]
        yield from self._report(name, signal, is_main=party in incident.nodes[:3])

    def _report(self, name: str, signal: dict[str, Any], *, is_main: bool) -> Iterator[Alert]:
        incident, now_us = self._open[name], signal["now_us"]
        if not incident.raised:
            del self._open[name]
            # Signals come as it doubles, so it may have outgrown its mute since the last.
            if not incident.sequence and 0 < incident.muted_edges < incident.edges:
                yield from self._offer(name, incident, now_us)
            if incident.sequence:
                yield self._alert(name, incident, "closed")
            return
        live, per_day = signal["signal"] != ENDED, self._detector.limits.incidents_per_day
        if not incident.sequence:
            if not (live and self._budget.allows(incident.evidence, now_us, per_day)):
                return
            incident.backfill = self._backfill
        if live and (is_main or not incident.reasons):
            incident.explain(self._detector.explain(signal["row"]))
        grown = incident.edges >= _UPDATE_GROWTH * incident.told_edges
        is_grave = severity(incident.evidence) == "critical" != incident.told_severity
        if grown or is_grave or incident.has_news or now_us - incident.told_us >= _UPDATE_S * US:
            yield from self._offer(name, incident, now_us)

    def _offer(self, name: str, incident: _Incident, now_us: int) -> Iterator[Alert]:
        alert = self._alert(name, incident, "updated" if incident.sequence else "opened")
        if self.mute and self.mute(alert):
            incident.muted_edges = incident.edges
            return
        if not incident.sequence:
            self._budget.spend(now_us, self._detector.limits.incidents_per_day)
        incident.told_nodes, incident.has_news = [party.id for party in alert.nodes], False
        incident.sequence, incident.told_severity = alert.sequence, alert.severity
        incident.told_edges, incident.told_us = incident.edges, now_us
        yield alert

    def _raise(self, signal: dict[str, Any], found: Ints) -> None:
        node, end, journal = signal["node"], signal["is_target"], self._journal
        first = journal.edge(found[0])
        origin = f"{self._name} {self._graph} {node} {signal['last_time']} {signal['last_event']}"
        name = hashlib.blake2b(origin.encode(), digest_size=8).hexdigest()
        self._open[name] = incident = _Incident(first_time=first["time"], last_time=first["time"])
        self._members.setdefault(node, {})[end] = _Member(
            incident=name,
            id=first["dst" if end else "src"],
            early_edges=journal.count(found),
            read=0,
        )
        path = journal.upstream(found[-1], signal["since"], signal["hops"])
        incident.hops, incident.edges = len(path), journal.count(path)
        for edge in map(journal.edge, path):
            incident.first_time = min(incident.first_time, edge["time"])
            incident.absorb([Party(id=edge["dst"], role="dst", edges=1, peers=1)], [edge])
            incident.link([(edge["src"], edge["dst"])])

    def _merge(self, names: set[str]) -> Iterator[Alert]:
        """Fold incidents into the oldest of those that have opened."""
        if len(names) < 2:
            return
        in_order = (each for each in self._open if each in names)
        name, *others = sorted(in_order, key=lambda each: not self._open[each].sequence)
        kept = self._open[name]
        for other in others:
            gone = self._open.pop(other)
            kept.suspects += gone.suspects
            kept.raised += gone.raised
            kept.explain(gone.reasons)
            kept.edges += gone.edges
            kept.repeats = max(kept.repeats, gone.repeats)
            kept.hops += gone.hops
            kept.evidence += gone.evidence
            kept.first_time = min(kept.first_time, gone.first_time)
            kept.last_time = max(kept.last_time, gone.last_time)
            kept.absorb(gone.nodes, gone.samples)
            kept.link(gone.pairs)
            kept.muted_edges = max(kept.muted_edges, gone.muted_edges)
            if gone.sequence:
                kept.has_news = True
                yield self._alert(other, gone, "merged", into=name)
        for ends in self._members.values():
            for member in ends.values():
                if member.incident in names:
                    member.incident = name

    def _alert(
        self, name: str, incident: _Incident, status: AlertStatus, *, into: str | None = None
    ) -> Alert:
        roles = {party.id: party.role for party in reversed(incident.nodes)}
        main = list(dict.fromkeys(party.id for party in incident.nodes))[:_PROFILES]
        duration_s = incident.last_time - incident.first_time
        return Alert(
            id=name,
            sequence=incident.sequence + 1,
            status=status,
            merged_into=into,
            backfill=incident.backfill,
            graph=self._graph,
            detector=self._name,
            model_version=self._detector.version,
            shape=shape(
                incident.nodes,
                incident.pairs,
                incident.edges,
                incident.repeats,
                incident.suspects,
                incident.hops,
            ),
            severity=severity(incident.evidence),
            summary=summarise(incident.nodes, incident.edges, duration_s),
            first_time=incident.first_time,
            last_time=incident.last_time,
            edges=incident.edges,
            evidence=round(incident.evidence, 1),
            nodes=incident.nodes,
            reasons=incident.reasons,
            samples=incident.samples,
            pairs=incident.pairs,
            profiles=[found for node in main if (found := self.profiles.of(node, roles[node]))],
        )
