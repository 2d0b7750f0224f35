"""``oddedge alerts``: read the alerts topic."""

from collections.abc import Iterator
from contextlib import closing
from datetime import datetime, timedelta
from threading import Event

from detectors.alerts.alert import Alert
from stream.kafka.client import Client
from stream.kafka.topics import OwnTopics
from stream.settings import Settings
from stream.triage.index import decode
from stream.triage.tail import Patience, Tail
from stream.triage.text import printable

_LOOK_EVERY_S, _REASONS_SHOWN = 0.25, 2


def follow(client: Client, settings: Settings, stop: Event, *, until_end: bool) -> Iterator[Alert]:
    """Give the retained alerts, and then new ones as they come, through any outage of Kafka."""
    with closing(Tail(client, OwnTopics.of(settings).alerts.name)) as tail:
        yield from filter(None, map(decode, tail.read(stop)))
        patience = Patience(tail.topic)
        while not until_end and patience.rest(stop, _LOOK_EVERY_S):
            with patience.trying():
                yield from filter(None, map(decode, tail.read(stop)))


def describe(alert: Alert) -> str:
    """An alert as a line and its main reasons, with any control character spelled out."""
    summary = f"into {alert.merged_into}" if alert.merged_into else alert.summary
    lines = [f"{utc(alert.last_time)}  {alert.status:7}  {alert.severity:8}  {alert.id}  {summary}"]
    lines += (
        f"    {reason.text}" for reason in alert.reasons[:_REASONS_SHOWN] if not alert.merged_into
    )
    return "\n".join(map(printable, lines))


def utc(seconds: float) -> str:
    """A time as people read it."""
    try:
        return f"{datetime(1970, 1, 1) + timedelta(seconds=seconds):%Y-%m-%d %H:%M:%S}Z"
    except OverflowError:
        return f"{seconds:.0f} s"
