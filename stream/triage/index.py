"""The incidents of the alerts topic, each as it last stood, within a limit on memory."""

import logging
import math
import zlib
from collections import OrderedDict
from threading import Lock

import msgspec

from detectors.alerts.alert import Alert, AlertStatus, Severity, Shape
from stream.triage.tail import Record

_log = logging.getLogger(__name__)
_DECODER = msgspec.json.Decoder(Alert)
_STEPS = 20
_INCIDENT_BYTES, _STEP_BYTES, _ID_BYTES = 800, 200, 60


class Step(msgspec.Struct, frozen=True, gc=False):
    """One of an incident's alerts, in brief. ``at`` is when it was published."""

    at: float
    sequence: int
    status: AlertStatus
    shape: Shape
    severity: Severity
    edges: int
    nodes: tuple[str, ...]


class Incident(msgspec.Struct, frozen=True, kw_only=True, gc=False):
    """What a list shows of an incident, its alerts so far, and the latest one whole.

    ``names`` has every id that it quotes, in lower case, each between two NULs.
    """

    id: str
    graph: str | None
    summary: str
    last_time: float
    backfill: bool
    steps: tuple[Step, ...]
    names: str
    packed: bytes

    @property
    def latest(self) -> Step:
        """Its latest alert, in brief."""
        return self.steps[-1]

    @property
    def is_open(self) -> bool:
        """Whether more alerts may follow."""
        return self.steps[-1].status in ("opened", "updated")

    @property
    def nbytes(self) -> int:
        """About how much memory it takes."""
        ids = sum(_ID_BYTES + len(node) for step in self.steps for node in step.nodes)
        text = len(self.packed) + len(self.names) + len(self.summary)
        return _INCIDENT_BYTES + _STEP_BYTES * len(self.steps) + ids + text

    def alert(self) -> Alert:
        """Its latest alert."""
        return _DECODER.decode(zlib.decompress(self.packed))


def decode(record: Record) -> Alert | None:
    """The alert in a record. Anything else gets a warning."""
    try:
        alert = _DECODER.decode(record.value)
    except (ValueError, RecursionError):
        alert = None
    if not alert or not alert.nodes:
        _log.warning("The record at offset %d of the alerts topic is not an alert", record.offset)
        return None
    return alert


def quoted(alert: Alert) -> list[str]:
    """The ids of an alert's main nodes, and of the ends of its odd edges."""
    ends = (end for pair in alert.pairs for end in pair)
    return list(dict.fromkeys([*(party.id for party in alert.nodes), *ends]))


class Index:
    """At the limit, the incidents that have gone longest with no alert are dropped.

    Attributes
    ----------
    version
        Rises with every change.
    dropped
        How many incidents did not fit.
    """

    def __init__(self, limit_bytes: float = math.inf) -> None:
        self._limit_bytes, self._bytes, self._lock = limit_bytes, 0, Lock()
        self._incidents: OrderedDict[str, Incident] = OrderedDict()
        self.version = self.dropped = 0

    def add(self, record: Record) -> Alert | None:
        """Take in a record of the alerts topic, and give its alert."""
        if not (alert := decode(record)):
            return None
        nodes = tuple(dict.fromkeys(party.id for party in alert.nodes))
        step = Step(
            record.at, alert.sequence, alert.status, alert.shape, alert.severity, alert.edges, nodes
        )
        known = self.get(alert.id)
        steps = known.steps if known and known.latest.sequence < alert.sequence else ()
        incident = Incident(
            id=alert.id,
            graph=alert.graph,
            summary=alert.summary,
            last_time=alert.last_time,
            backfill=alert.backfill,
            steps=(*steps[:1], *steps[1:][2 - _STEPS :], step),
            names="\0".join(["", *quoted(alert), ""]).lower(),
            packed=zlib.compress(record.value, 1),
        )
        with self._lock:
            self._remove(alert.id)
            self._incidents[alert.id] = incident
            self._bytes += incident.nbytes
            while self._bytes > self._limit_bytes:
                self._remove(next(iter(self._incidents)))
                self.dropped += 1
        return alert

    def get(self, incident: str) -> Incident | None:
        """An incident, if it is held."""
        return self._incidents.get(incident)

    def all(self) -> list[Incident]:
        """The incidents, in the order of their latest alerts."""
        with self._lock:
            return list(self._incidents.values())

    def erase(self, until: float) -> None:
        """Drop the incidents whose latest alert was published by a time."""
        with self._lock:
            while (
                first := next(iter(self._incidents.values()), None)
            ) and first.latest.at <= until:
                self._remove(first.id)

    def _remove(self, incident: str) -> None:
        self.version += 1
        if gone := self._incidents.pop(incident, None):
            self._bytes -= gone.nbytes
