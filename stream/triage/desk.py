"""A process's view of the feedback and the incidents, kept up to date from their topics."""

import logging
import math
import time
from collections import Counter, OrderedDict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from threading import Event, Lock, Thread
from typing import Any

import msgspec

from detectors.alerts.alert import Alert
from stream.kafka.client import Client
from stream.kafka.topics import DAY_S, OwnTopics
from stream.labels.records import UNDO, event_of
from stream.labels.topic import given, send
from stream.settings import Settings
from stream.settings.values import size_bytes, span_s
from stream.triage.index import Index
from stream.triage.scopes import Scope, known_mute
from stream.triage.tail import Patience, Tail
from stream.triage.verdicts import Feedback, Verdict, Verdicts, publish

_log = logging.getLogger(__name__)
_LOOK_EVERY_S, _WAKING_S = 0.5, 1.5
_WATCHED_S = 150  # a browser wakes a hidden tab only once a minute
_INDEX_PART, _MOST_INDEX_BYTES, _SHOWN_S = 16, 256 * 10**6, 30 * DAY_S
_REMEMBERED, _MOST_LABELLED = 10_000, 50


class Desk:
    """The alerts topic is read only while someone is looking, or a verdict needs its incident.

    Attributes
    ----------
    muted
        How many alerts this process has held back.
    quieted
        Those, for each benign incident whose mute held them back.
    """

    def __init__(self, client: Client, settings: Settings) -> None:
        self._client, self._settings, topics = client, settings, OwnTopics.of(settings)
        self._is_known = known_mute(settings)
        self.verdicts = Verdicts(settings)
        self.index = Index(min(size_bytes(settings.memory) // _INDEX_PART, _MOST_INDEX_BYTES))
        self._shown_s = min(span_s(settings.max_age) if settings.max_age else math.inf, _SHOWN_S)
        self._feedback, self._feedback_lock = Tail(client, topics.feedback.name), Lock()
        self._alerts, self._alerts_lock = Tail(client, topics.alerts.name), Lock()
        self._patience = Patience(topics.feedback.name), Patience(topics.alerts.name)
        self._stop, self._watched_at = Event(), -math.inf
        self._sought: set[tuple[str, int]] = set()
        self._held: OrderedDict[tuple[str, int], None] = OrderedDict()
        self._held_lock = Lock()
        self._loaded, self.muted = Event(), 0
        self.quieted: Counter[str] = Counter()

    @property
    def is_loaded(self) -> bool:
        """Whether the alerts topic has been read to its end since someone began to look."""
        return self._loaded.is_set()

    @property
    def fault(self) -> str | None:
        """Why this view may be out of date, if it may."""
        return next((each.fault for each in self._patience if each.fault), None)

    @contextmanager
    def following(self) -> Iterator[None]:
        """Read all feedback so far, and go on in the background for the length of a block."""
        try:
            self.read_feedback()
            self._keep_up()
            works = self.read_feedback, self._keep_up
            threads = [
                Thread(target=each.repeat, args=(work, self._stop, _LOOK_EVERY_S), daemon=True)
                for each, work in zip(self._patience, works, strict=True)
            ]
            for thread in threads:
                thread.start()
            try:
                yield
            finally:
                self._stop.set()
                for thread in threads:
                    thread.join()
        finally:
            self.close()

    def close(self) -> None:
        """Disconnect."""
        self._feedback.close()
        self._alerts.close()

    def read_feedback(self) -> None:
        """Catch up with the feedback topic."""
        with self._feedback_lock:
            for record in self._feedback.read(self._stop):
                self.verdicts.add(record)
            self._feedback.close()  # feedback is rare, and an idle consumer is not free

    def read_alerts(self) -> None:
        """Catch up with the alerts topic."""
        with self._alerts_lock:
            for record in self._alerts.read(self._stop):
                if record.at > time.time() - self._shown_s:
                    self.index.add(record)
            self._loaded.set()

    def watch(self) -> None:
        """Keep the incidents fresh for a while. If they are stale, wait a moment for them."""
        was_watched, self._watched_at = self._is_watched(), time.monotonic()
        if not was_watched:
            self._loaded.clear()
            self._loaded.wait(_WAKING_S)

    def give(self, feedback: Feedback) -> None:
        """Publish feedback. It is in force here when this returns."""
        publish(self._client, self._settings, feedback)
        self.read_feedback()

    def judge(self, feedback: Feedback) -> int:
        """Give a person's verdict, and label the edges that its incident quotes. Says how many.

        Those that an earlier verdict labelled take the new label too, or lose theirs.
        """
        OwnTopics.of(self._settings).feedback.ensure(self._client)
        self.read_feedback()
        before, incident = self.verdicts.get(feedback.incident), self.index.get(feedback.incident)
        events = list(before.labelled) if before else []
        if incident and feedback.odd is not None:
            graph = {"graph": incident.graph} if incident.graph else {}
            for event in filter(None, map(event_of, incident.alert().samples)):
                if event | graph not in events and len(events) < _MOST_LABELLED:
                    events.append(event | graph)
        # The topic must list an event under the verdict for as long as it may have its label.
        if feedback.odd is None:
            self.label([each | {"odd": UNDO} for each in events])
            self.give(feedback)
            return 0
        self.give(msgspec.structs.replace(feedback, labelled=events))
        self.label([each | {"odd": feedback.odd} for each in events])
        return len(events)

    def label(self, labels: Sequence[Mapping[str, Any]]) -> None:
        """Publish a person's labels."""
        if labels:
            send(self._client, self._settings, given(labels, self._settings))

    def mute(self, alert: Alert) -> bool:
        """Whether to hold an alert back now. One that is offered again is counted once."""
        verdict = None
        if not (self._is_known(alert) or (verdict := self.verdicts.covering(alert))):
            if own := self.verdicts.get(alert.id):
                own.is_outgrown = True
            return False
        with self._held_lock:
            if (alert.id, alert.sequence) not in self._held:
                self._held[alert.id, alert.sequence] = None
                self.muted += 1
                self.quieted.update([verdict.incident] if verdict else [])
            if len(self._held) > _REMEMBERED:
                self._held.popitem(last=False)
            if len(self.quieted) > _REMEMBERED:
                active = {each.incident for each in self.verdicts.mutes()}
                self.quieted = Counter({each: self.quieted[each] for each in active})
        return True

    def _is_watched(self) -> bool:
        return time.monotonic() - self._watched_at < _WATCHED_S

    def _keep_up(self) -> None:
        self.index.erase(time.time() - self._shown_s)
        bare = {(v.incident, v.offset): v for v in self.verdicts.mutes() if not v.scope}
        fresh = [verdict for key, verdict in bare.items() if key not in self._sought]
        if fresh or self._is_watched():
            self.read_alerts()
        else:
            with self._alerts_lock:
                self._alerts.close()
        for verdict in fresh:
            self._complete(verdict)
        self._sought = set(bare)

    def _complete(self, verdict: Verdict) -> None:
        """Give a verdict the scope of its incident as it stood when the verdict was given."""
        if not (incident := self.index.get(verdict.incident)):
            _log.warning("Feedback names the incident %r, which is not known", verdict.incident)
            return
        steps = [step for step in incident.steps if step.at <= verdict.at] or incident.steps[:1]
        scope = Scope.of(incident, steps[-1])
        said = Feedback(incident=incident.id, verdict="benign", scope=scope, until=verdict.until)
        self.give(msgspec.structs.replace(said, completes=verdict.offset))
