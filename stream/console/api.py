"""The answers under ``/api/``."""

import time
from collections.abc import Callable, Collection, Mapping
from http import HTTPStatus
from typing import Annotated, Any, Literal

import msgspec
from msgspec.structs import replace

from detectors.alerts.alert import Profile
from detectors.errors import OddedgeError
from detectors.labels.query import Query
from stream.console.listing import ORDERS, VIEWS, Listing
from stream.errors import InputError
from stream.labels.outcomes import why_unlearned
from stream.labels.records import event_of
from stream.serve.access import RefusalError
from stream.serve.metrics import Metrics
from stream.serve.timeline import SPANS_S, STEPS
from stream.settings import Settings
from stream.triage.desk import Desk
from stream.triage.index import Incident, quoted
from stream.triage.scopes import Scope
from stream.triage.verdicts import Feedback, expiry

LookUp = Callable[[str, str | None], Profile | None]
"""Gives the present profile of a node of a graph, if this worker holds it."""

Ask = Callable[[int], list[tuple[str, Query]]]
"""Gives up to so many of this worker's edges whose labels would teach most, with their graphs."""

_Query = Mapping[str, str]
_ROWS, _MARKS, _CASES = 50, 300, 20


class _Judgement(msgspec.Struct, kw_only=True, forbid_unknown_fields=True):
    """Feedback from the page. ``scope`` is the one that the person was shown."""

    incident: Annotated[str, msgspec.Meta(min_length=1, max_length=100)]
    verdict: Literal["benign", "confirmed", "undo"]
    by: Annotated[str, msgspec.Meta(max_length=100)] = ""
    note: Annotated[str, msgspec.Meta(max_length=1000)] = ""
    mute_for: str | None = None
    scope: Scope | None = None
    normal: bool = False


