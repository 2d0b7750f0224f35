"""A stage of a sharded graph as a slot's graph. Slot 0 routes, and the last slot judges.

What a slot holds follows from its input alone, as that of any other does. So it is checkpointed
and replayed in the same way, and a replay only has to throw its letters away.
"""

import struct
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from threading import Lock
from typing import Any, Generic, TypeVar

import polars as pl

from detectors.alerts.alert import Alert, Mute
from detectors.limits import Limits
from detectors.pipeline import Pipeline, Results
from detectors.shards import Judge, Router, Routing, Shard, Stage
from detectors.shards.mail import Kind
from detectors.state import State
from stream.ingest.edges import PLACE, as_arrow, joined
from stream.kafka.client import Offsets
from stream.kafka.lanes import Lanes
from stream.runtime.graphs import Graphs, Taken
from stream.runtime.setup import detector_options
from stream.serve.metrics import Totals
from stream.settings import Settings

_Stage = TypeVar("_Stage", bound=Stage)
_WARM_EDGES = 10_000  # by when the judge is sure to be warm
# Before a run's edges: how many events to count with them, and whether their last one goes on.
_LABEL = struct.Struct("<q?")
# Slots are threads. Learning changes a setting of torch that they share, and they would only
# take turns at Python's lock, which costs more than waiting here.
_WORKING = Lock()
_NOTHING = Taken(pl.DataFrame(), Results.joined([]), 0, 0)


class StageSlot(Graphs, Generic[_Stage]):
    """One stage.

    Attributes
    ----------
    outbox
        The parcels of the transaction last concluded, each with its receiver's partition.
    """

    def __init__(
        self,
        stage: _Stage,
        settings: Settings,
        limits: Limits,
        state: State | None,
        mute: Mute | None,
    ) -> None:
        self._stage, self.outbox = stage, list[tuple[int, bytes]]()
        super().__init__(settings, limits, state, mute=mute)

    @property
    def edges(self) -> int:
        return self._stage.edges

    @property
    def has_letters(self) -> bool:
        """Whether another stage may be waiting for this one to commit."""
        return bool(self._stage.mail.outbox)

    def take(self, events: pl.DataFrame) -> Taken:
        """Take letters, and do what they allow."""
        for parcel in events.get_column("letter").to_list():
            self._stage.mail.receive(parcel)
        with _WORKING:
            self._stage.work()
        return _NOTHING

    def conclude(self, at: float, *, idle: bool) -> list[Alert]:
        alerts = super().conclude(at, idle=idle)
        self.outbox = self._stage.mail.collect()
        return alerts

    def totals(self) -> Totals:
        """The judge counts the graph, its snapshots and its late edges, so no other stage does."""
        warmup = min(self.edges / _WARM_EDGES, 1)
        return replace(super().totals(), graphs=0, snapshots=0, late=0, warmup=warmup)

    def _build(self, limits: Limits, name: str | None) -> Pipeline:
        return Pipeline(self._stage, limits=limits)


