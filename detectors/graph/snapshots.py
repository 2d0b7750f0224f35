"""Rolling snapshots: where the data cuts the stream, and the graph that each cut holds."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

from detectors.compiled import Doubles, Floats, Ints, Records, kernel, numbered
from detectors.graph.clock import US, EventClock
from detectors.state import Stateful

MAX_EVENTS = 100_000
"""No snapshot holds more edges than this, whatever its span of time."""

SIZES = 50, 10_000, 100
"""By default: the least and the most edges in one, and what part it is of the earlier ones."""

_Sizes = tuple[int, int, int]
_NO_TIMES = np.zeros(0, np.int64)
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
    sizes
        Those defaults: the least and the most edges, and the part of the earlier ones.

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
        sizes: _Sizes = SIZES,
    ) -> None:
        self._span_us = max(round(span_s * US), 1) if span_s else 0
        events = events or (max_events if span_s else 0)
        self._sizes = (events, events, 1) if events else sizes
        self._clock = EventClock()
        self._cursor = np.zeros(1, _CURSOR)

    @property
    def closed(self) -> int:
        """How many snapshots have closed."""
        return int(self._cursor["number"][0])

    def number(self, time: Doubles) -> Ints:
        """Take in the edges' times, and give the number of each edge's snapshot."""
        elapsed = self._clock.advance(time) if self._span_us else _NO_TIMES
        return _number(self._cursor, elapsed, len(time), self._sizes, self._span_us)

    def whole(self, most: int) -> int:
        """How many of so many more edges would end with a full snapshot, or else all of them."""
        cursor, start = self._cursor.copy(), 0
        while (cut := _cut(cursor, _NO_TIMES, start, most, self._sizes, 0))[1]:
            start = cut[0]
        return start or most

    def close(self) -> None:
        """End the open snapshot now."""
        cursor = self._cursor
        cursor["number"] += 1
        cursor["before"], cursor["filled"] = cursor["before"] + cursor["filled"], 0

    def split(self, time: Doubles) -> Iterator[tuple[slice, bool]]:
        """Take in the edges' times, and give runs of rows, each with whether it ends a snapshot.

        A run is empty when the batch's first edge shows that the open snapshot's time is up.
        """
        elapsed = self._clock.advance(time) if self._span_us else _NO_TIMES
        start = 0
        while start < len(time):
            stop, closes = _cut(self._cursor, elapsed, start, len(time), self._sizes, self._span_us)
            yield slice(start, stop), closes
            start = stop


@kernel
def _cut(
    state: Records, elapsed: Ints, start: int, end: int, sizes: _Sizes, span_us: int
) -> tuple[int, bool]:
    """Where a run that begins at a row stops, and whether it ends its snapshot."""
    cursor = state[0]
    size = min(max(cursor.before // sizes[2], sizes[0]), sizes[1])
    stop = start + min(size - cursor.filled, end - start)
    closes = cursor.filled + stop - start == size
    for i in range(start, stop if span_us else start):
        if elapsed[i] >= (cursor.period + 1) * span_us:
            cursor.period = elapsed[i] // span_us
            if cursor.filled + i - start:
                stop, closes = i, True
                break
    cursor.filled += stop - start
    if closes:
        cursor.number, cursor.before = cursor.number + 1, cursor.before + cursor.filled
        cursor.filled = 0
    return stop, closes


@kernel
def _number(state: Records, elapsed: Ints, count: int, sizes: _Sizes, span_us: int) -> Ints:
    numbers, start = np.empty(count, np.int64), 0
    while start < count:
        number = state[0].number
        stop, _ = _cut(state, elapsed, start, count, sizes, span_us)
        for i in range(start, stop):
            numbers[i] = number
        start = stop
    return numbers


@dataclass(frozen=True, slots=True)
class Snapshot:
    """The undirected graph of one snapshot's edges, with its nodes numbered from 0.

    Attributes
    ----------
    slots
        Each node's slot in the node table, in order of appearance.
    edge_index
        Shape ``(2, links)``, as torch_geometric takes it: each distinct pair in both
        directions, sorted by the first row, without self-loops.
    edge_weight
        ``1 + log(repeats)`` for each link, so that a flood cannot drown the other neighbours.

    Examples
    --------
    >>> snapshot = Snapshot.of(np.array([[5, 9], [9, 5], [5, 7]]))
    >>> snapshot.slots, snapshot.degree
    (array([5, 9, 7]), array([2, 1, 1]))
    """

    slots: Ints
    edge_index: Ints
    edge_weight: Floats

    @classmethod
    def of(cls, ends: Ints) -> Self:
        """Build the graph from the slots of each edge's ends, as ``(edges, 2)``."""
        slots, links, repeats = _build(ends, np.full(4 << len(ends).bit_length(), -1, np.int32))
        return cls(slots, links, 1 + np.log(repeats))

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


def _positions(known: Ints, wanted: Ints) -> Ints:
    order = np.append(known.argsort(), -1)
    at = order[known.searchsorted(wanted, sorter=order[:-1])]
    return np.where(np.append(known, -1)[at] == wanted, at, -1)


@kernel
def _build(ends: Ints, index: NDArray[np.int32]) -> tuple[Ints, Ints, Floats]:
    slots, pairs = np.empty(ends.size, np.int64), np.empty(len(ends), np.int64)
    repeats, starts = np.zeros(len(ends), np.float32), np.zeros(ends.size + 1, np.int64)
    pair_index = index.copy()
    node_count = pair_count = 0
    for i in range(len(ends)):
        src = numbered(index, slots, node_count, ends[i, 0])
        node_count += src == node_count
        dst = numbered(index, slots, node_count, ends[i, 1])
        node_count += dst == node_count
        if src != dst:
            pair = numbered(pair_index, pairs, pair_count, min(src, dst) << 32 | max(src, dst))
            repeats[pair] += 1
            if pair == pair_count:
                starts[src + 1] += 1
                starts[dst + 1] += 1
                pair_count += 1
    for node in range(node_count):
        starts[node + 1] += starts[node]
    links, weights = np.empty((2, 2 * pair_count), np.int64), np.empty(2 * pair_count, np.float32)
    for pair in range(pair_count):
        one, other = pairs[pair] >> 32, pairs[pair] & 0xFFFFFFFF
        for _ in range(2):
            at = starts[one]
            links[0, at], links[1, at], weights[at] = one, other, repeats[pair]
            starts[one], one, other = at + 1, other, one
    return slots[:node_count], links, weights