class Console:
    """Incidents and verdicts come from the topics, and traffic and profiles from this worker."""

    def __init__(
        self,
        settings: Settings,
        desk: Desk,
        metrics: Metrics,
        look_up: LookUp,
        ask: Ask = lambda _: [],
    ) -> None:
        self._settings, self._desk, self._metrics, self._look_up = settings, desk, metrics, look_up
        self._listing, self._ask = Listing(desk), ask
        self._answers: dict[str, Callable[[_Query], dict[str, Any]]] = {
            "incidents": self._incidents,
            "incident": self._incident,
            "node": self._node,
            "mutes": self._mutes,
            "cases": self._cases,
        }

    def get(self, name: str, query: _Query) -> bytes:
        """One page's data, with the worker's status."""
        if name not in self._answers:
            raise RefusalError(HTTPStatus.NOT_FOUND, f"Try {', '.join(self._answers)}")
        self._desk.watch()
        status = self._status()  # first, so that it never calls a partial answer whole
        return msgspec.json.encode(self._answers[name](query) | {"status": status})

    def post(self, name: str, body: bytes) -> bytes:
        """Publish a verdict or a label."""
        actions = {"feedback": self._judge, "label": self._label}
        if name not in actions:
            raise RefusalError(HTTPStatus.NOT_FOUND, "Try /api/feedback or /api/label")
        try:
            return msgspec.json.encode(actions[name](body))
        except OddedgeError as error:
            raise RefusalError(HTTPStatus.SERVICE_UNAVAILABLE, str(error)) from None

    def _label(self, body: bytes) -> dict[str, Any]:
        try:
            self._desk.label([msgspec.json.decode(body, type=dict[str, Any])])
        except (ValueError, RecursionError, InputError) as error:
            raise RefusalError(HTTPStatus.BAD_REQUEST, f"Not saved: {error}") from None
        return {}

    def _judge(self, body: bytes) -> dict[str, Any]:
        try:
            given = msgspec.json.decode(body, type=_Judgement)
            until = expiry(given.mute_for or self._settings.mute_for, time.time())
        except (ValueError, RecursionError) as error:
            raise RefusalError(HTTPStatus.BAD_REQUEST, f"That is not feedback: {error}") from None
        feedback = Feedback(
            incident=given.incident, verdict=given.verdict, by=given.by, note=given.note
        )
        if given.verdict != "undo":  # a mute can outlive its incident
            scope = self._scope(given)
            if given.verdict == "benign":
                feedback = replace(feedback, scope=scope, until=until, normal=given.normal)
        self._desk.judge(feedback)
        return {"verdict": self._desk.verdicts.get(given.incident)}

    def _scope(self, given: _Judgement) -> Scope:
        if not self._desk.index.get(given.incident):
            self._desk.read_alerts()
        if not (incident := self._desk.index.get(given.incident)):
            raise RefusalError(HTTPStatus.NOT_FOUND, "The alerts topic has no such incident")
        return given.scope or Scope.of(incident, incident.latest)

    def _status(self) -> dict[str, Any]:
        settings, desk = self._settings, self._desk
        return self._metrics.glance() | {
            "now": time.time(),
            "name": settings.name,
            "detector": settings.detector,
            "unlearned": why_unlearned(settings),
            "is_loaded": desk.is_loaded,
            "fault": desk.fault,
            "dropped": desk.index.dropped,
            "counts": self._listing.counts(),
            "mutes": len(desk.verdicts.mutes()) + len(settings.mute),
            "muted": desk.muted,
        }

    def _incidents(self, query: _Query) -> dict[str, Any]:
        view, order = _choice(query, "view", VIEWS), _choice(query, "order", ORDERS)
        found = self._listing.find(query.get("q", ""), view, order)
        page = query.get("page", "")
        start = _ROWS * min(
            int(page[:9]) if page.isdecimal() else 0, max(len(found) - 1, 0) // _ROWS
        )
        return {
            "total": len(found),
            "start": start,
            "page_rows": _ROWS,
            "rows": [*map(self._listing.row, found[start : start + _ROWS])],
            "timeline": self._timeline(int(_choice(query, "span", [*map(str, SPANS_S)]))),
        }

    def _timeline(self, span_s: int) -> dict[str, Any]:
        now = time.time()
        recent = (
            each for each in self._desk.index.all()[-_MARKS:] if each.latest.status != "merged"
        )
        return {
            "span_s": span_s,
            "step_s": span_s // STEPS,
            "points": self._metrics.timeline.points(span_s, now),
            "marks": [
                {"id": each.id, "at": at, "severity": each.latest.severity, "summary": each.summary}
                for each in recent
                if (at := each.steps[0].at) >= now - span_s
            ],
        }

    def _incident(self, query: _Query) -> dict[str, Any]:
        if not (incident := self._desk.index.get(query.get("id", ""))):
            return {"alert": None}
        return {
            "alert": incident.alert(),
            "row": self._listing.row(incident),
            "steps": incident.steps,
            "verdict": self._desk.verdicts.get(incident.id),
            "scope": Scope.of(incident, incident.latest),
            "mute_for": self._settings.mute_for,
        }

    def _node(self, query: _Query) -> dict[str, Any]:
        node, graph = query.get("id", ""), query.get("graph")
        named = self._listing.find(f"\0{node}\0", order="newest")
        named = [each for each in named if graph in (None, each.graph)]
        alerts = [(each, each.alert()) for each in named[:_ROWS]]
        own: list[Incident] = [each for each, alert in alerts if node in quoted(alert)]
        profiles = (each for _, alert in alerts if alert.graph == graph for each in alert.profiles)
        carried = (each for each in profiles if each.id == node)
        live = self._look_up(node, graph)
        return {
            "profile": live or next(carried, None),
            "is_live": live is not None,
            "total": len(own) + len(named[_ROWS:]),
            "rows": [*map(self._listing.row, own)],
            "mutes": [
                each
                for each in self._desk.verdicts.mutes()
                if each.scope and graph in (None, each.scope.graph) and node in each.scope.nodes
            ],
        }

    def _cases(self, query: _Query) -> dict[str, Any]:
        """Choosing them holds up scoring, so the page asks only when it wants others."""
        found = [] if "held" in query else self._ask(_CASES)
        return {
            "cases": [
                msgspec.structs.asdict(case) | {"key": str(case.key), "graph": graph, "item": item}
                for graph, case in found
                if (item := event_of(case.tags))
            ]
        }

    def _mutes(self, _: _Query) -> dict[str, Any]:
        return {
            "mutes": self._desk.verdicts.mutes()[::-1],
            "quieted": dict(self._desk.quieted),
            "known": self._settings.mute,
        }


def _choice(query: _Query, name: str, choices: Collection[str]) -> str:
    if (value := query.get(name, next(iter(choices)))) not in choices:
        raise RefusalError(HTTPStatus.BAD_REQUEST, f"{name} must be one of {', '.join(choices)}")
    return value
