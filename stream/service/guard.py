"""Stopping a partition whose records are nearly all rejected, before any of them is committed."""

import math
import time
from collections import defaultdict
from collections.abc import Collection
from dataclasses import dataclass, field

import numpy as np
import polars as pl

from stream.ingest.edges import joined
from stream.kafka.client import Offsets
from stream.kafka.lanes import Lanes
from stream.service.sources import Stray
from stream.settings import Settings
from stream.settings.service import place

_FORGIVEN = 9  # rejections for each event, so a stretch grows while over nine in ten are rejected
_LIMIT, _UNPROVEN_LIMIT = 100, 20
_DOUBT_S = 2.0


@dataclass(slots=True)
class _Stretch:
    """A lane's rejections that no events have yet made up for, and the records held meanwhile."""

    debt: int = 0
    events: pl.DataFrame = field(default_factory=pl.DataFrame)
    strays: list[Stray] = field(default_factory=list)
    since: float = math.inf

    @property
    def first(self) -> int:
        return min(
            [
                *self.events.get_column("read_at", default=[])[:1],
                *(s.offset for s in self.strays[:1]),
            ]
        )

    def give(self, before: float) -> tuple[pl.DataFrame, list[Stray]]:
        count = (
            int(self.events["read_at"].to_numpy().searchsorted(before)) if len(self.events) else 0
        )
        given = self.events[:count], [stray for stray in self.strays if stray.offset < before]
        self.events, self.strays = self.events[count:], self.strays[len(given[1]) :]
        if not self.strays and self.events.is_empty():
            self.since = math.inf
        return given


class Guard:
    """Holds back the rejections at the end of what has arrived, until it is clear what they are.

    They pass once events follow them, or after two seconds. If they outweigh the events by too
    many first, the lane is halted where they began.

    Attributes
    ----------
    halted
        For each halted lane, the offset at which it stays and the records that were rejected.
    """

    def __init__(self, settings: Settings, lanes: Lanes) -> None:
        self._stretches: dict[int, _Stretch] = defaultdict(_Stretch)
        self._is_off = "all" in settings.step_over
        places = filter(None, map(place, settings.step_over))
        self._excused = {lanes.lane(topic, each): offset for topic, each, offset in places}
        self.halted: dict[int, tuple[int, list[Stray]]] = {}

    @property
    def first_held(self) -> Offsets:
        """The offset of each lane's first record that is held."""
        held = {lane: each.first for lane, each in self._stretches.items() if each.since < math.inf}
        return held | {lane: offset for lane, (offset, _) in self.halted.items()}

    def admit(
        self, lane: int, events: pl.DataFrame, strays: list[Stray], *, proven: bool
    ) -> tuple[pl.DataFrame, list[Stray]]:
        """Take a lane's next records, and give those that may pass.

        Fewer rejections halt a topic whose mapping is not ``proven`` by any event.
        """
        stretch, excused = self._stretches[lane], self._excused.get(lane, 0)
        bad = [stray.offset for stray in strays if stray.reason and stray.offset >= excused]
        if self._is_off or not (bad or stretch.debt):
            return events, strays
        offsets = np.concatenate([np.array(bad, np.int64), events["read_at"].to_numpy()])
        order = offsets.argsort(kind="stable")
        totals = np.append(stretch.debt, np.where(order < len(bad), 1, -_FORGIVEN)).cumsum()
        # The debt before the first record, and after each. It never falls below nothing.
        debts = totals - np.minimum.accumulate(np.minimum(totals, 0))
        over = np.flatnonzero(debts >= (_LIMIT if proven else _UNPROVEN_LIMIT))
        clear = np.flatnonzero(debts[: over[0] if len(over) else None] == 0)
        begins = np.append(offsets[order], math.inf)[clear[-1]] if len(clear) else -1
        parts = [part for part in (stretch.events, events) if len(part)]
        stretch.events, stretch.debt = joined(parts or [events]), int(debts[-1])
        stretch.strays += strays
        stretch.since = time.monotonic() if len(clear) else min(stretch.since, time.monotonic())
        given = stretch.give(begins)
        if len(over):
            self.halted[lane] = stretch.first, [s for s in stretch.strays if s.reason][:_LIMIT]
            del self._stretches[lane]
        return given

    def overdue(self, ended: Collection[int]) -> dict[int, tuple[pl.DataFrame, list[Stray]]]:
        """Give what has been held long enough, and all that is held of lanes that have ended."""
        now = time.monotonic()
        return {
            lane: each.give(math.inf)
            for lane, each in self._stretches.items()
            if each.since <= (now if lane in ended else now - _DOUBT_S)
        }
