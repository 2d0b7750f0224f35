"""Grouping suspects into incidents, and deciding when an incident is worth a message."""

import hashlib
from collections.abc import Callable, Iterator
from itertools import chain
from typing import Any

import msgspec

from detectors.alerts.alert import Alert, AlertStatus, Mute, Party, Standing
from detectors.alerts.budget import LEAST_EVIDENCE, OVERWHELMING, Budget
from detectors.alerts.found import Found, Ranking
from detectors.alerts.incident import PAIRS, SAMPLES, Incident
from detectors.alerts.journal import Journal
from detectors.alerts.profiles import Profiles
from detectors.alerts.shapes import severity, shape, summarise
from detectors.alerts.suspects import ENDED, RAISED, Suspects
from detectors.compiled import Doubles, Flags, Ints, Records
from detectors.graph.batch import EdgeBatch
from detectors.graph.clock import US
from detectors.panel import Panel
from detectors.state import State, Stateful, packed

_PROFILES = 5
_ENDS, _FINDING_REPORTS = 2, 2
_UPDATE_GROWTH, _UPDATE_S, _UPDATE_EVIDENCE = 4, 3600, OVERWHELMING / 2


class _Member(msgspec.Struct, kw_only=True):
    """A raised suspect or a finding, and how much of it its incident has taken in."""

    incident: str
    id: str
    early_edges: int
    read: int
    edges: int = 0
    evidence: float = 0.0
    reports_left: int = 0


def _each(signals: Records) -> Iterator[dict[str, Any]]:
    for row in signals.tolist() if len(signals) else ():
        yield dict(zip(signals.dtype.names or (), row, strict=True))


