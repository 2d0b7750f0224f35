"""A slot's open transaction: what it has written, and how much."""

import logging
import math
import time

import msgspec
import polars as pl

from detectors.alerts.alert import Alert
from stream.checkpoint.binding import slot_count
from stream.kafka.client import Client, Note, Offsets
from stream.kafka.lanes import Lanes
from stream.kafka.topics import OwnTopics, Topic
from stream.runtime.graphs import Taken, slots_of
from stream.runtime.needs import has_findings
from stream.runtime.outputs import json_records, scored
from stream.serve.metrics import Tally
from stream.service.sources import Stray, blocks
from stream.settings import Settings

_log = logging.getLogger(__name__)
_PAYLOAD_BYTES = 65_536
_WARN_EVERY_S = 60


def outputs(settings: Settings) -> list[Topic]:
    """The topics that users read, and the one that they write."""
    own = OwnTopics.of(settings)
    asked = [own.scores] * settings.scores + [own.findings] * has_findings(settings)
    return [own.alerts, own.rejected, own.feedback, *asked]


class Sinks:
    """Making one fences the slot's earlier owners. Readers see nothing until it commits.

    Attributes
    ----------
    tally
        What the open transaction holds.
    """

    def __init__(self, client: Client, settings: Settings, slot: int) -> None:
        self._settings = settings
        self._topics = own = OwnTopics.of(settings)
        used = [*outputs(settings), own.journal] + [own.graphs] * (slot_count(settings) > 1)
        self._producer = client.transactions(
            settings.transaction_id(slot), settings.group_id, *(topic.name for topic in used)
        )
        # The group's offsets are only for watching lag. A stage's hop is quicker without them.
        self._tells_group = not (slot and settings.shards)
        self.tally = Tally()
        self._warned_at = -math.inf

    def alerts(self, alerts: list[Alert]) -> None:
        """Write alerts, keyed by their incident."""
        keys = [alert.id.encode() for alert in alerts]
        self._producer.send(self._topics.alerts.name, map(msgspec.json.encode, alerts), keys)
        self.tally.alerts += alerts

    def results(self, taken: Taken) -> None:
        """Write the alerts, and each edge's score if the settings ask for it."""
        edges, results = taken.edges, taken.results
        self.tally.scored += taken.scored
        self.tally.skipped += taken.duplicates
        self.alerts(results.alerts)
        if edges.is_empty():
            return
        self.tally.results.append((results, time.time() - edges["produced"].to_numpy()))
        if self._settings.scores:
            self._producer.send(self._topics.scores.name, json_records(scored(edges, results)))

    def findings(self, table: pl.DataFrame) -> None:
        """Write a window method's findings on one snapshot."""
        self._producer.send(self._topics.findings.name, json_records(table))
        name, flagged = table["detector"][0], int(table["flagged"].sum())
        self.tally.findings.update({(name, "true"): flagged, (name, "false"): len(table) - flagged})

    def route(self, events: pl.DataFrame) -> None:
        """Send each event on to the slot of its graph."""
        slots = slots_of(events["graph"], self._settings)
        for slot in set(pl.Series(slots).unique()):
            own = blocks(events.filter(slots == slot))
            self._producer.send(self._topics.graphs.name, own, partition=slot - 1)

    def letters(self, letters: list[tuple[int, bytes]]) -> None:
        """Send a stage's letters, each to its partition."""
        for partition, letter in letters:
            self._producer.send(self._topics.graphs.name, [letter], partition=partition)

    def strays(self, strays: list[Stray], lanes: Lanes) -> None:
        """Account for records that are no events: say where each bad one is, and what is wrong."""
        rejected = [stray for stray in strays if stray.reason]
        self.tally.rejected += len(rejected)
        self.tally.skipped += len(strays) - len(rejected)
        self._reject(rejected, lanes)

    def rejected_labels(self, strays: list[Stray]) -> None:
        """Say the same of the feedback topic's malformed labels."""
        self._reject(strays, Lanes.of(self._topics.feedback.name))

    def _reject(self, strays: list[Stray], lanes: Lanes) -> None:
        if not (rejected := [self._told(stray, lanes) for stray in strays]):
            return
        self._producer.send(self._topics.rejected.name, map(msgspec.json.encode, rejected))
        if time.monotonic() - self._warned_at > _WARN_EVERY_S:
            self._warned_at = time.monotonic()
            _log.warning(
                "Rejected offset %d of partition %d of %s: %s. %s lists every rejected record",
                *map(rejected[0].get, ("offset", "partition", "topic", "reason")),
                self._topics.rejected.name,
            )

    def commit(self, note: Note, lanes: Lanes, read: Offsets) -> int:
        """Commit all of it, with a journal entry and the offsets read. Gives the entry's offset."""
        offset = self._producer.commit(note, lanes.topics, read if self._tells_group else {})
        self.tally = Tally()
        return offset

    def close(self) -> None:
        """Disconnect. The slot's next owner aborts whatever is still open."""
        self._producer.close()

    def _told(self, stray: Stray, lanes: Lanes) -> dict[str, object]:
        topic, partition = lanes.place(stray.lane)
        record: dict[str, object] = {
            "reason": stray.reason,
            "topic": topic,
            "partition": partition,
            "offset": stray.offset,
        }
        if self._settings.rejected_payload:
            record["payload"] = stray.value[:_PAYLOAD_BYTES].decode(errors="backslashreplace")
        return record
