"""Rolling snapshots: where the data cuts the stream, and the graph that each cut holds."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Self

import numpy as np

from detectors.compiled import Doubles, Floats, Ints, Records, kernel
from detectors.graph.clock import US, EventClock
from detectors.state import Stateful

MAX_EVENTS = 100_000
"""No snapshot holds more edges than this, whatever its span of time."""

_SMALLEST, _LARGEST, _GROWTH = 50, 10_000, 100
_CURSOR = np.dtype([("number", "i8"), ("filled", "i8"), ("before", "i8"), ("period", "i8")])


class SnapshotCutter(Stateful):
    """Decides which snapshot each edge belongs to, however the edges are batched.

    By default a snapshot holds a hundredth of the edges seen before it, but from 50 to 10,000:
    small snapshots learn fast, and large ones run fast. A stretch of time with no edge makes
    no snapshot.

    Parameters
    ----------
    events
        Close after this many edges.
    span_s
        Close every so many seconds of event time, counted from the first edge.
    max_events
        The most edges in a snapshot that is cut by time alone.

    Examples
    --------
    >>> SnapshotCutter(span_s=60).number(np.array([0.0, 59.0, 60.0, 600.0]))
    array([0, 0, 1, 2])
    """

    saved = ("_clock", "_cursor")

    def __init__(
        self,
        *,
        events: int | None = None,
        span_s: float | None = None,
        max_events: int = MAX_EVENTS,
    ) -> None:
        self._span_us = max(round(span_s * US), 1) if span_s else 0
        self._events = events or (max_events if span_s else 0)
        self._clock = EventClock()
        self._cursor = np.zeros(1, _CURSOR)

    @property
    def closed(self) -> int:
        """How many snapshots have closed."""
        return int(self._cursor["number"][0])

    def number(self, time: Doubles) -> Ints:
        """Take in the edges' times, and give the number of each edge's snapshot."""
        elapsed = self._clock.advance(time) if self._span_us else np.zeros(len(time), np.int64)
        return _number(self._cursor, elapsed, self._events, self._span_us)

    def split(self, time: Doubles) -> Iterator[tuple[slice, bool]]:
        """Take in the edges' times, and give runs of rows, each with whether it ends a snapshot.

        A run is empty when the batch's first edge shows that the open snapshot's time is up.
        """
        first = self.closed
        numbers = self.number(time)
        start = 0
        for number in range(first, self.closed):
            stop = int(numbers.searchsorted(number, "right"))
            yield slice(start, stop), True
            start = stop
        if start < len(time):
            yield slice(start, len(time)), False


@kernel
def _number(state: Records, elapsed: Ints, events: int, span_us: int) -> Ints:
    cursor = state[0]
    numbers = np.empty(len(elapsed), np.int64)
    for i in range(len(elapsed)):
        if span_us and elapsed[i] >= (cursor.period + 1) * span_us:
            cursor.period = elapsed[i] // span_us
            if cursor.filled:
                _close(state)
        numbers[i] = cursor.number
        cursor.filled += 1
        if cursor.filled == (events or min(max(cursor.before // _GROWTH, _SMALLEST), _LARGEST)):
            _close(state)
    return numbers


@kernel
def _close(state: Records) -> None:
    cursor = state[0]
    cursor.number += 1
    cursor.before += cursor.filled
    cursor.filled = 0


@dataclass(frozen=True, slots=True)
class Snapshot:
    """The undirected graph of one snapshot's edges, with its nodes numbered from 0.

    Attributes
    ----------
    slots
        Each node's slot in the node table, ascending.
    edge_index
        Shape ``(2, links)``, as torch_geometric takes it: each distinct pair in both
        directions, sorted, without self-loops.
    edge_weight
        ``1 + log(repeats)`` for each link, so that a flood cannot drown the other neighbours.

    Examples
    --------
    >>> snapshot = Snapshot.of(np.array([5, 9, 5]), np.array([9, 5, 7]))
    >>> snapshot.slots, snapshot.degree
    (array([5, 7, 9]), array([2, 1, 1]))
    """

    slots: Ints
    edge_index: Ints
    edge_weight: Floats

    @classmethod
    def of(cls, src: Ints, dst: Ints) -> Self:
        """Build the graph from the slots of each edge's ends."""
        apart = src != dst
        pairs, repeats = np.unique(
            (np.minimum(src, dst) << 32 | np.maximum(src, dst))[apart], return_counts=True
        )
        ends = np.concatenate([pairs >> 32, pairs & 0xFFFFFFFF, src[~apart]])
        slots, local = np.unique(ends, return_inverse=True)
        one_way = local[: 2 * len(pairs)].reshape(2, -1)
        links = np.concatenate([one_way, one_way[::-1]], axis=1)
        order = np.argsort(links[0] << 32 | links[1])
        weight = np.tile(1 + np.log(repeats, dtype=np.float32), 2)
        return cls(slots, np.ascontiguousarray(links[:, order]), weight[order])

    @property
    def degree(self) -> Ints:
        """How many distinct neighbours each node has."""
        return np.bincount(self.edge_index[0], minlength=len(self.slots))

    def find(self, slots: Ints) -> Ints:
        """Each slot's node number here, or -1 where the snapshot lacks it."""
        return _positions(self.slots, slots)

    def links(self, src: Ints, dst: Ints) -> Ints:
        """Each pair of slots' link number here, or -1 where the two did not meet."""
        ends = self.slots[self.edge_index]
        return _positions(ends[0] << 32 | ends[1], src << 32 | dst)


def _positions(ascending: Ints, wanted: Ints) -> Ints:
    at = ascending.searchsorted(wanted)
    return np.where(np.append(ascending, -1)[at] == wanted, at, -1)
