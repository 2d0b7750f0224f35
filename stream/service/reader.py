"""A slot's topic as events in order, with an account of every other record."""

import logging
import time
from collections import Counter, deque
from collections.abc import Callable, Collection
from dataclasses import dataclass
from threading import Event

import polars as pl

from stream.checkpoint.journal import Entry, Order, unpack
from stream.errors import InputError, OutOfRangeError, RegistryError
from stream.ingest.mapping.fields import Fields
from stream.kafka.client import Client, Offsets, Records
from stream.service.guard import Guard
from stream.service.merge import Merger
from stream.service.sources import Events, Source, Stray

_log = logging.getLogger(__name__)
POLL_S, HOLD_S = 0.25, 1.0
STEP_EDGES = 50_000
_LOOK_BUSY_S, _LOOK_IDLE_S = 0.5, 3.0
_RETRY_S = 2.0


@dataclass(frozen=True, slots=True)
class Intake:
    """What one poll gave."""

    events: pl.DataFrame | None
    order: Order
    strays: list[Stray]


class Reader:
    """Reads from some offsets, to its present end or given ones or, if it ``follows``, for ever.

    Half of ``buffer_bytes`` is for the client to fetch ahead, and half for edges that wait their
    turn. ``on_lost`` hears how many offsets Kafka had deleted before they could be read. Here and
    in the merge, a partition is known by its lane.

    Attributes
    ----------
    resume
        Where each partition's rejections begin, if no event has come after them.
    kept_from
        Where partitions begin whose earlier records Kafka had deleted.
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
        guard: Guard | None = None,
    ) -> None:
        self._client, self._source, self._on_lost = client, source, on_lost
        self.lanes, self._guard = source.lanes, guard
        self.resume: Offsets = {}
        self.kept_from: Offsets = {}
        self._halts: dict[int, str] = {}
        self._undecoded: deque[Records] = deque()
        self._outage: str | None = None
        self._retry_at = 0.0
        self._held_bytes, self._merger = buffer_bytes // 2, Merger()
        self._positions, self._follows = dict(start), follows
        self._end = self._ends()
        self._positions = dict.fromkeys(self._end, 0) | self._positions
        self._end = self._end if end is None else dict.fromkeys(self._end, 0) | end
        self._backlog_end = dict(self._end)
        self._earlier: deque[tuple[float, Offsets]] = deque()
        self._looked_at, self._busy, self._has_more = time.monotonic(), False, False
        self._consumer = client.consumer(
            *self.lanes.topics, strict=True, buffer_bytes=buffer_bytes // 2
        )
        self._consumer.assign(self._positions)

    @property
    def offsets(self) -> Offsets:
        """For each partition, the first offset that has not been handed on."""
        doubted = self._guard.first_held if self._guard else {}
        return self._positions | doubted | self._merger.first_held

    @property
    def mappings(self) -> dict[str, Fields]:
        """How each topic's records are read."""
        return dict(self._source.mappings)

    @property
    def halted(self) -> int:
        """How many partitions are not read, because nearly all of their records are rejected."""
        return len(self._halts)

    @property
    def trouble(self) -> str | None:
        """Why some records are not being read, and what to do about it. It quotes no record."""
        if not self._halts:
            return self._outage
        ends = {lane: max(self._end[lane], self._positions[lane]) for lane in sorted(self._halts)}
        places = ((*self.lanes.place(lane), end) for lane, end in ends.items())
        return (
            f"{next(iter(self._halts.values()))}. Nothing from there on is committed, so mended "
            "settings will lose none of it. If it is garbage, start again with --step-over "
            + ",".join(f"{topic}:{partition}:{end}" for topic, partition, end in places)
        )

    @property
    def held_bytes(self) -> int:
        """About how much memory the records that wait their turn take."""
        return self._merger.nbytes

    @property
    def done(self) -> bool:
        """Whether there is no more to read."""
        ends = {
            lane: self._end[lane] for lane in self._halts if lane not in self._merger.first_held
        }
        return not self._follows and not self.lag(self.offsets | ends)

    def lag(self, offsets: Offsets) -> int:
        """How many offsets lie between some and the last known end."""
        return sum(max(end - offsets.get(each, 0), 0) for each, end in self._end.items())

    def is_behind(self, offsets: Offsets) -> bool:
        """Whether there are records after some offsets that can be read now."""
        return (
            not self._outage
            and self.lag(offsets | {each: self._end[each] for each in self._halts}) > 0
        )

    def unmapped(self, since: Offsets) -> Offsets:
        """Where a replay from some offsets must begin, so as not to map what went unmapped here."""
        now, mapped = self.offsets, self._source.mappings
        return {
            lane: min(at, now[lane])
            for lane, at in self._source.unmapped.items()
            if at > since.get(lane, 0) and self.lanes.place(lane)[0] in mapped
        }

    def read(self, timeout_s: float = POLL_S, most: int = STEP_EDGES) -> Intake:
        """Give up to about ``most`` edges whose turn has come, polling first if there are none."""
        if not self._has_more:
            self._poll(0 if self.done else timeout_s)
        behind = self._short_of(self._end)
        if self._guard:
            ended = () if self._follows else self._positions.keys() - behind
            for lane, held in self._guard.overdue(ended).items():
                self._merger.add(lane, *held, alone=len(self._positions) == 1)
        edges, order = self._merger.release(behind, self._overdue(behind), most)
        self._has_more = len(order) >= most
        strays = self._merger.strays()
        last = self._merger.last_given
        self.resume = {lane: at for lane, at in self.resume.items() if at > last(lane)}
        for stray in strays:
            if stray.reason and stray.offset > last(stray.lane):
                self.resume.setdefault(stray.lane, stray.offset)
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

    def look_ahead_if_due(self) -> None:
        """Now and then, learn where the topics end. Reading does this too."""
        if time.monotonic() - self._looked_at >= (_LOOK_BUSY_S if self._busy else _LOOK_IDLE_S):
            self._look_ahead()

    def close(self) -> None:
        """Disconnect."""
        self._consumer.close()

    def _short_of(self, offsets: Offsets) -> set[int]:
        short = {each for each, offset in offsets.items() if self._positions[each] < offset}
        return short - self._halts.keys()

    def _full(self, behind: Collection[int]) -> set[int]:
        return self._merger.full(self._held_bytes / len(self._positions), behind)

    def _pause(self, full: set[int]) -> None:
        finished = () if self._follows else self._positions.keys() - self._short_of(self._end)
        self._consumer.pause({*full, *finished, *self._halts})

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
        if self._undecoded:
            time.sleep(timeout_s)
        else:
            self.look_ahead_if_due()
            try:
                self._undecoded += self._consumer.poll(timeout_s)
            except OutOfRangeError:
                self._pass_over_deleted()
                return
        if time.monotonic() < self._retry_at or not self._decode():
            return
        for each, at in self._consumer.positions().items():
            at = at if self._follows else min(at, self._end[each])
            self._positions[each] = max(at, self._positions[each])

    def _decode(self) -> bool:
        """Take in what was polled. If the schema registry is away, the rest waits for it."""
        try:
            while self._undecoded:
                self._busy, records = True, self._undecoded[0]
                lane = records.partition
                if not self._follows:
                    records = records.before(self._end[lane])
                if records.values and lane not in self._halts:
                    decoded = self._source.decode(records)
                    self._positions[lane] = int(records.offsets[-1]) + 1
                    self._take(lane, *decoded)
                self._undecoded.popleft()
        except RegistryError as error:
            if not self._outage:
                _log.warning("Waiting, with nothing rejected: %s", error)
            self._outage, self._retry_at = str(error), time.monotonic() + _RETRY_S
            return False
        if self._outage:
            _log.info("The schema registry answers again")
        self._outage = None
        return True

    def _take(self, lane: int, events: pl.DataFrame, strays: list[Stray]) -> None:
        guard, (topic, partition) = self._guard, self.lanes.place(lane)
        if guard:
            proven = topic in self._source.mappings
            events, strays = guard.admit(lane, events, strays, proven=proven)
        self._merger.add(lane, events, strays, alone=len(self._positions) == 1)
        if guard and lane in guard.halted and isinstance(self._source, Events):
            offset, rejected = guard.halted[lane]
            reason = Counter(filter(None, (each.reason for each in rejected))).most_common(1)[0][0]
            self._halts[lane] = (
                f"nearly every record of {topic} from offset {offset} of partition {partition} is "
                f"rejected: {reason}"
            )
            _log.error("Halted, because %s. %s", self.trouble, self._source.fields_of(rejected))

    def _ends(self) -> Offsets:
        """Where the topics end now. This is also how a Kafka that has gone is noticed."""
        lanes = list(self._positions)
        if isinstance(self._source, Events):
            lanes = []
            for topic in self.lanes.topics:
                found = self._client.describe(topic)
                if not found or found.id != self._source.topic_ids[topic]:
                    raise InputError(
                        f"the topic {topic} has been deleted. Once it exists again, run "
                        "`oddedge state reset`, and the service will read it from its beginning"
                    )
                lanes += (self.lanes.lane(topic, each) for each in found.partitions)
        return self.lanes.offsets(self._client, "end", lanes)

    def _look_ahead(self) -> None:
        end = self._ends()
        self._looked_at, self._busy = time.monotonic(), False
        if not self._follows:
            return
        if end.keys() - self._end.keys():
            _log.info("%s now has %d partitions", self.lanes, len(end))
            self._positions = dict.fromkeys(end, 0) | self._positions
            self._consumer.assign(self._positions)
        self._end |= end

    def _pass_over_deleted(self) -> None:
        self._look_ahead()
        first = self.lanes.offsets(self._client, "first", self._positions)
        written = self.lanes.offsets(self._client, "written", self._positions)
        for lane, at in self._positions.items():
            topic, partition = self.lanes.place(lane)
            if at > written[lane]:
                raise InputError(
                    f"partition {partition} of {topic} now ends at offset {written[lane]:,}, "
                    f"before the {at:,} that was read: Kafka has lost records. Start again with "
                    "`oddedge state reset`"
                )
            if (gap := first[lane] - at) > 0:
                _log.warning(
                    "Kafka deleted %s records of %s, from offset %d of partition %d, before the "
                    "state took them in. Going on without them; a longer retention prevents this",
                    *(f"{gap:,}", topic, at, partition),
                )
                self._on_lost(gap)
                self._positions[lane] = self.kept_from[lane] = first[lane]
        self._consumer.assign(self._positions)
