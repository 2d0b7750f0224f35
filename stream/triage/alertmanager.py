"""Open incidents as Alertmanager's alerts, which fire for as long as they are sent again."""

import math
import time
from collections.abc import Iterator
from datetime import UTC, datetime
from typing import Any
from urllib.parse import urlencode

import msgspec

from detectors.alerts.alert import Alert
from stream.settings import Settings
from stream.triage.receiver import Receiver
from stream.triage.text import printable
from stream.triage.verdicts import Verdicts

_RESEND_S, _LEASE_S = 60, 600
_LEAST_FIRING_S = 300  # Alertmanager tells nobody of an alert that ends within its group_wait
_ABANDONED_S = 2 * 86_400
_BATCH, _LONGEST_TEXT = 100, 1000


class Firing(msgspec.Struct, kw_only=True):
    """An incident that is not yet resolved, and the labels under which it was last sent."""

    labels: dict[str, str]
    annotations: dict[str, str]
    alert: Alert
    opened_at: float
    heard_at: float
    first_sent_at: float | None = None
    sent_labels: dict[str, str] | None = None


class Alertmanager:
    """Keeps an Alertmanager in step with the incidents in ``firing``, which its caller stores."""

    def __init__(
        self, settings: Settings, receiver: Receiver, verdicts: Verdicts, firing: dict[str, Firing]
    ) -> None:
        self._settings, self._receiver, self._verdicts = settings, receiver, verdicts
        self._firing = firing
        self._changed: set[str] = set()
        self._resent_at, self._version = -math.inf, verdicts.version

    def take(self, alert: Alert, at: float, *, is_history: bool) -> None:
        """Note an alert published at a time. What ended before the first start never fires."""
        known = self._firing.get(alert.id)
        has_ended = alert.status in ("closed", "merged")
        if is_history and has_ended and not (known and known.sent_labels):
            self._firing.pop(alert.id, None)
            return
        labels = {
            "alertname": "OddedgeIncident",
            "service": self._settings.name,
            "incident": alert.id,
            "severity": alert.severity,
            "backfill": str(alert.backfill).lower(),
        } | ({"graph": _text(alert.graph)} if alert.graph else {})
        self._changed.add(alert.id)
        self._firing[alert.id] = Firing(
            labels=labels,
            annotations={
                "summary": _text(alert.summary),
                "description": "\n".join(_text(reason.text) for reason in alert.reasons),
                "shape": alert.shape,
            },
            alert=msgspec.structs.replace(alert, reasons=[], samples=[], profiles=[]),
            opened_at=known.opened_at if known else min(at, time.time()),
            heard_at=time.time(),
            first_sent_at=known.first_sent_at if known else None,
            sent_labels=known.sent_labels if known else None,
        )

    def send(self) -> bool:
        """Send what has changed, and every minute all of it. Says whether there was anything."""
        if (
            time.monotonic() - self._resent_at >= _RESEND_S
            or self._version != self._verdicts.version
        ):
            self._resent_at, self._version = time.monotonic(), self._verdicts.version
            self._changed = set(self._firing)
        names = [name for name in self._firing if name in self._changed]
        for start in range(0, len(names), _BATCH):
            self._send(names[start : start + _BATCH])
        self._changed.clear()
        return bool(names)

    def _send(self, names: list[str]) -> None:
        now = time.time()
        fires = {name: self._fires(name, now) for name in names}
        if alerts := [each for name in names for each in self._alerts(name, fires[name], now)]:
            self._receiver.post(msgspec.json.encode(alerts))
        for name in names:
            firing = self._firing[name]
            if time.time() - now > _RESEND_S:  # it was held up so long that its lease is short
                self._resent_at = -math.inf
            firing.first_sent_at = firing.first_sent_at or time.time()
            firing.sent_labels = firing.labels if fires[name] else None
            if not fires[name] and _has_ended(firing, now):
                del self._firing[name]

    def _fires(self, name: str, now: float) -> bool:
        firing = self._firing[name]
        scope = self._verdicts.scope(name)
        if firing.alert.status == "merged" or (scope and scope.covers(firing.alert)):
            return False
        return not _has_ended(firing, now) or now - (firing.first_sent_at or now) < _LEAST_FIRING_S

    def _alerts(self, name: str, fires: bool, now: float) -> Iterator[dict[str, Any]]:
        firing = self._firing[name]
        shared = {"annotations": firing.annotations, "startsAt": _stamp(firing.opened_at)}
        if url := self._settings.console_url:
            shared["generatorURL"] = f"{url.rstrip('/')}/#/incident?{urlencode({'id': name})}"
        # Labels are an alert's identity, so a new severity ends one alert and begins another.
        if firing.sent_labels and not (fires and firing.sent_labels == firing.labels):
            yield shared | {
                "labels": firing.sent_labels,
                "endsAt": _stamp(max(now, firing.opened_at)),
            }
        if fires:
            yield shared | {"labels": firing.labels, "endsAt": _stamp(now + _LEASE_S)}


def _has_ended(firing: Firing, now: float) -> bool:
    return firing.alert.status in ("closed", "merged") or now - firing.heard_at > _ABANDONED_S


def _text(text: str) -> str:
    return printable(text[:_LONGEST_TEXT])


def _stamp(seconds: float) -> str:
    return datetime.fromtimestamp(seconds, UTC).isoformat()
