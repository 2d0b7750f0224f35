"""``oddedge alerts``: read the alerts topic."""

import logging
from collections.abc import Iterator
from contextlib import closing
from datetime import datetime, timedelta
from threading import Event

import msgspec

from detectors.alerts.alert import Alert
from stream.kafka.client import Client
from stream.kafka.topics import OwnTopics, existing
from stream.settings import Settings

_log = logging.getLogger(__name__)
_POLL_S, _REASONS_SHOWN = 0.2, 2


def follow(client: Client, settings: Settings, stop: Event, *, until_end: bool) -> Iterator[Alert]:
    """Give the retained alerts, and then new ones as they come. It commits nothing."""
    topic = OwnTopics.of(settings).alerts.name
    partitions = existing(
        client, topic, "`oddedge run` creates it; check that --name is the same for both"
    ).partitions
    end = client.offsets(topic, partitions, "end")
    with closing(client.consumer(topic)) as consumer:
        consumer.assign(client.offsets(topic, partitions, "first"))
        while not stop.is_set():
            if until_end and all(at >= end[number] for number, at in consumer.positions().items()):
                return
            for records in consumer.poll(_POLL_S):
                for offset, value in zip(records.offsets, records.values, strict=True):
                    try:
                        yield msgspec.json.decode(value or b"", type=Alert)
                    except (ValueError, RecursionError):
                        _log.warning("The record at offset %d of %s is not an alert", offset, topic)


def describe(alert: Alert) -> str:
    """An alert as a line and its main reasons, with any control character spelled out."""
    summary = f"into {alert.merged_into}" if alert.merged_into else alert.summary
    lines = [f"{utc(alert.last_time)}  {alert.status:7}  {alert.severity:8}  {alert.id}  {summary}"]
    lines += (
        f"    {reason.text}" for reason in alert.reasons[:_REASONS_SHOWN] if not alert.merged_into
    )
    return "\n".join(
        "".join(c if c.isprintable() else ascii(c)[1:-1] for c in line) for line in lines
    )


def utc(seconds: float) -> str:
    """A time as people read it."""
    try:
        return f"{datetime(1970, 1, 1) + timedelta(seconds=seconds):%Y-%m-%d %H:%M:%S}Z"
    except OverflowError:
        return f"{seconds:.0f} s"
