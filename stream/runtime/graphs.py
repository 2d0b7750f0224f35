"""A slot's graphs: one, or with a graph field as many as its memory holds.

Whatever happens here follows from the edges, their order, and the times and limits that are
given, and never from how the edges were cut into batches. So a replay, or a file, repeats it.
"""

import math
from collections import Counter, defaultdict
from collections.abc import Callable
from dataclasses import replace
from itertools import pairwise
from threading import Lock
from typing import NamedTuple

import msgspec
import numpy as np
import polars as pl

from detectors.alerts.alert import Alert, Mute, Profile
from detectors.alerts.suspects import QUIET_S
from detectors.compiled import Ints
from detectors.graph.keys import node_keys
from detectors.labels.query import Query
from detectors.limits import Limits
from detectors.pipeline import Pipeline, Results
from detectors.state import State, nested, packed, part
from stream.ingest.duplicates import Duplicates, id_bytes
from stream.ingest.edges import NODE, batch, fan_out, node_batch, only_edges
from stream.labels.records import for_pipeline
from stream.runtime import models
from stream.runtime.setup import LEAST_GRAPH_BYTES, new_pipeline
from stream.serve.metrics import Totals, furthest, mean_known
from stream.settings import Settings

_ROUND_EDGES = 65_536
_KEPT_EACH_ROUND = 1 - 1 / 1024
_FIXED_BYTES = 500_000  # a graph's weights and calibration, which its limit does not cover
_EVICTED_PART = 8
_FULLY_TAUGHT = 4  # a young graph's training takes seconds, so more than these must share theirs
_TICKS_PER_AGE = 100
_COUNTS = ("snapshots", "evicted", "expired", "late", "updates_adopted", "updates_refused")
_AMOUNTS = ("nodes", "memory_bytes", "labels")
_GRAPHS_ASKED = 16
# Slots are threads, and learning changes a setting of torch that the whole process shares.
_SCORING = Lock()


def slots_of(graphs: pl.Series, settings: Settings) -> Ints:
    """The slot of each edge's graph."""
    keys = node_keys(graphs.cast(pl.String).rechunk().to_arrow()) if len(graphs) else np.empty(0)
    return 1 + (keys % np.uint64(settings.graph_slots)).astype(np.int64)


def tick_s(limits: Limits) -> float:
    """How often an idle graph hears that time passes, so that old entries are erased."""
    return max(limits.max_age_s / _TICKS_PER_AGE, 1) if limits.max_age_s else math.inf


class Taken(NamedTuple):
    """Some events' edges with their results, and how many events were scored or skipped."""

    edges: pl.DataFrame
    results: Results
    scored: int
    duplicates: int


class _Seat(msgspec.Struct):
    """A graph's memory, its recent edges, and the wall clock at its last edge and last tick."""

    memory_bytes: int
    edges: int = 0
    traffic: float = 0  # its share of the slot's edges, when the memory was last shared out
    active_at: float = 0
    ticked_at: float = 0


class _Roster(msgspec.Struct):
    seats: dict[str, _Seat] = {}
    capacity: int = 0
    edges: int = 0
    concluded_at: float = 0
    retired: dict[str, int] = {}


