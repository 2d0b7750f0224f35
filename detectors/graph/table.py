"""The table of nodes, or of pairs: one fixed-size row for each, found by its key."""

import math
from collections.abc import Callable
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from detectors.compiled import AHEAD, Floats, Ints, Keys, Records, inlined, kernel
from detectors.graph.rows import Column
from detectors.graph.snapshots import MAX_EVENTS
from detectors.lanes import prefetch
from detectors.state import State, Stateful

_EVICTED_SHARE = 1 / 8
_OVERHEAD_BYTES = 24 + 12  # a row's share of the index, and of the one before it while it grows
_LINE_BYTES, _LARGE_BYTES, _SAMPLED = 64, 2**23, 4096
# An entry of the index has the low half of a key, and under it one more than the key's slot.
_HALF, _SLOT = np.uint64(32), np.uint64(2**32 - 1)


def row_type(**columns: Column) -> np.dtype[Any]:
    """A row with these columns and a key. It is in one piece, so one fetch brings all of it."""
    fields = [(name, *column) for name, column in columns.items()]
    padding = -(np.dtype(fields, align=True).itemsize + 8) % 32
    return np.dtype([*fields, ("padding", np.uint8, (padding,)), ("key", np.uint64)], align=True)


class Table(Stateful):
    """Rows for the keys seen so far. A key's slot is its row number.

    Slots are dense, from 0 to ``size``, and hold until the next :meth:`drop`. A new key's row
    is zero, whoever had the slot before.

    Attributes
    ----------
    rows
        The rows in use and the room after them, good until the table next grows.

    Examples
    --------
    >>> nodes = Table(row_type(seen=(np.int64, ())))
    >>> nodes.slots(np.array([[7, 8], [8, 9]], np.uint64)).tolist()
    [[0, 1], [1, 2]]
    """

    def __init__(self, row: np.dtype[Any]) -> None:
        self.size = self._hand = self._most_held = 0
        self._expected = math.inf
        self.rows: Records = np.zeros(0, row)
        self._words = np.zeros((0, row.itemsize // 8), np.uint64)  # the same, with the key last
        self._index = np.zeros(2, np.uint64)

    @property
    def nbytes(self) -> int:
        return self.size * self.rows.itemsize

    def __getitem__(self, name: str) -> NDArray[Any]:
        """A writable view of a column's rows in use. It is strided, so ``take`` would copy all."""
        return self.rows[name][: self.size]

    def slots(self, keys: Keys) -> Ints:
        """Find keys, in an array of any shape, adding new ones in order of appearance."""
        slots, wanted, done = np.empty(keys.size, np.int64), keys.ravel(), 0
        while True:
            done, self.size = _admit(self._index, self._words, self.size, wanted, slots, done)
            if done == len(wanted):
                return slots.reshape(keys.shape)
            if self.size == len(self.rows):
                self._grow(self.size + 1 + (len(wanted) - done) // 4)
            else:
                self._index = _spread(self._index, _index_size(self.size + len(wanted) - done))

    def find(self, keys: Keys) -> Ints:
        """The slot of each key in a column, or -1 if it has none."""
        return _find(self._index, self._words, np.array(keys))

    def clear(self) -> None:
        """Drop every row, and keep the memory."""
        self._words[: self.size], self._index[:], self.size = 0, 0, 0

    def borrow(self, other: Self, keys: Keys) -> None:
        """Copy another table's rows for those of the keys that this one has not met."""
        known = self.size
        self.slots(keys)
        if self.size > known:
            theirs = other.find(self["key"][known:])
            copy_rows(self.rows, np.arange(known, self.size), other.rows, theirs)

    def fit(self, limit_bytes: int, worth: Callable[[Records], Floats]) -> int:
        """If over the limit, drop rows that are among the eighth of least worth, and count them.

        A sample sets the bar, and a hand goes on round the table until it has found enough. So
        the pause does not grow with the table.
        """
        limit, before = limit_bytes // (self.rows.itemsize + _OVERHEAD_BYTES), self.size
        self._expected = limit + 2 * min(limit, MAX_EVENTS)
        while self.size > limit:
            excess = self.size - limit + min(int(limit * _EVICTED_SHARE), _SAMPLED)
            sample = np.sort(worth(self.rows[: self.size : self.size // _SAMPLED + 1]))
            bar = sample[math.ceil(len(sample) * max(excess / self.size, _EVICTED_SHARE)) - 1]
            found, looked = [], 0
            while excess and looked < self.size:
                start = self._hand if self._hand < self.size else 0
                stop = min(start + 2 * _SAMPLED, start + self.size - looked, self.size)
                found.append(
                    low := start + np.flatnonzero(worth(self.rows[start:stop]) <= bar)[:excess]
                )
                excess, looked, self._hand = excess - len(low), looked + stop - start, stop
            self.drop(np.sort(np.concatenate(found)))
        self._most_held = max(self._most_held, self.size)
        if self._most_held > 5 * limit // 4:  # the limit has fallen, so give the memory back
            self._hold(self._words[: self.size])
        return before - self.size

    def drop(self, slots: Ints) -> int:
        """Drop the rows in some ascending slots, fill their places from the end, and count them."""
        self.size = _remove(self._index, self._words, self.size, slots)
        return len(slots)

    def state_views(self) -> State:
        return {"rows": self._words[: self.size], "hand": np.array(self._hand)}

    def load_state_dict(self, state: State) -> None:
        self._hand = int(state["hand"])
        self._hold(state["rows"])

    def _hold(self, words: Keys) -> None:
        """Begin again with these rows."""
        self.size, self._most_held, self.rows = 0, len(words), np.zeros(0, self.rows.dtype)
        # Room that is never written takes no memory, and spares the first new row a copy of all.
        self._grow(2 * len(words))
        self._words[: len(words)] = words
        self._index = np.zeros(_index_size(len(words)), np.uint64)
        self.slots(words[:, -1].copy())

    def _grow(self, least: int) -> None:
        # A large block's memory is taken only as it is written, so it may as well be far larger.
        room = max(least, len(self.rows) * (8 if self.rows.nbytes > _LARGE_BYTES else 2))
        # Growing copies the rows, so the last growth comes while there is room for the copy.
        room = int(max(self._expected, 9 * least // 8)) if self._expected < 2 * room else room
        raw = np.zeros(room * self.rows.itemsize + _LINE_BYTES, np.uint8)
        start = -raw.ctypes.data % _LINE_BYTES
        self.rows, before = raw[start : start - _LINE_BYTES].view(self.rows.dtype), self._words
        self._words = self.rows.view(np.uint64).reshape(room, before.shape[1])
        self._words[: self.size] = before[: self.size]


def _index_size(keys: int) -> int:
    """The least power of two that they leave a third empty."""
    return 2 << (3 * keys // 4 + 1).bit_length()


@inlined
def _place(index: Keys, words: Keys, key: np.uint64) -> np.uint64:
    """Where the index has a key, or else would put it. Only a likely match reads a row."""
    last = np.uint64(len(index) - 1)
    at = key & last
    while index[at] and (
        index[at] >> _HALF != key & _SLOT or words[(index[at] & _SLOT) - np.uint64(1), -1] != key
    ):
        at = (at + np.uint64(1)) & last
    return at


@kernel
def _spread(index: Keys, size: int) -> Keys:
    larger, last = np.zeros(size, np.uint64), np.uint64(size - 1)
    for entry in index:
        if entry:
            at = (entry >> _HALF) & last
            while larger[at]:
                at = (at + np.uint64(1)) & last
            larger[at] = entry
    return larger


@kernel
def _admit(
    index: Keys, words: Keys, size: int, wanted: Keys, slots: Ints, start: int
) -> tuple[int, int]:
    """Fill in slots until there is no room. Gives how far it came, and the new size."""
    last, most = np.uint64(len(index) - 1), min(len(words), 2 * len(index) // 3)
    for i in range(start, len(wanted)):
        if i + 8 * AHEAD < len(wanted):
            prefetch(index, wanted[i + 8 * AHEAD] & last)
            prefetch(
                words, np.int64(index[wanted[i + 4 * AHEAD] & last] & _SLOT) * words.shape[1] - 1
            )
        at = _place(index, words, wanted[i])
        if not index[at]:
            if size == most:
                return i, size
            words[size, -1] = wanted[i]
            size += 1
            index[at] = wanted[i] << _HALF | np.uint64(size)
        slots[i] = np.int64(index[at] & _SLOT) - 1
    return len(wanted), size


@kernel
def _find(index: Keys, words: Keys, keys: Keys) -> Ints:
    slots = np.empty(len(keys), np.int64)
    for i in range(len(keys)):
        prefetch(index, keys[min(i + 8 * AHEAD, len(keys) - 1)] & np.uint64(len(index) - 1))
        slots[i] = np.int64(index[_place(index, words, keys[i])] & _SLOT) - 1
    return slots


@kernel
def copy_rows(rows: Records, places: Ints, others: Records, slots: Ints) -> None:
    """``rows[places] = others[slots]``, but many times faster, and not where a slot is -1."""
    for i in range(len(slots)):
        prefetch(others, slots[min(i + AHEAD, len(slots) - 1)])
        if slots[i] >= 0:
            rows[places[i]] = others[slots[i]]


@kernel
def _remove(index: Keys, words: Keys, size: int, slots: Ints) -> int:
    last, one = np.uint64(len(index) - 1), np.uint64(1)
    for i in range(len(slots) - 1, -1, -1):
        slot, size = slots[i], size - 1
        prefetch(index, words[slots[max(i - 2 * AHEAD, 0)], -1] & last)
        prefetch(index, words[max(size - 2 * AHEAD, 0), -1] & last)
        # The entries that had been pushed past this one move back, so that none is lost.
        hole = at = _place(index, words, words[slot, -1])
        while index[(at + one) & last]:
            at = (at + one) & last
            if (at - (index[at] >> _HALF)) & last >= (at - hole) & last:
                index[hole], hole = index[at], at
        index[hole] = 0
        if slot < size:
            index[_place(index, words, words[size, -1])] -= np.uint64(size - slot)
        for word in range(words.shape[1]):
            words[slot, word], words[size, word] = words[size, word], 0
    return size
