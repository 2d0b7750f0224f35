"""The owner of a slot: fence, restore, replay, and then read, score and commit.

The order of things, on which every guarantee rests:

1. Fence earlier owners, which settles their last transaction one way or the other.
2. Restore the newest whole checkpoint, and replay the journal after it, publishing nothing.
3. Commit outputs, input offsets and one journal entry in one transaction, again and again.
4. Take checkpoints only between a commit and the next edge, so that they hold nothing uncommitted.

After any fault the owner is thrown away with its state, and a new one starts from 1.
"""

import logging
import math
import time
from concurrent.futures import Future
from contextlib import ExitStack, closing, suppress
from threading import Event

from detectors.alerts.alert import Mute, Profile
from detectors.labels.query import Query
from detectors.limits import Limits
from detectors.state import State
from stream.checkpoint.journal import Entry, Order, Place, pack
from stream.errors import ClusterError, InputError, StateError
from stream.ingest.mapping.fields import Fields
from stream.kafka.client import Offsets
from stream.runtime.graphs import Graphs, tick_s
from stream.runtime.setup import limits
from stream.service.labels import Tutor, repeat
from stream.service.reader import POLL_S, STEP_EDGES, Intake, Reader
from stream.service.sinks import Sinks
from stream.service.slots import Service
from stream.service.sources import renewed
from stream.triage.muting import Muting

_log = logging.getLogger(__name__)
_COMMIT_LIVE_S, _COMMIT_BEHIND_S = 0.2, 1.0
_COMMIT_RECORDS = 2 * STEP_EDGES  # keeps an entry's order well under Kafka's record size
_STEP_S, _LEAST_STEP_EDGES = 0.5, 1000
_TOTAL_EVERY_S, _REPORT_EVERY_S, _ROUTER_GRACE_S = 1, 30, 30
_GATHER_S, _RETRIED_RECORDS = 0.008, 100


