"""Writing to the service's own topics."""

import logging
import math
import time

import msgspec
import polars as pl

from detectors.alerts.alert import Alert
from detectors.pipeline import Results
from stream.ingest.fields import Fields
from stream.kafka.client import Client
from stream.kafka.topics import OwnTopics
from stream.runtime.outputs import json_records, scored
from stream.runtime.reader import Reject
from stream.settings import Settings

_log = logging.getLogger(__name__)
_PAYLOAD_BYTES = 65_536
_WARN_EVERY_S = 60


class Sinks:
    """The alerts, rejected and scores topics, which it creates if they are missing."""

    def __init__(self, client: Client, settings: Settings) -> None:
        self._settings, self._fields = settings, Fields.of(settings)
        self.topics = OwnTopics.of(settings.name)
        used = [self.topics.alerts, self.topics.rejected] + [self.topics.scores] * settings.scores
        for topic in used:
            topic.ensure(client)
        self._producer = client.producer(*(topic.name for topic in used))
        self._warned_at = -math.inf

    def alerts(self, alerts: list[Alert]) -> None:
        """Queue alerts, keyed by their incident."""
        keys = [alert.id.encode() for alert in alerts]
        self._producer.send(self.topics.alerts.name, map(msgspec.json.encode, alerts), keys)

    def scores(self, edges: pl.DataFrame, results: Results) -> None:
        """Queue each edge's results, if the settings ask for them."""
        if self._settings.scores:
            self._producer.send(
                self.topics.scores.name, json_records(scored(self._fields, edges, results))
            )

    def rejected(self, rejected: list[Reject]) -> None:
        """Queue where each bad record is and what is wrong with it."""
        if rejected and time.monotonic() - self._warned_at > _WARN_EVERY_S:
            self._warned_at = time.monotonic()
            _log.warning(
                "Rejected offset %d of partition %d: %s. %s lists every rejected record",
                rejected[0].offset,
                rejected[0].partition,
                rejected[0].reason,
                self.topics.rejected.name,
            )
        self._producer.send(self.topics.rejected.name, map(self._encode, rejected))

    def flush(self) -> None:
        """Return only when Kafka holds all that was queued."""
        self._producer.flush()

    def close(self) -> None:
        """Disconnect."""
        self._producer.close()

    def _encode(self, reject: Reject) -> bytes:
        record = {
            "reason": reject.reason,
            "topic": self._settings.input,
            "partition": reject.partition,
            "offset": reject.offset,
        }
        if self._settings.rejected_payload:
            record["payload"] = reject.value[:_PAYLOAD_BYTES].decode(errors="backslashreplace")
        return msgspec.json.encode(record)
