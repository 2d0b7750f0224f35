"""Choosing and ordering incidents for a list."""

import time
from collections import Counter
from collections.abc import Callable
from typing import Any, get_args

from detectors.alerts.alert import Severity
from stream.triage.desk import Desk
from stream.triage.index import Incident

VIEWS = ("all", "open", "unreviewed", "confirmed", "benign")
ORDERS = ("priority", "newest")

_RANKS = {severity: rank for rank, severity in enumerate(get_args(Severity), 1)}
_FRESH_S = 60  # mutes expire with no change to either topic


class Listing:
    """The incidents in order. It sorts again only when something has changed."""

    def __init__(self, desk: Desk) -> None:
        self._desk = desk
        self._sorted: tuple[object, list[Incident], list[Incident]] = None, [], []

    def find(self, text: str = "", view: str = "all", order: str = "priority") -> list[Incident]:
        """The incidents of a view whose id, graph or nodes hold some text.

        By priority, the open ones come first, the most severe of them first. Then come the rest.
        Equals are newest first. Merged incidents are left to the ones that they joined.
        """
        newest, urgent = self._current()
        if view == "open":
            found = urgent if order == "priority" else [*filter(self.is_live, newest)]
        elif order == "priority":
            first = set(map(id, urgent))
            found = urgent + [each for each in newest if id(each) not in first]
        else:
            found = newest
        if text := text.lower():
            found = [
                each
                for each in found
                if text in each.names or text in each.id or text == (each.graph or "").lower()
            ]
        return found if view in ("all", "open") else [*filter(self._judged(view), found)]

    def counts(self) -> dict[str, int]:
        """How many incidents are open at each severity, and how many there are in all."""
        newest, urgent = self._current()
        severities = Counter(each.latest.severity for each in urgent)
        return {name: severities[name] for name in _RANKS} | {"all": len(newest)}

    def is_live(self, incident: Incident) -> bool:
        """Whether an incident is open, and has not been set aside as benign."""
        if not incident.is_open:
            return False
        scope = self._desk.verdicts.scope(incident.id)
        return not (scope and scope.covers(incident.alert()))

    def row(self, incident: Incident) -> dict[str, Any]:
        """An incident as a list shows it."""
        latest, verdict = incident.latest, self._desk.verdicts.get(incident.id)
        is_outgrown = verdict and verdict.scope and not verdict.scope.covers(incident.alert())
        return {
            "id": incident.id,
            "graph": incident.graph,
            "summary": incident.summary,
            "last_time": incident.last_time,
            "backfill": incident.backfill,
            "status": latest.status,
            "shape": latest.shape,
            "severity": latest.severity,
            "edges": latest.edges,
            "nodes": latest.nodes,
            "verdict": "escalated" if is_outgrown else verdict and verdict.verdict,
        }

    def _judged(self, view: str) -> Callable[[Incident], bool]:
        get = self._desk.verdicts.get
        return lambda each: (found.verdict if (found := get(each.id)) else "unreviewed") == view

    def _current(self) -> tuple[list[Incident], list[Incident]]:
        key = self._desk.index.version, self._desk.verdicts.version, time.monotonic() // _FRESH_S
        if key != (current := self._sorted)[0]:
            newest = [each for each in self._desk.index.all() if each.steps[-1].status != "merged"]
            newest.sort(key=lambda each: each.last_time, reverse=True)
            urgent = sorted(filter(self.is_live, newest), key=lambda e: -_RANKS[e.latest.severity])
            self._sorted = current = key, newest, urgent
        return current[1:]
