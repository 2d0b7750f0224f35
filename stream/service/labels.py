"""A slot's labels: when those on the feedback topic are due, and how the journal keeps them.

A label waits until the input that was there on its arrival has been scored. So it affects no
earlier event, and finds its own however far behind the service is. Slot 0 judges that. The slots
that it routes to follow its journal, and wait in turn for what it had sent them.
"""

import logging
import math
import time
from collections import Counter
from typing import NamedTuple

import polars as pl

from stream.checkpoint.journal import Bookmark
from stream.kafka.client import Offsets, has_reached
from stream.kafka.topics import OwnTopics, read_back
from stream.labels.outcomes import report, why_unlearned
from stream.labels.records import decoded, is_label, keyed
from stream.runtime.graphs import Graphs, slots_of
from stream.service.sinks import Sinks
from stream.service.slots import Service
from stream.service.sources import Stray

_log = logging.getLogger(__name__)
_LOOK_EVERY_S, _REPORT_EVERY_S = 2, 60
_MOST_RECORDS, _MOST_BYTES = 10_000, 2 * 10**6  # keeps an entry well under Kafka's record size


class _Gate(NamedTuple):
    """The feedback up to some offsets is due once the slot has read its own topic up to others."""

    feedback: Offsets
    after: Offsets


class Tutor:
    """Gives a slot's graphs their labels, between a transaction's edges and its commit.

    Make it before the slot's reader, so that one which stops at the input's end gets past the
    first gate.

    Attributes
    ----------
    read
        How far the feedback has been dealt with.
    """

    def __init__(self, service: Service, slot: int, read: Bookmark | None) -> None:
        self._service, self._slot, self._settings = service, slot, service.settings
        self._client, self._topic = service.client, OwnTopics.of(self._settings).feedback.name
        self._learns = not why_unlearned(self._settings)
        self.read, self._topic_id = read, ""
        self._gate: _Gate | None = None
        self._untold: Counter[str] = Counter()
        self._told_at = -math.inf
        self.look()
        self._owed = Bookmark(self._topic_id, self._gate.feedback if self._gate else {})

    def is_owing(self, committed: Bookmark | None) -> bool:
        """Whether a commit falls short of the feedback that was there at the start."""
        owed = self._owed.offsets if self._owed.topic_id == self._topic_id else {}
        is_here = committed and committed.topic_id == self._topic_id
        return not has_reached(committed.offsets if committed and is_here else {}, owed)

    def look(self) -> None:
        """Note any new feedback, and what must be scored before it."""
        self._looked_at, client, slot = time.monotonic(), self._client, self._slot
        if self._gate or (slot and not self._learns) or not (found := client.describe(self._topic)):
            return
        if self.read and self.read.topic_id != found.id:
            self.read = None
        self._topic_id, read = found.id, self.read.offsets if self.read else {}
        end = client.offsets(self._topic, found.partitions, "end")
        if slot and not has_reached(read, end):
            routed = (last := self._service.journal(0).last()) and last.entry.feedback
            end = routed.offsets if routed and routed.topic_id == found.id else {}
        if not has_reached(read, end):
            self._gate = _Gate(end, self._written() if self._learns else {})

    def is_due(self, offsets: Offsets) -> bool:
        """Whether there is feedback to deal with, now that the slot has read so far."""
        if time.monotonic() - self._looked_at >= _LOOK_EVERY_S:
            self.look()
        if time.monotonic() - self._told_at >= _REPORT_EVERY_S:
            self.report()
        return self._gate is not None and has_reached(offsets, self._gate.after)

    def teach(self, graphs: Graphs, sinks: Sinks) -> bytes:
        """Deal with some of what is due. Gives the labels, packed for :func:`repeat`."""
        found = self._fetch()
        records, faults = decoded([each.value for each in found], self._settings)
        labels, outcomes = keyed(records, self._settings), Counter[str]()
        if not self._slot:
            sinks.rejected_labels([found[row]._replace(reason=why) for row, why in faults])
            outcomes.update(rejected=len(faults), ignored=0 if self._learns else len(labels))
        if not self._learns or self._service.routes(self._slot):
            labels = labels.clear()
        elif self._slot:
            labels = labels.filter(slots_of(labels["graph"], self._settings) == self._slot)
        used = graphs.teach(labels) if len(labels) else 0
        outcomes.update(used=used, unknown=len(labels) - used)
        sinks.tally.labels += outcomes
        self._untold += outcomes
        return labels.write_ipc_stream(None, compression="zstd").getvalue() if len(labels) else b""

    def report(self) -> None:
        """Log what has become of labels since this last did."""
        if self._untold:
            report(self._untold, self._settings)
            self._untold, self._told_at = Counter(), time.monotonic()

    def _written(self) -> Offsets:
        if not self._slot:
            return self._service.binding.lanes.offsets(self._client, "end")
        graphs = OwnTopics.of(self._settings).graphs.name
        return self._client.offsets(graphs, [self._slot - 1], "written")

    def _fetch(self) -> list[Stray]:
        """The next labels before the gate, which goes once all are read."""
        assert self._gate, "is_due comes first"
        found: list[Stray] = []
        offsets, size = dict(self.read.offsets if self.read else {}), 0
        self.read, end = Bookmark(self._topic_id, offsets), self._gate.feedback
        for partition, first in self._client.offsets(self._topic, end, "first").items():
            if 0 < (start := offsets.get(partition, 0)) < first:
                _log.warning("Kafka deleted %d offsets of %s unread", first - start, self._topic)
            for offset, value in read_back(self._client, self._topic, partition, start):
                if offset >= end[partition]:
                    break
                if len(found) >= _MOST_RECORDS or size >= _MOST_BYTES:
                    offsets[partition] = offset
                    return found
                if is_label(value):
                    found.append(Stray(partition, offset, None, value))
                    size += len(value)
            offsets[partition] = max(start, end[partition])
        self._gate = None
        return found


def repeat(packed: bytes, graphs: Graphs) -> None:
    """Teach a journal entry's labels again. The feedback topic need no longer hold them."""
    if packed:
        graphs.teach(pl.read_ipc_stream(packed))