class Graphs:
    """Scores each edge in its graph. A lone graph has the empty name, and all of the memory.

    Among several, half of the memory is shared equally and half by their recent edges. When
    there is no room for another, the least active go.

    Attributes
    ----------
    on_findings
        Is given each table of findings, if it is set.
    """

    def __init__(
        self,
        settings: Settings,
        limits: Limits,
        state: State | None = None,
        *,
        mute: Mute | None = None,
    ) -> None:
        self._settings, self._limits = settings, limits
        self._roster, self._mute = _Roster(), mute
        self._pipelines: dict[str, Pipeline] = {}
        self._touched: set[str] = set()
        self._duplicates = Duplicates()
        self.on_findings: Callable[[pl.DataFrame], None] | None = None
        if state is not None:
            self._load(state)
        elif not settings.graph:
            self._roster.seats[""] = _Seat(limits.memory_bytes)
            pipeline = self._open("")
            if settings.model:
                models.restore(pipeline, settings, settings.model)
            self._share_out()

    @property
    def edges(self) -> int:
        """How many edges, and node records, have passed here."""
        return self._roster.edges

    def set_limits(self, limits: Limits) -> list[Alert]:
        """Go on under other limits. Gives the closing alerts of any graphs that no longer fit."""
        if limits == self._limits:
            return []
        self._limits, roster = limits, self._roster
        roster.capacity = min(roster.capacity, self._most)
        alerts = self._evict(len(roster.seats) - self._most)
        self._share_out()
        return alerts

    def take(self, events: pl.DataFrame) -> Taken:
        """Score the edges of those events that have not come before."""
        fresh = self._duplicates.remove(events, id_bytes(self._limits))
        rows, scored = fan_out(fresh), len(only_edges(fresh))
        return Taken(only_edges(rows), self.process(rows), scored, len(events) - scored)

    def process(self, edges: pl.DataFrame) -> Results:
        """Score checked edges in order, among any node records. ``backfill`` marks history."""
        count = len(edges)
        results = Results(np.empty(count), np.empty(count), np.zeros(count, np.bool_), [])
        history = edges["backfill"].to_numpy() if "backfill" in edges.columns else np.zeros(count)
        with _SCORING:
            for start, stop in pairwise([0, *np.flatnonzero(np.diff(history)) + 1, count]):
                while start < stop:
                    run = self._next_run(edges[start:stop], results.alerts)
                    self._score(run, start, results, backfill=bool(history[start]))
                    start += len(run)
        if NODE in edges.columns:
            rows = edges[NODE].is_null().to_numpy()
            return Results(
                results.score[rows], results.p_value[rows], results.flagged[rows], results.alerts
            )
        return results

    def teach(self, labels: pl.DataFrame) -> int:
        """Give keyed labels to their graphs. Says how many were of known items."""
        is_split = self._settings.graph
        parts = labels.partition_by("graph", as_dict=True) if is_split else {("",): labels}
        with _SCORING:
            return sum(
                int(self._pipelines[name].teach(for_pipeline(own)).sum())
                for (name,), own in parts.items()
                if name in self._pipelines
            )

    def queries(self, count: int) -> list[tuple[str, Query]]:
        """The edges that the busiest graphs would most like labelled. Any thread may ask."""
        with _SCORING:
            seats, pipelines = dict(self._roster.seats), dict(self._pipelines)
            busiest = sorted(seats.keys() & pipelines, key=lambda name: -seats[name].edges)
            asked = busiest[:_GRAPHS_ASKED]
            return [(name, each) for name in asked for each in pipelines[name].queries(count)]

    def is_due(self, now: float) -> bool:
        """Whether some graph has been quiet so long that it should hear of it."""
        # Even with no graph left, ticks go on, because each one replaces an old checkpoint.
        if self._roster.edges and now - self._roster.concluded_at >= tick_s(self._limits):
            return True
        return any(
            now - seat.ticked_at >= tick_s(self._limits) or self._is_over(name, now)
            for name, seat in self._roster.seats.items()
            if seat.active_at and name not in self._touched
        )

    def conclude(self, at: float, *, idle: bool) -> list[Alert]:
        """End a transaction at a wall-clock time. If ``idle``, quiet graphs hear of it."""
        alerts: list[Alert] = []
        for name, seat in list(self._roster.seats.items()):
            if name in self._touched or not seat.active_at:
                seat.active_at = seat.ticked_at = at
            elif idle:
                alerts += self._pipelines[name].close_incidents() if self._is_over(name, at) else []
                if name and at - seat.active_at >= (self._limits.max_age_s or math.inf):
                    alerts += self._retire(name, expired=True)
                elif at - seat.active_at >= tick_s(self._limits):
                    idle_s = max(at - seat.ticked_at, 0)
                    alerts += self._heard(name, self._pipelines[name].pass_time(idle_s))
                    seat.ticked_at = max(at, seat.ticked_at)
        self._touched.clear()
        self._roster.concluded_at = at
        return alerts

    def finish(self) -> list[Alert]:
        """At the end of a stream, report on its last edges, and close every incident."""
        pipelines = self._pipelines.items()
        return [alert for name, each in pipelines for alert in self._heard(name, each.finish())]

    def profile(self, node: str, graph: str | None) -> Profile | None:
        """A node's recent edges and usual peers, if they are held here. Any thread may ask."""
        with _SCORING:
            return found.profile(node) if (found := self._pipelines.get(graph or "")) else None

    def totals(self) -> Totals:
        """Add up the graphs. Warm-up is that of the furthest."""
        pipelines = self._pipelines.values()
        statuses = [pipeline.status() for pipeline in pipelines]
        sums = Counter(self._roster.retired)
        for status in statuses:
            sums.update({key: getattr(status, key) for key in (*_COUNTS, *_AMOUNTS)})
        times = [time for each in pipelines if (time := each.event_time_s) is not None]
        return Totals(
            graphs=len(pipelines),
            open_incidents=[each for pipeline in pipelines for each in pipeline.open_incidents],
            warmup=max((status.warmup for status in statuses), default=0),
            warmups=furthest(each.warmups() for each in pipelines),
            loss=mean_known([status.loss for status in statuses]),
            event_time_s=max(times, default=-math.inf),
            horizon_s=min(
                (each.horizon_s for each in statuses if each.horizon_s), default=math.inf
            ),
            **sums,
        )

    def state_views(self) -> State:
        """The whole state, uncopied. A lone graph's arrays are named as in a model."""
        state = {"roster": packed(self._roster)} | nested("ids", self._duplicates.state_views())
        for number, (name, pipeline) in enumerate(self._pipelines.items()):
            prefix = f"{number}/" if name else ""
            state |= {prefix + key: array for key, array in pipeline.state_views().items()}
        return state

    def _load(self, state: State) -> None:
        self._roster = msgspec.json.decode(state["roster"].tobytes(), type=_Roster)
        self._duplicates.load_state_dict(part("ids", state))
        parts: dict[str, State] = defaultdict(dict)
        for key, array in state.items():
            number, _, inner = key.partition("/") if self._settings.graph else ("0", "", key)
            parts[number][inner] = array
        for place, name in enumerate(self._roster.seats):
            self._open(name).load_state_dict(parts[str(place)])

    def _open(self, name: str) -> Pipeline:
        self._pipelines[name] = self._build(self._limits_of(name), name or None)
        self._pipelines[name].mute = self._mute
        return self._pipelines[name]

    def _build(self, limits: Limits, name: str | None) -> Pipeline:
        return new_pipeline(self._settings, limits, name)

    def _limits_of(self, name: str) -> Limits:
        if not name:
            return self._limits
        seat = self._roster.seats[name]
        share = min(_FULLY_TAUGHT * max(seat.traffic, 1 / self._roster.capacity), 1)
        return replace(
            self._limits, memory_bytes=seat.memory_bytes - _FIXED_BYTES, learning_share=share
        )

    def _heard(self, name: str, results: Results) -> list[Alert]:
        """Pass a graph's findings on, and give its alerts."""
        if self.on_findings:
            for table in results.findings:
                self.on_findings(table.with_columns(graph=pl.lit(name)) if name else table)
        return results.alerts

    def _is_over(self, name: str, now: float) -> bool:
        quiet_s = now - self._roster.seats[name].active_at
        most_s = min(QUIET_S, self._limits.max_age_s or QUIET_S)  # an open incident holds ids
        return quiet_s >= most_s and bool(self._pipelines[name].open_incidents)

    def _next_run(self, edges: pl.DataFrame, alerts: list[Alert]) -> pl.DataFrame:
        """The first edges, up to where the memory must be shared anew. It seats their graphs."""
        roster = self._roster
        if not self._settings.graph:
            return edges
        run = edges.head(_ROUND_EDGES - roster.edges % _ROUND_EDGES)
        names = run["graph"]
        if names[0] not in roster.seats and len(roster.seats) >= roster.capacity:
            if roster.capacity == self._most:
                alerts += self._evict(math.ceil(roster.capacity / _EVICTED_PART))
            roster.capacity = min(2 * roster.capacity or 1, self._most)
            self._share_out()
        firsts = names.arg_unique()
        for row, name in zip(firsts, names.gather(firsts), strict=True):
            if name not in roster.seats:
                if len(roster.seats) >= roster.capacity:
                    return run.head(row)
                roster.seats[name] = _Seat(self._equal_bytes)
                self._open(name)
        return run

    def _score(self, run: pl.DataFrame, start: int, results: Results, *, backfill: bool) -> None:
        roster, run = self._roster, run.with_row_index("place", start)
        # Each graph gets a copy of its rows. A slice would keep all of them alive while it idles.
        for own in run.partition_by("graph") if self._settings.graph else [run]:
            name = own["graph"][0] if self._settings.graph else ""
            where = only_edges(own)["place"].to_numpy()
            edges = batch(own, directed=not self._settings.undirected)
            found = self._pipelines[name].process(edges, nodes=node_batch(own), backfill=backfill)
            results.score[where], results.p_value[where] = found.score, found.p_value
            results.flagged[where] = found.flagged
            results.alerts.extend(self._heard(name, found))
            roster.seats[name].edges += len(own)
            self._touched.add(name)
        roster.edges += len(run)
        if self._settings.graph and not roster.edges % _ROUND_EDGES:
            for seat in roster.seats.values():
                # Whole numbers add up the same however the edges were cut.
                seat.edges = math.floor(seat.edges * _KEPT_EACH_ROUND)
            self._share_out()

    @property
    def _most(self) -> int:
        return self._limits.memory_bytes // LEAST_GRAPH_BYTES

    @property
    def _equal_bytes(self) -> int:
        half = self._limits.memory_bytes // 2
        return max(half // max(self._roster.capacity, 1), LEAST_GRAPH_BYTES)

    def _share_out(self) -> None:
        seats = self._roster.seats
        spare = self._limits.memory_bytes - self._equal_bytes * self._roster.capacity
        edges = sum(seat.edges for seat in seats.values()) or 1
        for name, seat in seats.items():
            seat.memory_bytes = self._equal_bytes + spare * seat.edges // edges
            seat.traffic = seat.edges / max(edges, _ROUND_EDGES)
            self._pipelines[name].limits = self._limits_of(name)

    def _evict(self, count: int) -> list[Alert]:
        seats = self._roster.seats
        least = sorted(seats, key=lambda name: seats[name].edges)[: max(count, 0)]
        return [alert for name in least for alert in self._retire(name, expired=False)]

    def _retire(self, name: str, *, expired: bool) -> list[Alert]:
        pipeline = self._pipelines.pop(name)
        del self._roster.seats[name]
        self._touched.discard(name)
        status, retired = pipeline.status(), Counter(self._roster.retired)
        retired.update({key: getattr(status, key) for key in _COUNTS})
        retired.update({"expired": status.nodes} if expired else {"graphs_evicted": 1})
        self._roster.retired = dict(retired)
        return self._heard(name, pipeline.finish())
