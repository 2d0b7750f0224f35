"""Catching a wrong field mapping before it has cost any events."""

import logging
import time
from typing import Any

from stream.errors import InputError
from stream.ingest.fields import Fields
from stream.ingest.json_records import objects
from stream.kafka.client import Consumer, Offsets
from stream.service.reader import POLL_S, Intake
from stream.settings import Settings

_log = logging.getLogger(__name__)
_SAMPLED_RECORDS = 500
_TELLING_AT_START, _TELLING_LATER = 3, 20


class MappingCheck:
    """Stops the service if a mapped field is in none of the topic's events.

    All of them would be rejected and passed over, and mending the mapping would not bring them
    back. Once one edge has been scored, the mapping is trusted.
    """

    def __init__(self, settings: Settings) -> None:
        self._settings, self._fields = settings, Fields.of(settings)
        self._trusted = False
        self._rejected: list[dict[str, Any]] = []

    @property
    def in_doubt(self) -> bool:
        """Whether the few events so far all lack a field, so that nothing should be committed."""
        try:
            self.decide()
        except InputError:
            return True
        return False

    def decide(self) -> None:
        """Judge by the few events so far, because the service cannot wait for more."""
        self._require(self._rejected, least=1)

    def trust(self) -> None:
        """Check no more."""
        self._trusted, self._rejected = True, []

    def sample(self, consumer: Consumer, first: Offsets, end: Offsets) -> None:
        """Judge by the oldest and the newest records that the topic holds."""
        events: list[dict[str, Any]] = []
        newest = {each: max(end[each] - _SAMPLED_RECORDS, at) for each, at in first.items()}
        for start in [first] if newest == first else [first, newest]:
            consumer.assign(start)
            values: list[bytes | None] = []
            deadline = time.monotonic() + self._settings.connect_timeout_s
            while len(values) < _SAMPLED_RECORDS and time.monotonic() < deadline:
                if all(at >= end[each] for each, at in consumer.positions().items()):
                    break
                for records in consumer.poll(POLL_S):
                    values += records.values[:_SAMPLED_RECORDS]
            events += objects(values)
        self._require(events, least=_TELLING_AT_START)
        self._trusted = len(events) >= _TELLING_AT_START
        if self._trusted and not any(self._settings.time in event for event in events):
            _log.warning("Events have no field 'time', so Kafka's timestamps stand in. See --time")

    def watch(self, intake: Intake) -> None:
        """Judge by what arrives, on a topic that had too little to sample."""
        if not self._trusted and intake.edges is None:
            self._rejected += objects(stray.value for stray in intake.strays)
            self._require(self._rejected, least=_TELLING_LATER)
        if intake.edges is not None or len(self._rejected) >= _TELLING_LATER:
            self.trust()

    def _require(self, events: list[dict[str, Any]], *, least: int) -> None:
        if len(events) >= least:
            seen = {name: None for event in events for name in event}
            optional = () if "time" in self._settings.model_fields_set else ["time"]
            self._fields.require(seen, f"the topic {self._settings.input}", optional=optional)