class RouterSlot(StageSlot[Router]):
    """Routes a transaction's edges all at once, so that a replay cuts them into the same runs."""

    def __init__(
        self, settings: Settings, limits: Limits, state: State | None, mute: Mute | None
    ) -> None:
        router = Router(settings.shards or 0, detector_options(settings))
        super().__init__(router, settings, limits, state, mute)
        self._held: list[pl.DataFrame] = []
        self._events = 0

    @property
    def wanted(self) -> int:
        """How many more edges would best complete the transaction."""
        return self._stage.best_block - sum(map(len, self._held))

    def take(self, events: pl.DataFrame) -> Taken:
        """Hold the edges. An event counts as scored once the judge has scored them."""
        taken = Graphs.take(self, events)
        if taken.edges.is_empty():
            return taken
        self._events += taken.scored
        return _NOTHING._replace(duplicates=taken.duplicates)

    def process(self, edges: pl.DataFrame) -> Results:
        self._held += [edges] * bool(len(edges))
        return Results.joined([])

    def conclude(self, at: float, *, idle: bool) -> list[Alert]:
        if self._held:
            super().process(edges := joined(self._held).drop("read_at", strict=False))
            edges = edges.cast({"topic": pl.Enum(self._settings.topics)})  # a quarter of the bytes
            mail, start, places = self._stage.mail, 0, edges.select(PLACE)
            routed, mail.outbox = mail.outbox, []  # the judge must have the edges before their run
            for number, count in self._stage.sent:
                run, start = edges.slice(start, count), start + count
                is_last = start == len(edges)
                is_cut = not is_last and places.row(start - 1) == places.row(start)
                label = _LABEL.pack(self._events * is_last, is_cut)
                mail.post(self._stage.judge, Kind.CARGO, number, label + as_arrow(run))
            mail.outbox += routed
            self._held, self._events, self._stage.sent = [], 0, []
        return super().conclude(at, idle=idle)

    def _build(self, limits: Limits, name: str | None) -> Pipeline:
        return Routing(self._stage, limits)


class JudgeSlot(StageSlot[Judge]):
    """Has the edges as they were read, and so can publish their scores and their alerts.

    Attributes
    ----------
    reached
        For each lane of the input that it has met, the first event not yet wholly judged.
    """

    def __init__(
        self, settings: Settings, limits: Limits, state: State | None, mute: Mute | None
    ) -> None:
        judge = Judge(settings.shards or 0, detector_options(settings))
        super().__init__(judge, settings, limits, state, mute)
        self._lanes, self.reached = Lanes(settings.topics), Offsets()

    def take(self, events: pl.DataFrame) -> Taken:
        super().take(events)
        judge = self._stage
        if not judge.gathered:
            return _NOTHING
        letters, judge.gathered = [judge.mail.take(Kind.CARGO, n) for n in judge.gathered], []
        runs = [pl.read_ipc_stream(each[_LABEL.size :].tobytes()) for each in letters]
        # A run's evidence goes by its own attributes, which the next run's need not be.
        results = Results.joined([self.process(run.cast({"topic": str})) for run in runs])
        edges = joined(runs)
        counts, cuts = zip(*(_LABEL.unpack_from(each.data) for each in letters), strict=True)
        reached = edges.group_by("topic", "partition").agg(pl.max("offset") + 1).rows()
        reached += edges.select(PLACE).tail(int(cuts[-1])).rows()
        self.reached |= {self._lanes.lane(topic, each): at for topic, each, at in reached}
        return Taken(edges, results, sum(counts), 0)

    def is_due(self, now: float) -> bool:
        """Silence from a slow or absent shard is no silence of the stream, and ends no incident."""
        return not self._stage.is_kept_waiting and super().is_due(now)

    def totals(self) -> Totals:
        return Graphs.totals(self)


def stage_slot(
    settings: Settings, slot: int, limits: Limits, state: State | None, mute: Mute | None
) -> StageSlot[Any]:
    """The stage that a slot has."""
    shards, options = settings.shards or 0, detector_options(settings)
    if not slot:
        return RouterSlot(settings, limits, state, mute)
    if slot > shards:
        return JudgeSlot(settings, limits, state, mute)
    return StageSlot(Shard(shards, slot - 1, options), settings, limits, state, mute)


def carry(slots: Sequence[StageSlot[Any]], at: float) -> None:
    """Pass letters among all the slots of one process, until there are no more."""
    is_busy = True
    while is_busy:
        letters = defaultdict(list)
        for slot in slots:
            slot.conclude(at, idle=False)
            for partition, letter in slot.outbox:
                letters[partition].append(letter)
        for partition, own in letters.items():
            slots[partition + 1].take(pl.Series("letter", own, pl.Object).to_frame())
        is_busy = bool(letters)
