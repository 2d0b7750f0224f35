"""The feedback topic: what people have said of incidents, and the mutes that follow from it."""

import logging
import math
import time
from contextlib import closing
from threading import Lock
from typing import Annotated, Literal

import msgspec
from msgspec import UNSET, Meta, UnsetType

from detectors.alerts.alert import Alert
from stream.errors import InputError
from stream.kafka.client import Client
from stream.kafka.topics import OwnTopics
from stream.labels.records import is_label
from stream.settings import Settings
from stream.settings.console import mute_span_s
from stream.triage.scopes import Scope
from stream.triage.tail import Record

_log = logging.getLogger(__name__)
_MOST_BYTES, _RECORD_BYTES, _VERDICT_BYTES = 32 * 10**6, 2**18, 600
_WARN_EVERY_S = 60


class Feedback(msgspec.Struct, kw_only=True, frozen=True, omit_defaults=True):
    """A record of the feedback topic. The latest one about an incident stands.

    Attributes
    ----------
    until
        When a benign verdict's mute ends, in epoch seconds. Null is never, and if it is left
        out, ``--mute-for`` decides.
    scope
        What a benign verdict mutes. If it is left out, a worker works it out from the incident.
    normal
        Whether a benign incident's edges were ordinary, and not odd but expected.
    labelled
        The events that were labelled with this verdict, so that a later one can take that back.
    completes
        Marks a worker's own record, which fixes the scope and the end of the verdict at that
        offset, since the alerts topic does not keep its incident for ever.
    """

    incident: Annotated[str, Meta(min_length=1, max_length=100)]
    verdict: Literal["benign", "confirmed", "undo"]
    by: Annotated[str, Meta(max_length=100)] = ""
    note: Annotated[str, Meta(max_length=1000)] = ""
    until: Annotated[float, Meta(ge=0, le=1e11)] | UnsetType | None = UNSET
    scope: Scope | None = None
    normal: bool = False
    labelled: list[dict[str, str]] = []
    completes: int | None = None

    @property
    def odd(self) -> bool | None:
        """What it says of the incident's edges, if anything."""
        return {"confirmed": True, "benign": False if self.normal else None}.get(self.verdict)


class Verdict(msgspec.Struct, kw_only=True):
    """The feedback that stands for an incident, with when it was given and where it lies.

    ``is_outgrown`` says that this process has let through a later alert of the incident.
    """

    incident: str
    verdict: str
    by: str
    note: str
    at: float
    until: float | None
    scope: Scope | None
    labelled: list[dict[str, str]]
    offset: int
    nbytes: int
    is_outgrown: bool = False

    def is_mute(self, now: float) -> bool:
        """Whether it calls for quiet at a time."""
        return self.verdict == "benign" and (self.until is None or now < self.until)


def expiry(span: str, start: float) -> float | None:
    """When a mute of a given length ends, if it does."""
    return start + span_s if (span_s := mute_span_s(span)) < math.inf else None


def publish(client: Client, settings: Settings, feedback: Feedback) -> None:
    """Add a record to the feedback topic, and return once Kafka holds it."""
    topic, value = OwnTopics.of(settings).feedback, msgspec.json.encode(feedback)
    if len(value) > _RECORD_BYTES:
        raise InputError(f"the feedback is over {_RECORD_BYTES:,} bytes long, with its nodes' ids")
    topic.ensure(client)
    with closing(client.producer(topic.name)) as producer:
        producer.send(topic.name, [value], [feedback.incident.encode()])
        producer.flush()


class Verdicts:
    """The verdicts that stand. At a limit on memory the oldest go, and active mutes last.

    Attributes
    ----------
    version
        Rises with every change.
    rejected
        How many records were not feedback.
    """

    def __init__(self, settings: Settings) -> None:
        self._mute_for, self._lock = settings.mute_for, Lock()
        self._verdicts: dict[str, Verdict] = {}
        self._benign: dict[str, Verdict] = {}
        self._bytes = self.version = self.rejected = 0
        self._warned_at = -math.inf

    def add(self, record: Record) -> None:
        """Take in a record of the feedback topic. A bad one is counted, and changes nothing."""
        if is_label(record.value):  # those are for the slots' owners
            return
        try:
            if len(record.value) > _RECORD_BYTES:
                raise ValueError(f"it is over {_RECORD_BYTES:,} bytes long")
            feedback = msgspec.json.decode(record.value, type=Feedback)
        except (ValueError, RecursionError) as error:
            self.rejected += 1
            if time.monotonic() - self._warned_at > _WARN_EVERY_S:
                self._warned_at = time.monotonic()
                _log.warning("Passed over offset %d of the feedback: %.200s", record.offset, error)
            return
        with self._lock:
            if feedback.completes is None:
                self._replace(feedback, record)
            else:
                self._complete(feedback, record)
            if self._bytes > _MOST_BYTES:
                self._shrink()
            self.version += 1

    def get(self, incident: str) -> Verdict | None:
        """The verdict on an incident, if there is one."""
        return self._verdicts.get(incident)

    def mutes(self) -> list[Verdict]:
        """The benign verdicts that have not expired, oldest first."""
        now = time.time()
        return [each for each in self._benign.copy().values() if each.is_mute(now)]

    def covering(self, alert: Alert) -> Verdict | None:
        """The mute that covers an alert, if one does."""
        return next(
            (each for each in self.mutes() if each.scope and each.scope.covers(alert)), None
        )

    def scope(self, incident: str) -> Scope | None:
        """What the verdict on an incident mutes, while it does."""
        found = self._benign.get(incident)
        return found.scope if found and found.is_mute(time.time()) else None

    def is_quiet(self, incident: str, edges: int) -> bool:
        """Whether an incident that this process scores is benign, and has not outgrown that."""
        scope, found = self.scope(incident), self.get(incident)
        return bool(scope and found and edges <= scope.max_edges and not found.is_outgrown)

    def _complete(self, feedback: Feedback, record: Record) -> None:
        known = self._benign.get(feedback.incident)
        if known and known.offset == feedback.completes and not known.scope:
            known.scope, known.nbytes = feedback.scope, known.nbytes + _cost(record)
            known.until = known.until if feedback.until is UNSET else feedback.until
            self._bytes += _cost(record)

    def _replace(self, feedback: Feedback, record: Record) -> None:
        self._remove(name := feedback.incident)
        if feedback.verdict == "undo":
            return
        is_benign = feedback.verdict == "benign"
        until = expiry(self._mute_for, record.at) if feedback.until is UNSET else feedback.until
        self._verdicts[name] = verdict = Verdict(
            incident=name,
            verdict=feedback.verdict,
            by=feedback.by,
            note=feedback.note,
            at=record.at,
            until=until if is_benign else None,
            scope=feedback.scope if is_benign else None,
            labelled=feedback.labelled,
            offset=record.offset,
            nbytes=_VERDICT_BYTES + _cost(record),
        )
        self._bytes += verdict.nbytes
        if is_benign:
            self._benign[name] = verdict

    def _remove(self, incident: str) -> None:
        self._benign.pop(incident, None)
        if gone := self._verdicts.pop(incident, None):
            self._bytes -= gone.nbytes

    def _shrink(self) -> None:
        now = time.time()
        for verdict in sorted(self._verdicts.values(), key=lambda each: each.is_mute(now)):
            if self._bytes <= _MOST_BYTES * 7 // 8:
                return
            self._remove(verdict.incident)


def _cost(record: Record) -> int:
    return 4 * len(record.value)  # short ids take several times their length as objects
