"""The table of nodes, or of pairs: one fixed-size row for each, found by its key."""

from collections.abc import Callable
from typing import Self

import numpy as np
from numpy.typing import NDArray

from detectors.compiled import Doubles, Flags, Floats, Ints, Keys, bucket, kernel
from detectors.graph.rows import Column, Rows
from detectors.graph.snapshots import MAX_EVENTS
from detectors.state import State

_EVICTED_SHARE = 1 / 8
_OVERHEAD_BYTES = 16 + 48  # a row's share of the index, and of the arrays that eviction needs


class Table(Rows):
    """Rows for the keys seen so far. A key's slot is its row number.

    Slots are dense, from 0 to ``size``, and hold until the next :meth:`drop`. A new key's row
    is zero, whoever had the slot before.

    Examples
    --------
    >>> nodes = Table(seen=(np.int64, ()))
    >>> nodes.slots(np.array([[7, 8], [8, 9]], np.uint64)).tolist()
    [[0, 1], [1, 2]]
    """

    def __init__(self, **columns: Column) -> None:
        super().__init__(key=(np.uint64, ()), **columns)
        self._reindex(0)

    def slots(self, keys: Keys) -> Ints:
        """Find keys, in an array of any shape, adding new ones in order of appearance."""
        if 2 * (self.size + keys.size) > len(self._index):
            self._reindex(self.size + keys.size)
        slots, self.size = _admit(
            self._index, self.reserve("key", keys.size), self.size, keys.ravel()
        )
        return slots.reshape(keys.shape)

    def borrow(self, other: Self, keys: Keys) -> None:
        """Copy another table's rows for those of the keys that this one has not met."""
        known = self.size
        self.slots(keys)
        theirs = _find(other._index, other["key"], self["key"][known:])
        ours = known + np.flatnonzero(theirs >= 0)
        for name in self._columns:
            self[name][ours] = other[name].take(theirs[theirs >= 0], axis=0)

    def fit(self, limit_bytes: int, worth: Callable[[], Floats | Doubles]) -> int:
        """If over the limit, drop the rows of least worth, and say how many.

        It goes far enough below the limit that this is rare.
        """
        limit = limit_bytes // (self.row_bytes + _OVERHEAD_BYTES)
        self._expected = limit + 2 * MAX_EVENTS
        if self.size <= limit:
            return 0
        excess, doomed = self.size - int(limit * (1 - _EVICTED_SHARE)), np.zeros(self.size, bool)
        doomed[np.argpartition(worth(), excess - 1)[:excess]] = True
        return self.drop(doomed)

    def drop(self, doomed: Flags) -> int:
        """Drop the marked rows, and say how many."""
        if len(rows := np.flatnonzero(doomed)):
            self.remove(rows)
            self._reindex(self.size)
        return len(rows)

    def load_state_dict(self, state: State) -> None:
        super().load_state_dict(state)
        self._reindex(self.size)

    def _reindex(self, room: int) -> None:
        self._index = np.full(2 << room.bit_length(), -1, np.int32)
        _fill(self._index, self["key"])


@kernel
def _place(index: NDArray[np.int32], keys: Keys, key: np.uint64) -> int:
    at = bucket(key, len(index))
    while index[at] >= 0 and keys[index[at]] != key:
        at = (at + 1) & (len(index) - 1)
    return at


@kernel
def _fill(index: NDArray[np.int32], keys: Keys) -> None:
    for slot in range(len(keys)):
        index[_place(index, keys, keys[slot])] = slot


@kernel
def _find(index: NDArray[np.int32], keys: Keys, wanted: Keys) -> Ints:
    slots = np.empty(len(wanted), np.int64)
    for i, key in enumerate(wanted):
        slots[i] = index[_place(index, keys, key)]
    return slots


@kernel
def _admit(index: NDArray[np.int32], keys: Keys, size: int, wanted: Keys) -> tuple[Ints, int]:
    slots = np.empty(len(wanted), np.int64)
    for i, key in enumerate(wanted):
        at = _place(index, keys, key)
        if index[at] < 0:
            index[at], keys[size] = size, key
            size += 1
        slots[i] = index[at]
    return slots, size
