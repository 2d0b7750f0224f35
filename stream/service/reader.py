"""A slot's topic as edges in order, with an account of every other record."""

import logging
import time
from collections import deque
from collections.abc import Callable, Collection
from dataclasses import dataclass
from threading import Event

import polars as pl

from stream.checkpoint.journal import Entry, Order, unpack
from stream.errors import InputError, OutOfRangeError
from stream.kafka.client import Client, Offsets
from stream.service.merge import Merger
from stream.service.sources import Events, Source, Stray

_log = logging.getLogger(__name__)
POLL_S, HOLD_S = 0.25, 1.0
STEP_EDGES = 50_000
_LOOK_BUSY_S, _LOOK_IDLE_S = 0.5, 3.0


@dataclass(frozen=True, slots=True)
class Intake:
    """What one poll gave."""

    edges: pl.DataFrame | None
    order: Order
    strays: list[Stray]


class Reader:
    """Reads from some offsets, to its present end or given ones or, if it ``follows``, for ever.

    Half of ``buffer_bytes`` is for the client to fetch ahead, and half for edges that wait their
    turn. ``on_lost`` hears how many offsets Kafka had deleted before they could be read.
    """

    def __init__(
        self,
        client: Client,
        source: Source,
        start: Offsets,
        *,
        follows: bool,
        buffer_bytes: int,
        on_lost: Callable[[int], None],
        end: Offsets | None = None,
    ) -> None:
        self._client, self._source, self._on_lost = client, source, on_lost
        self._held_bytes, self._merger = buffer_bytes // 2, Merger()
        self._positions, self._follows = dict(start), follows
        self._end = self._ends()
        self._positions = dict.fromkeys(self._end, 0) | self._positions
        self._end = self._end if end is None else dict.fromkeys(self._end, 0) | end
        self._backlog_end = dict(self._end)
        self._earlier: deque[tuple[float, Offsets]] = deque()
        self._looked_at, self._busy, self._has_more = time.monotonic(), False, False
        self._consumer = client.consumer(source.topic, strict=True, buffer_bytes=buffer_bytes // 2)
        self._consumer.assign(self._positions)

    @property
    def offsets(self) -> Offsets:
        """For each partition, the first offset that has not been handed on."""
        return self._positions | self._merger.first_held

    @property
    def held_bytes(self) -> int:
        """About how much memory the records that wait their turn take."""
        return self._merger.nbytes

    @property
    def done(self) -> bool:
        """Whether there is no more to read."""
        return not self._follows and not self.lag(self.offsets)

    def lag(self, offsets: Offsets) -> int:
        """How many offsets lie between some and the last known end."""
        return sum(max(end - offsets.get(each, 0), 0) for each, end in self._end.items())

    def read(self, timeout_s: float = POLL_S, most: int = STEP_EDGES) -> Intake:
        """Give up to about ``most`` edges whose turn has come, polling first if there are none."""
        if not self._has_more:
            self._poll(0 if self.done else timeout_s)
        behind = self._short_of(self._end)
        edges, order = self._merger.release(behind, self._overdue(behind), most)
        self._has_more = len(order) >= most
        strays = self._merger.strays()
        self._pause(self._full(behind))
        return Intake(edges, order, strays)

    def repeat(self, entry: Entry, stop: Event) -> pl.DataFrame | None:
        """Give the edges of a journal entry, as they were given then, unless stopped first."""
        while short := self._short_of(entry.offsets):
            if stop.is_set():
                return None
            self._pause(self._full(()) - short)
            self._poll(POLL_S)
        edges = self._merger.repeat(entry.offsets, unpack(entry.order))
        self._merger.strays(entry.offsets)
        return edges

    def close(self) -> None:
        """Disconnect."""
        self._consumer.close()

    def _short_of(self, offsets: Offsets) -> set[int]:
        return {each for each, offset in offsets.items() if self._positions[each] < offset}

    def _full(self, behind: Collection[int]) -> set[int]:
        return self._merger.full(self._held_bytes / len(self._positions), behind)

    def _pause(self, full: set[int]) -> None:
        finished = () if self._follows else self._positions.keys() - self._short_of(self._end)
        self._consumer.pause({*full, *finished})

    def _overdue(self, behind: set[int]) -> Offsets:
        """What has waited too long in the partitions that are live, having no backlog."""
        if not behind or not self._follows or self._short_of(self._backlog_end):
            self._earlier.clear()
            return {}
        now, read_then = time.monotonic(), {}
        self._earlier.append((now, dict(self._positions)))
        while self._earlier[0][0] <= now - (HOLD_S - 2 * POLL_S):
            read_then = self._earlier.popleft()[1]
        return {each: offset for each, offset in read_then.items() if each not in behind}

    def _poll(self, timeout_s: float) -> None:
        if time.monotonic() - self._looked_at >= (_LOOK_BUSY_S if self._busy else _LOOK_IDLE_S):
            self._look_ahead()
        try:
            polled = self._consumer.poll(timeout_s)
        except OutOfRangeError:
            self._pass_over_deleted()
            return
        for records in polled:
            self._busy = True
            if not self._follows:
                records = records.before(self._end[records.partition])
            if records.values:
                alone = len(self._positions) == 1
                self._merger.add(records.partition, *self._source.decode(records), alone=alone)
        for each, at in self._consumer.positions().items():
            at = at if self._follows else min(at, self._end[each])
            self._positions[each] = max(at, self._positions[each])

    def _ends(self) -> Offsets:
        """Where the topic ends now. This is also how a Kafka that has gone is noticed."""
        topic, partitions = self._source.topic, list(self._positions)
        if isinstance(self._source, Events):
            found = self._client.describe(topic)
            if not found or found.id != self._source.topic_id:
                raise InputError(
                    f"the topic {topic} has been deleted. Once it exists again, run "
                    "`oddedge state reset`, and the service will read it from its beginning"
                )
            partitions = found.partitions
        return self._client.offsets(topic, partitions, "end")

    def _look_ahead(self) -> None:
        end = self._ends()
        self._looked_at, self._busy = time.monotonic(), False
        if not self._follows:
            return
        if end.keys() - self._end.keys():
            _log.info("%s now has %d partitions", self._source.topic, len(end))
            self._positions = dict.fromkeys(end, 0) | self._positions
            self._consumer.assign(self._positions)
        self._end |= end

    def _pass_over_deleted(self) -> None:
        topic = self._source.topic
        self._look_ahead()
        first = self._client.offsets(topic, self._positions, "first")
        written = self._client.offsets(topic, self._positions, "written")
        for partition, at in self._positions.items():
            if at > written[partition]:
                raise InputError(
                    f"partition {partition} of {topic} now ends at offset {written[partition]:,}, "
                    f"before the {at:,} that was read: Kafka has lost records. Start again with "
                    "`oddedge state reset`"
                )
            if (gap := first[partition] - at) > 0:
                _log.warning(
                    "Kafka deleted %s records of %s, from offset %d of partition %d, before the "
                    "state took them in. Going on without them; a longer retention prevents this",
                    *(f"{gap:,}", topic, at, partition),
                )
                self._on_lost(gap)
                self._positions[partition] = first[partition]
        self._consumer.assign(self._positions)
