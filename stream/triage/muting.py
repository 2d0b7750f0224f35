"""A slot's mute: the present one while it is live, and in a replay the one of that time.

A muted alert spends no budget and opens nothing, so muting is a choice that a replay must repeat.
The alerts topic is the record of it: an alert that is not there was muted.
"""

import math
import time
from contextlib import closing
from threading import Event

from detectors.alerts.alert import Alert, Mute
from stream.kafka.client import TRANSACTION_MS, Client
from stream.kafka.topics import OwnTopics
from stream.settings import Settings
from stream.triage.index import decode
from stream.triage.tail import Tail

_CLOCK_SKEW_S, _POLL_S = 3600, 0.1
_SETTLED_S = 2 * TRANSACTION_MS / 1000


class Muting:
    """Call it with an alert to learn whether to hold that back."""

    def __init__(self, live: Mute) -> None:
        self._live = live
        self._published: dict[tuple[str, int], int] | None = None

    def __call__(self, alert: Alert) -> bool:
        if self._published is None:
            return self._live(alert)
        # A muted alert is offered again, under the same sequence, when its incident has grown.
        return alert.edges < self._published.get((alert.id, alert.sequence), math.inf)

    def replay(self, client: Client, settings: Settings, since: float, stop: Event) -> None:
        """From now on, hold back whatever was not published after a wall-clock time."""
        if self._published is not None:
            return
        self._published, topic = {}, OwnTopics.of(settings).alerts.name
        partitions = client.partitions(topic)
        written = client.offsets(topic, partitions, "written")
        start = client.offsets(topic, partitions, round(max(since - _CLOCK_SKEW_S, 0) * 1000))
        start = {each: written[each] if at < 0 else at for each, at in start.items()}
        deadline = time.monotonic() + _SETTLED_S
        with closing(Tail(client, topic, start)) as tail:
            while True:
                for alert in filter(None, map(decode, tail.read(stop))):
                    if alert.status in ("opened", "updated"):
                        self._published[alert.id, alert.sequence] = alert.edges
                # Another slot's open transaction hides what this one committed after it began.
                is_whole = all(tail.positions[each] >= written[each] for each in partitions)
                if is_whole or stop.wait(_POLL_S):
                    return
                if time.monotonic() > deadline:
                    raise client.cluster.fault(f"read {topic}", None, passing=True)

    def go_live(self) -> None:
        """The replay is over."""
        self._published = None