class Incidents(Stateful):
    """Turns calibrated edges into a few alerts.

    Suspects that share a node, or an odd edge, are one incident. It opens when the budget finds
    its evidence enough, and until then is followed in silence. It is updated when it has grown
    fourfold, has become critical, has taken in another incident or a grave new node, or after an
    hour. It closes when all its suspects are quiet.

    A finding joins the incident of its main node, or starts one if it is strong enough. It is quiet
    once its detector has twice reported without it. A ranking opens nothing: it names the likely
    origin of each open incident, which does not close before its edges have been ranked.

    An alert that ``mute`` holds back spends no budget. It is offered again at the incident's next
    growth, and at its end.
    """

    saved = ("_suspects", "_journal", "_budget", "profiles")

    def __init__(self, detector: Panel, graph: str | None) -> None:
        self._detector, self._name, self._graph = detector, detector.name, graph
        self._budget = Budget()
        self._suspects = Suspects()
        self._journal = Journal()
        self.profiles = Profiles()
        self.mute: Mute | None = None
        self._backfill = False
        self._open: dict[str, Incident] = {}
        # By key, and then by the node's end or, after those two, by the detector that found it.
        self._members: dict[int, dict[int, _Member]] = {}

    @property
    def journal(self) -> Journal:
        """The latest odd edges."""
        return self._journal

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

    def consider(self, findings: list[Found], source: int, now_us: int) -> list[Alert]:
        """Take in a report of the window detector of this number."""
        end = _ENDS + source
        for ends in self._members.values():
            if end in ends:
                ends[end].reports_left -= 1
        alerts = [alert for found in findings for alert in self._find(found, end, now_us)]
        return alerts + self._end_findings(lambda member: member.reports_left <= 0, now_us)

    def rank(self, ranking: Ranking, now_us: int) -> list[Alert]:
        """Name the likely origin of each open incident, among the nodes that it quotes."""
        alerts: list[Alert] = []
        for name, incident in self._open.items():
            told = [each.node for each in incident.reasons if each.code == "origin"]
            # Once the window has moved past its origin, a later ranking can only be worse.
            if not incident.sequence or (told and ranking.scores.keys().isdisjoint(told)):
                continue
            if origin := ranking.origin(chain(incident.told_nodes, *incident.pairs)):
                incident.reasons = [each for each in incident.reasons if each.code != "origin"]
                incident.explain([origin])
                if told != [origin.node]:
                    alerts += self._offer(name, incident, now_us)
        return alerts

    def fit(self) -> None:
        """Between blocks, size the tables to the stream and to the detector's limits."""
        self._suspects.fit(self._detector.limits.side_bytes)
        self._journal.fit(self._detector.limits.side_bytes)
        self.profiles.fit(self._detector.limits.side_bytes)

    def erase(self, until_us: int, now_us: int) -> list[Alert]:
        """Forget odd edges up to a time. An open incident keeps what it quotes until it closes."""
        self._suspects.erase(until_us)
        self._journal.erase(until_us)
        self.profiles.erase(until_us)
        return self._end_findings(lambda member: member.read <= until_us, now_us)

    def close_all(self, now_us: int) -> list[Alert]:
        """Close every open incident."""
        alerts = [alert for each in _each(self._suspects.end_all()) for alert in self._hear(each)]
        return alerts + self._end_findings(lambda _: True, now_us)

    def state_views(self) -> State:
        return super().state_views() | {"_open": packed((self._open, self._members))}

    def load_state_dict(self, state: State) -> None:
        super().load_state_dict(state)
        self._open, self._members = msgspec.json.decode(
            state["_open"].tobytes(),
            type=tuple[dict[str, Incident], dict[int, dict[int, _Member]]],
        )

    def _hear(self, signal: dict[str, Any]) -> Iterator[Alert]:
        node, end, journal = signal["node"], signal["is_target"], self._journal
        start = signal["since"] if signal["signal"] == RAISED else self._members[node][end].read
        found = journal.find(node, end, start, signal["journal"])
        if signal["signal"] == RAISED:
            self._raise(signal, found)
        member = self._members[node][end]
        yield from self._merge({node, *journal.nodes(found, 1 - end)})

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
        incident.absorb([party], journal.oddest(found, SAMPLES))
        if signal["evidence"] >= _UPDATE_EVIDENCE and party in incident.nodes:
            incident.has_news |= party.id not in incident.told_nodes
        if (room := PAIRS - len(incident.pairs)) and len(found):
            incident.link(journal.pairs(found, room))
        member.edges, member.evidence, member.read = edges, signal["evidence"], signal["journal"]

        if signal["signal"] == ENDED:
            self._release(node, end)
        explains = party in incident.nodes[:3] or all(each.detector for each in incident.reasons)
        row = signal["row"] if explains else None
        yield from self._report(name, signal["now_us"], live=signal["signal"] != ENDED, row=row)
        if signal["signal"] != ENDED and incident.sequence:
            self._await_rankings(name, signal["now_us"])

    def _await_rankings(self, name: str, now_us: int) -> None:
        """Keep it open as a finding would, under a key that nothing can be linked to."""
        for source, detector in enumerate(self._detector.windowed):
            if detector.detector.ranks:
                ends, end = self._members.setdefault(~int(name[:15], 16), {}), _ENDS + source
                self._open[name].raised += end not in ends
                ends[end] = _Member(
                    incident=name, id="", early_edges=0, read=now_us, reports_left=_FINDING_REPORTS
                )

    def _find(self, found: Found, end: int, now_us: int) -> Iterator[Alert]:
        keys = {found.key, *found.linked}
        if found.evidence < LEAST_EVIDENCE and not self._members.keys() & keys:
            return
        if is_new := end not in self._members.get(found.key, {}):
            name = self._begin(f"{found.key} {end} {found.last_time} {now_us}", found.first_time)
            self._open[name].found = found.shape, found.summary
            member = _Member(incident=name, id=found.reason.node, early_edges=0, read=0)
            self._members.setdefault(found.key, {})[end] = member
        member = self._members[found.key][end]
        yield from self._merge(keys)
        incident = self._open[member.incident]
        # Windows overlap, so to be found again is no fresh evidence.
        incident.evidence += max(found.evidence - member.evidence, 0)
        member.evidence = max(found.evidence, member.evidence)
        member.read, member.reports_left = now_us, _FINDING_REPORTS
        incident.edges = max(incident.edges, found.edges * bool(incident.found))
        incident.last_time = max(incident.last_time, found.last_time)
        if incident.found:
            incident.absorb(found.nodes, found.samples)
            incident.link(found.pairs)
        incident.has_news |= is_new and all(
            each.detector != found.reason.detector for each in incident.reasons
        )
        incident.explain([found.reason])
        yield from self._report(member.incident, now_us, live=True)

    def _end_findings(self, is_over: Callable[[_Member], bool], now_us: int) -> list[Alert]:
        over = [
            (key, end, member.incident)
            for key, ends in self._members.items()
            for end, member in ends.items()
            if end >= _ENDS and is_over(member)
        ]
        alerts: list[Alert] = []
        for key, end, name in over:
            self._release(key, end)
            alerts += self._report(name, now_us, live=False)
        return alerts

    def _begin(self, origin: str, time: float) -> str:
        origin = f"{self._name} {self._graph} {origin}"
        name = hashlib.blake2b(origin.encode(), digest_size=8).hexdigest()
        self._open[name] = Incident(first_time=time, last_time=time)
        return name

    def _release(self, key: int, end: int) -> None:
        self._open[self._members[key].pop(end).incident].raised -= 1
        if not self._members[key]:
            del self._members[key]

    def _report(
        self, name: str, now_us: int, *, live: bool, row: int | None = None
    ) -> Iterator[Alert]:
        incident = self._open[name]
        if not incident.raised:
            del self._open[name]
            # Signals come as it doubles, so it may have outgrown its mute since the last.
            if not incident.sequence and 0 < incident.muted_edges < incident.edges:
                yield from self._offer(name, incident, now_us)
            if incident.sequence:
                yield self._alert(name, incident, "closed")
            return
        per_day = self._detector.limits.incidents_per_day
        if not incident.sequence:
            if not (live and self._budget.allows(incident.evidence, now_us, per_day)):
                return
            incident.backfill = self._backfill
        if live and row is not None:
            incident.explain(self._detector.explain(row))
        grown = incident.edges >= _UPDATE_GROWTH * incident.told_edges
        is_grave = severity(incident.evidence) == "critical" != incident.told_severity
        if grown or is_grave or incident.has_news or now_us - incident.told_us >= _UPDATE_S * US:
            yield from self._offer(name, incident, now_us)

    def _offer(self, name: str, incident: Incident, now_us: int) -> Iterator[Alert]:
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
        name = self._begin(f"{node} {signal['last_time']} {signal['last_event']}", first["time"])
        incident = self._open[name]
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

    def _merge(self, keys: set[int]) -> Iterator[Alert]:
        """Fold the incidents of some keys into the oldest of those that have opened."""
        linked = self._members.keys() & keys
        names = {each.incident for key in linked for each in self._members[key].values()}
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
            # A finding's edges are all those of its item, which the odd ones then stand for.
            kept.edges = kept.edges * (not kept.found or bool(gone.found))
            kept.edges += gone.edges * (not gone.found or bool(kept.found))
            kept.found = gone.found and kept.found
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
        self, name: str, incident: Incident, status: AlertStatus, *, into: str | None = None
    ) -> Alert:
        roles = {party.id: party.role for party in reversed(incident.nodes)}
        main = list(dict.fromkeys(party.id for party in incident.nodes))[:_PROFILES]
        duration_s = incident.last_time - incident.first_time
        nodes, edges = incident.nodes, incident.edges
        form, summary = incident.found or (
            shape(nodes, incident.pairs, edges, incident.repeats, incident.suspects, incident.hops),
            summarise(nodes, edges, duration_s),
        )
        return Alert(
            id=name,
            sequence=incident.sequence + 1,
            status=status,
            merged_into=into,
            backfill=incident.backfill,
            graph=self._graph,
            detector=self._name,
            model_version=self._detector.version,
            shape=form,
            severity=severity(incident.evidence),
            summary=summary,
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
