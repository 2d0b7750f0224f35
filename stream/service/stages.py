"""The owners of a sharded graph's slots, which differ from others in when they commit."""

import time
from contextlib import ExitStack, closing
from typing import Any

from msgspec.structs import replace

from detectors.alerts.alert import Mute
from detectors.limits import Limits
from detectors.state import State
from stream.checkpoint.journal import Entry
from stream.errors import StateError
from stream.kafka.client import Offsets
from stream.runtime.graphs import tick_s
from stream.runtime.setup import buffer_bytes
from stream.service.owner import Owner
from stream.service.reader import POLL_S
from stream.service.slots import Service
from stream.shards.progress import Progress
from stream.shards.slots import JudgeSlot, RouterSlot, StageSlot, stage_slot

_COMMIT_QUIET_S, _SHOW_EVERY_S = 5.0, 1.0
_TELLING_EDGES = 100
_WAITING_EDGE_BYTES = 500  # what an edge takes in all stages, until its snapshot's turn comes


class StageOwner(Owner):
    """Commits as soon as it has letters, since another stage is waiting for them."""

    _graphs: StageSlot[Any]

    def _new_graphs(self, bounds: Limits, state: State | None) -> StageSlot[Any]:
        return stage_slot(self._settings, self._slot, bounds, state, self._muting)

    def _restore(self) -> None:
        super()._restore()
        # A rebuilt state may have met fewer edges than the journal has counted.
        self._uncounted = self._place.entry.edges - self._graphs.edges

    def _complete(self, entry: Entry) -> Entry:
        self._sinks.letters(self._graphs.outbox)
        return replace(entry, edges=self._uncounted + self._graphs.edges)

    def _commit_if_due(self) -> None:
        has_news = self._graphs.has_letters or self._sinks.tally.results
        quiet_s = min(_COMMIT_QUIET_S, tick_s(self._limits))
        if has_news or time.monotonic() - self._committed_at >= quiet_s:
            self._commit()
        self._show()

    def _show(self) -> None:
        self._warm = True  # the judge tells of warm-up
        if time.monotonic() - self._shown_at >= _SHOW_EVERY_S:
            super()._show()


class JudgeOwner(StageOwner):
    """Notes how far into the input its results reach."""

    _graphs: JudgeSlot

    def _complete(self, entry: Entry) -> Entry:
        judged = self._place.entry.judged | self._graphs.reached
        return replace(super()._complete(entry), judged=judged)

    def _show(self) -> None:
        Owner._show(self)


class RouterOwner(StageOwner):
    """Stops reading while too many edges are on their way, which bounds every stage's buffers."""

    _graphs: RouterSlot
    _edge_bytes = 0  # of the latest block, in which wide records take more than most
    _before_latest = 0  # the edges that had been sent before it

    def _open(self, stack: ExitStack, kept_from: Offsets) -> None:
        if self._uncounted + self._graphs.edges != self._place.entry.edges:
            raise StateError(
                "the input no longer has all the events that the shards were sent after the "
                "router's checkpoint. Keep it for longer, and run `oddedge state rebuild`"
            )
        super()._open(stack, kept_from)
        journal = self._service.journal(self._service.binding.slots - 1)
        self._judged = stack.enter_context(closing(Progress(journal)))

    def _complete(self, entry: Entry) -> Entry:
        entry = super()._complete(entry)
        if count := entry.edges - self._place.entry.edges:
            self._before_latest = self._place.entry.edges
        if count >= _TELLING_EDGES:
            self._edge_bytes = sum(len(letter) for _, letter in self._graphs.outbox) // count
        return entry

    def _commit_if_due(self) -> None:
        self._judged.poll(0)
        # While a block is on its way the next one grows, since each costs every shard commits.
        is_live = not self._reader.is_behind(self._reader.offsets)
        if (self._open_records and is_live and not self._on_their_way) or self._graphs.wanted <= 0:
            self._commit()
        else:
            Owner._commit_if_due(self)
        self._step_edges = min(self._step_edges, self._graphs.wanted)
        most = buffer_bytes(self._settings) // max(self._edge_bytes, _WAITING_EDGE_BYTES)
        while self._on_their_way > most and not self.stop.is_set():
            self.heard_at = time.monotonic()
            self._judged.poll(POLL_S)
            self._reader.look_ahead_if_due()
            self._show()

    def _commit_every_s(self, behind: bool) -> float:
        """In a backlog, or with two blocks on their way, small ones would only slow the shards."""
        can_fill = behind and self._reader.lag(self._reader.offsets) >= self._graphs.wanted
        is_jammed = self._judged.edges < self._before_latest
        return _COMMIT_QUIET_S if can_fill or is_jammed else super()._commit_every_s(behind)

    def _show(self) -> None:
        """Edges that no shard has come to are as much a lag as those that are unread."""
        super()._show()
        lag = self._reader.lag(self._place.entry.offsets) + self._on_their_way
        self._metrics.show_reading(self._slot, lag=lag, buffer_bytes=self._reader.held_bytes)

    @property
    def _on_their_way(self) -> int:
        return max(self._place.entry.edges - self._judged.edges, 0)


def stage_owner(service: Service, slot: int, mute: Mute) -> Owner:
    """The owner that a slot takes."""
    kinds = {0: RouterOwner, service.binding.slots - 1: JudgeOwner}
    return kinds.get(slot, StageOwner)(service, slot, mute)