class Owner:
    """Does a slot's work, from :meth:`run` until :attr:`stop` is set.

    Attributes
    ----------
    unready
        Why it is not scoring all of its input, or nothing while it is.
    committed
        The offsets of its last transaction, once it is scoring.
    heard_at
        When it last began a step, while it is scoring.
    """

    def __init__(self, service: Service, slot: int, mute: Mute) -> None:
        self._service, self._slot, self._settings = service, slot, service.settings
        self._metrics, self._journal = service.metrics, service.journal(slot)
        self._limits, self._muting = limits(self._settings), Muting(mute)
        self._name = f"slot {slot}" if service.binding.slots > 1 else "the graph"
        self.stop = Event()
        self.unready: str | None = "restoring state"
        self.committed: Offsets | None = None
        self.heard_at = math.inf
        self._step_edges = _LEAST_STEP_EDGES
        self._orders: list[Order] = []
        self._open_records = self._open_bytes = 0
        self._writing: Future[int] | None = None
        self._stored = self._attempted = 0
        self._committed_at = self._shown_at = self._checkpointed_at = -math.inf
        self._started_at = self._reported_at = time.monotonic()
        self._shown, self._warm = -1, False

    def run(self) -> None:
        """Work, and on being stopped leave a checkpoint at the committed offsets."""
        service, slot = self._service, self._slot
        service.require_current()
        with ExitStack() as stack:
            stack.callback(self._metrics.forget, slot)
            if not slot:
                stack.callback(self._metrics.held.set, 0)
            self._sinks = stack.enter_context(closing(Sinks(service.client, self._settings, slot)))
            self._keeper = stack.enter_context(service.keeper(slot))
            found = self._keeper.paths
            try:
                self._restore()
                kept_from = self._replay()
            except StateError as error:
                if found and self._keeper.paths != found:
                    raise ClusterError("The last owner was still storing checkpoints") from error
                raise
            if not self.stop.is_set():
                self._open(stack, kept_from)
            if not self.stop.is_set():
                self._serve()

    def profile(self, node: str, graph: str | None) -> Profile | None:
        """A node's profile, if this owner is scoring and holds it."""
        return None if self.committed is None else self._graphs.profile(node, graph)

    def queries(self, count: int) -> list[tuple[str, Query]]:
        """The edges whose labels would teach most, if this owner is scoring."""
        return [] if self.committed is None else self._graphs.queries(count)

    @property
    def owes_labels(self) -> bool:
        """Whether it has yet to commit some of the labels that were waiting at its start."""
        return self.committed is None or self._tutor.is_owing(self._place.entry.feedback)

    def _restore(self) -> None:
        began = time.monotonic()
        if found := self._keeper.restore():
            state, self._place = found
            try:
                self._graphs = self._new_graphs(self._place.entry.limits, state)
            except (KeyError, ValueError) as error:
                raise StateError(
                    f"the checkpoint of {self._name} does not fit this oddedge's "
                    f"{self._settings.detector}, at {error}. Go back to the release that wrote "
                    "it, or run `oddedge state rebuild`"
                ) from None
            self._stored = self._attempted = self._place.entry.number
        elif self._journal.last():
            raise StateError(
                f"{self._service.store.location} has no whole checkpoint of {self._name} of "
                f"{self._settings.name}. Put one back from a copy, or learn the state again from "
                "the retained input with `oddedge state rebuild`"
            )
        else:
            # This shows that the store works, and keeps any --model, before anything is read.
            self._place = self._service.start(self._slot)
            self._graphs = self._new_graphs(self._limits, None)
            self._checkpoint()
            self._await_checkpoint()
        self._restore_s = time.monotonic() - began
        self._metrics.restore.set(self._restore_s)

    def _new_graphs(self, bounds: Limits, state: State | None) -> Graphs:
        return Graphs(self._settings, bounds, state, mute=self._muting)

    def _replay(self) -> Offsets:
        """Repeat the journal. Gives where partitions begin whose earlier records have gone."""
        service, slot = self._service, self._slot
        began, before = time.monotonic(), self._graphs.edges
        unsure, tally = service.unsure.pop(slot, (None, None))
        reader: Reader | None = None
        with ExitStack() as stack:
            for place in self._journal.after(self._place):
                self.unready = f"replaying: {self._graphs.edges - before:,} edges so far"
                entry, events = place.entry, None
                if not service.routes(slot):
                    if not reader or entry.start or entry.mappings != reader.mappings:
                        stack.close()
                        start = self._place.entry.offsets | entry.start
                        opened = service.reader(slot, start, entry.mappings, replay=True)
                        reader = stack.enter_context(opened)
                    self._muting.replay(service.client, self._settings, entry.at, self.stop)
                    events = reader.repeat(entry, self.stop)
                if self.stop.is_set():
                    return {}
                self._graphs.set_limits(entry.limits)
                if events is not None:
                    self._graphs.take(events)
                repeat(entry.labels, self._graphs)
                self._graphs.conclude(entry.at, idle=entry.idle)
                self._place = place
                if tally and entry == unsure:
                    self._metrics.count(tally)
        self._muting.go_live()
        self._metrics.replay.set(replay_s := time.monotonic() - began)
        if self._place.entry.number:
            _log.info(
                "Restored %s in %.1f s, and replayed %s edges in %.1f s",
                *(self._name, self._restore_s, f"{self._graphs.edges - before:,}", replay_s),
            )
        return reader.kept_from if reader else {}

    def _open(self, stack: ExitStack, kept_from: Offsets) -> None:
        """Go on from the last commit, or from earlier rejections that can now be read."""
        service, slot, entry = self._service, self._slot, self._place.entry
        mappings = renewed(entry.mappings, self._settings)
        self._rewound = {
            lane: at
            for lane, at in entry.resume.items()
            if self._can_now_read(lane, entry, mappings)
        }
        start = entry.offsets | self._rewound
        start |= {lane: at for lane, at in kept_from.items() if at > start.get(lane, 0)}
        self._tutor = Tutor(service, slot, entry.feedback)
        stack.callback(self._tutor.report)
        self._reader = stack.enter_context(service.reader(slot, start, mappings, live=True))
        self._reader.resume = dict(entry.resume)
        for lane, at in self._rewound.items():
            topic, partition = service.binding.lanes.place(lane)
            _log.info(
                "Going back to offset %d of partition %d of %s, whose rejections can now be read",
                *(at, partition, topic),
            )

    def _can_now_read(self, lane: int, entry: Entry, mappings: dict[str, Fields]) -> bool:
        """Whether an event comes early among a lane's latest rejections."""
        start, end = entry.offsets | {lane: entry.resume[lane]}, {lane: entry.offsets[lane]}
        rejected = 0
        with self._service.reader(self._slot, start, mappings, end=end) as trial:
            while not (trial.done or rejected > _RETRIED_RECORDS or self.stop.is_set()):
                if (intake := trial.read()).events is not None:
                    return True
                rejected += sum(bool(stray.reason) for stray in intake.strays)
                self.unready = trial.trouble or self.unready
        return False

    def _serve(self) -> None:
        self._checkpoint_if_due()  # after a replay, so that a crash loop does not lengthen it
        # Slots take turns, since all their checkpoints at once would hold up alerts.
        turn_s = self._checkpoint_every_s * self._slot / self._service.binding.slots
        self._started_at = time.monotonic()
        self._checkpointed_at = self._started_at - turn_s
        self._graphs.on_findings = self._sinks.findings
        self._sinks.alerts(self._graphs.set_limits(self._limits))
        self._show()
        self._warm = self._graphs.totals().warmup == 1
        self.committed, self.unready = self._place.entry.offsets | self._rewound, None
        while not self.stop.is_set():
            self.heard_at = time.monotonic()
            wait_s = self._committed_at + _COMMIT_LIVE_S - self.heard_at
            wait_s = wait_s if self._open_records and wait_s > 0 else POLL_S
            self._take(intake := self._reader.read(wait_s, self._step_edges))
            self._commit_if_due()
            if len(intake.order) < _LEAST_STEP_EDGES:  # a step costs a millisecond, however small
                time.sleep(max(self.heard_at + _GATHER_S - time.monotonic(), 0))
            if self._reader.done:
                self._commit()
                if self._reader.halted or self.stop.wait(POLL_S):
                    break
        self._commit()
        if self._settings.until_end:  # slot 0 may only just have let the last labels through
            self._tutor.look()
            while self._tutor.is_due(self._reader.offsets):
                self._commit()
        self._finish()
        if self._reader.done and self._reader.halted:
            raise InputError(str(self._reader.trouble))

    def _take(self, intake: Intake) -> None:
        self._sinks.strays(intake.strays, self._reader.lanes)
        self._open_records += len(intake.strays) + len(intake.order)
        self._open_bytes += sum(len(stray.value) for stray in intake.strays)
        self.unready = self._reader.trouble
        if not self._slot:
            self._metrics.held.set(self._reader.halted)
        if intake.events is None:
            return
        self._open_bytes += int(intake.events.estimated_size())
        began = time.monotonic()
        if self._service.routes(self._slot):
            self._sinks.route(intake.events)
        else:
            self._orders.append(intake.order)
            self._sinks.results(self._graphs.take(intake.events))
        # Young graphs score a hundred times slower than old ones, and no transaction may last long.
        fits = int(len(intake.events) * _STEP_S / (time.monotonic() - began))
        self._step_edges = min(max(fits, _LEAST_STEP_EDGES), STEP_EDGES)

    def _commit_if_due(self) -> None:
        now, behind = time.monotonic(), self._reader.is_behind(self._reader.offsets)
        is_full = (
            self._open_records >= _COMMIT_RECORDS
            or self._open_bytes >= self._service.buffer_bytes(self._slot) // 8
        )
        is_time = now - self._committed_at >= self._commit_every_s(behind)
        # An edge on its way to another slot may be an alert.
        is_urgent = self._sinks.tally.alerts or (self._service.routes(self._slot) and not behind)
        if is_full or is_time or is_urgent:
            self._commit()
        self._show()

    def _commit_every_s(self, behind: bool) -> float:
        return _COMMIT_BEHIND_S if behind else _COMMIT_LIVE_S

    def _commit(self) -> None:
        """Commit if anything has changed."""
        before, offsets, now = self._place.entry, self._reader.offsets, time.time()
        idle = self._is_caught_up(offsets) and self._graphs.is_due(now)
        is_due = self._tutor.is_due(offsets)
        labels = self._tutor.teach(self._graphs, self._sinks) if is_due else b""
        has_read = self._open_records or offsets != before.offsets or is_due
        if idle or has_read or (before.number and before.limits != self._limits):
            self._sinks.alerts(self._graphs.conclude(now, idle=idle))
            entry = Entry(
                number=before.number + 1,
                at=now,
                offsets=offsets,
                limits=self._limits,
                order=pack(self._orders),
                labels=labels,
                feedback=self._tutor.read,
                idle=idle,
                mappings=self._reader.mappings,
                resume=dict(self._reader.resume),
                start=self._rewound | self._reader.unmapped(before.offsets | self._rewound),
            )
            entry = self._complete(entry)
            self._service.unsure[self._slot] = entry, self._sinks.tally
            offset = self._sinks.commit(self._journal.note(entry), self._reader.lanes, offsets)
            self._place, self.committed = Place(entry, offset), offsets
            self._show()
            self._metrics.count(self._service.unsure.pop(self._slot)[1])
            self._orders, self._rewound, self._open_records, self._open_bytes = [], {}, 0, 0
            self._committed_at = time.monotonic()
        self._checkpoint_if_due()

    def _complete(self, entry: Entry) -> Entry:
        """Add whatever else this kind of slot has for a transaction and for its entry."""
        return entry

    def _is_caught_up(self, offsets: Offsets) -> bool:
        """Just after a start, a slot's own topic may be empty only because slot 0 is not up yet."""
        is_new = time.monotonic() - self._started_at < _ROUTER_GRACE_S
        waits = self._slot and is_new and not (self._settings.until_end and self.stop.is_set())
        return not waits and not self._reader.is_behind(offsets)

    @property
    def _checkpoint_every_s(self) -> float:
        return min(self._settings.checkpoint_s, tick_s(self._limits))

    def _checkpoint_if_due(self) -> None:
        is_time = time.monotonic() - self._checkpointed_at >= self._checkpoint_every_s
        try:
            if self._writing and self._writing.done():
                self._await_checkpoint()
            if is_time and not self._writing and self._stored < self._place.entry.number:
                self._checkpoint()
        except StateError as error:
            self._metrics.checkpoints.labels("failed").inc()
            _log.error(
                "No checkpoint was stored: %s. Nothing is lost, and scoring goes on, but a "
                "restart will have more to replay",
                error,
            )

    def _checkpoint(self) -> None:
        self._checkpointed_at, self._attempted = time.monotonic(), self._place.entry.number
        self._writing = self._keeper.take(self._graphs.state_views(), self._place, self._settings)
        self._metrics.checkpoint_pause.set(time.monotonic() - self._checkpointed_at)

    def _await_checkpoint(self) -> None:
        writing, self._writing = self._writing, None
        if writing:
            self._metrics.checkpoint_bytes.set(writing.result())
            self._metrics.checkpoints.labels("stored").inc()
            self._stored = self._attempted

    def _finish(self) -> None:
        self.unready, self.heard_at = "stopping", math.inf
        with suppress(StateError):
            self._await_checkpoint()
        if self._stored < self._place.entry.number:
            try:
                self._checkpoint()
                self._await_checkpoint()
            except StateError as error:
                raise StateError(
                    f"{error}. Every result is committed, and the next start will replay from "
                    "the checkpoint before"
                ) from error
        if count := len(self._graphs.totals().open_incidents):
            _log.info("Incidents still open in %s, for its next owner: %d", self._name, count)

    def _show(self) -> None:
        entry, now = self._place.entry, time.monotonic()
        lag = self._reader.lag(entry.offsets)
        self._metrics.show_reading(self._slot, lag=lag, buffer_bytes=self._reader.held_bytes)
        # Adding up many graphs takes too long to do at every commit.
        is_soon = self._settings.graph and now - self._shown_at < _TOTAL_EVERY_S
        if is_soon or self._shown == entry.number:
            return
        self._shown, self._shown_at, totals = entry.number, now, self._graphs.totals()
        self._metrics.show(self._slot, totals)
        if self._warm or self.unready or self._settings.graph:
            return
        if totals.warmup == 1:
            self._warm = True
            _log.info("Warm-up is over")
        elif now - self._reported_at >= _REPORT_EVERY_S:
            self._reported_at = now
            _log.info("Warm-up is %d%% done; it takes a few thousand edges", 100 * totals.warmup)
