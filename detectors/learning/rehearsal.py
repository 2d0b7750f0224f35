"""Online learning: replaying a stretch of the live stream with incidents planted in it.

The replay runs on a fork of the graph's memory, which holds only the rows that the stretch
touches, as they were before it. So planted edges never reach the real state, and the cost follows
the stretch and not the graph.
"""

from typing import NamedTuple

import numpy as np

from detectors.compiled import Ints, Keys
from detectors.features.memory import Advance, GraphMemory, Seen
from detectors.features.pace import Pace
from detectors.graph.rows import Rows
from detectors.graph.table import Table
from detectors.learning.planting import Planted, plant
from detectors.limits import Limits
from detectors.state import Stateful

_SHORTEST, _LONGEST, _STRETCH_SHARE = 400, 4000, 1 / 4
_EDGES_PER_INCIDENT = 70
_VARIED_SHARE = 0.7
_KNOWN_NODES = 4000
# A young stream is rehearsed several times over. An old one is rehearsed only now and then.
_FIRST_REPLAYS, _HALVED_AT_EDGES, _LEAST_REPLAYS = 2.4, 80_000, 0.01


class Script(NamedTuple):
    """A stretch with incidents planted in it, each edge's time, and where its snapshots close."""

    planted: Planted
    elapsed_us: Ints
    stops: Ints


class Rehearsal(Stateful):
    """Records stretches of whole snapshots, and replays each when it is complete."""

    saved = ("_before", "_edges", "_start", "_events", "_resume_at")

    def __init__(self) -> None:
        self._before = GraphMemory()
        # The rows before _start are from the previous stretch, and show who was active.
        self._edges = Rows(ends=(np.uint64, (2,)), elapsed=(np.int64, ()), last=(np.bool_, ()))
        self._start = self._events = self._resume_at = 0

    @property
    def recorded(self) -> int | None:
        """How many edges the stretch has so far, while one is being recorded."""
        return None if self._resume_at else self._edges.size - self._start

    @property
    def pace(self) -> Pace:
        """The clocks as they stood before the stretch."""
        return self._before.pace

    def record(self, graph: GraphMemory, ends: Keys, elapsed_us: Ints) -> None:
        """Take note of edges that the graph is about to observe."""
        if not self._resume_at:
            self._before.borrow(graph, ends)
            self._edges.append(ends=ends, elapsed=elapsed_us)
        self._events += len(ends)

    def due(self, graph: GraphMemory, limits: Limits) -> int:
        """After the graph has closed a snapshot, how often to replay the stretch, if at all."""
        share = min(limits.learning_share, 1)
        if not self._resume_at and self._events < (first := round(_SHORTEST * (1 / share - 1))):
            self._give_up(until=first)
        if self._resume_at:
            return 0
        self._edges["last"][-1:] = True
        length = self._edges.size - self._start
        longest = _LONGEST if self._before.nbytes < limits.side_bytes else _SHORTEST
        if length < min(max((self._events - length) * _STRETCH_SHARE, _SHORTEST), longest):
            return 0
        # Rapid repeats teach nothing, so a stream that is mostly those is rehearsed less.
        variety = min((graph.beat - self._before.beat) / length / _VARIED_SHARE, 1)
        young = share * _FIRST_REPLAYS / (1 + (share * self._events / _HALVED_AT_EDGES) ** 2)
        replays = max(variety * young, _LEAST_REPLAYS)
        self._resume_at = self._events + round(length * max(1 / replays - 1, 0))
        return max(round(replays), 1)

    def close(self, graph: GraphMemory) -> None:
        """After any replays, let go of a finished stretch, and begin the next if it is time."""
        if self._events >= self._resume_at > 0:
            self._edges.remove_first(self._start)
            self._before, self._start, self._resume_at = graph.fork(), self._edges.size, 0
        elif self._resume_at and self._edges.size:
            self._give_up(until=self._resume_at)

    def erase(self, until_us: int) -> None:
        """Give up the stretch if it reaches back to a time. The next close starts another."""
        if self._edges.size and self._edges["elapsed"][0] <= until_us:
            self._give_up(until=self._events)

    def replay(
        self, graph: GraphMemory, advance: Advance, rng: np.random.Generator, *, is_last: bool
    ) -> tuple[Planted, Seen]:
        """Plant incidents in the stretch, and give what is seen. The last replay uses it up."""
        script = self.script(graph.nodes, rng)
        # A row that the stretch has not touched is still as it was before it.
        self._before.borrow(graph, script.planted.ends)
        return script.planted, perform(script, self._before, advance, is_last=is_last)

    def script(self, nodes: Table, rng: np.random.Generator) -> Script:
        """Plant incidents in the stretch, among nodes that have a ``key`` and a ``last``."""
        edges, start = self._edges, self._start
        slots = rng.choice(nodes.size, min(nodes.size, _KNOWN_NODES), replace=False)
        keys, last = nodes["key"][slots], nodes["last"][slots]
        sources, targets = (
            np.append(keys[last[:, end] > 0], edges["ends"][-1, end]) for end in range(2)
        )
        incidents = (edges.size - start) // _EDGES_PER_INCIDENT + 1
        planted = plant(rng, edges["ends"], start, (sources, targets), incidents)
        stops = planted.row.searchsorted(np.flatnonzero(edges["last"][start:-1]) + 1)
        return Script(planted, edges["elapsed"][start + planted.row], stops)

    def _give_up(self, until: int) -> None:
        self._edges.truncate(0)
        self._before, self._start, self._resume_at = GraphMemory(), 0, until


def perform(script: Script, before: GraphMemory, advance: Advance, *, is_last: bool) -> Seen:
    """Give what is seen of a script, from the rows as they were before. The last uses them up."""
    ends, stage = script.planted.ends, before
    if not is_last:
        stage = before.fork()
        stage.borrow(before, ends)
    seen: list[Seen] = []
    for part, times in zip(
        np.split(ends, script.stops), np.split(script.elapsed_us, script.stops), strict=True
    ):
        if seen:
            stage.close(advance)
        seen.append(stage.observe(part, times))
    return Seen(*map(np.concatenate, zip(*seen, strict=True)))
