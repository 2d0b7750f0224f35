"""The node table: one fixed-size row for each node, found by its key."""

import numpy as np
from numpy.typing import NDArray

from detectors.compiled import Floats, Ints, Keys, bucket, kernel
from detectors.graph.rows import Column, Rows
from detectors.state import State

_EVICTED_SHARE = 1 / 8


class NodeTable(Rows):
    """Rows for the nodes seen so far. A node's slot is its row number.

    Slots are dense, from 0 to ``size``, and hold until the next :meth:`evict`. A new node's
    row is zero, whoever had the slot before.

    Examples
    --------
    >>> nodes = NodeTable(seen=(np.int64, ()))
    >>> nodes.slots(np.array([7, 8], np.uint64), np.array([8, 9], np.uint64))
    (array([0, 1]), array([1, 2]))
    """

    def __init__(self, **columns: Column) -> None:
        super().__init__(key=(np.uint64, ()), **columns)
        self._reindex(0)

    def slots(self, src_key: Keys, dst_key: Keys) -> tuple[Ints, Ints]:
        """Find both ends of each edge, adding new nodes in order of appearance."""
        more = 2 * len(src_key)
        if 2 * (self.size + more) > len(self._index):
            self._reindex(self.size + more)
        slots, self.size = _admit(
            self._index, self.reserve("key", more), self.size, src_key, dst_key
        )
        return slots[0], slots[1]

    def evict(self, worth: Floats, max_nodes: int) -> None:
        """Drop the nodes of least worth, going far enough below the limit that this is rare."""
        excess = self.size - int(max_nodes * (1 - _EVICTED_SHARE))
        self.remove(np.sort(np.argpartition(worth, excess - 1)[:excess]))
        self._reindex(self.size)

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
def _admit(
    index: NDArray[np.int32], keys: Keys, size: int, src_key: Keys, dst_key: Keys
) -> tuple[Ints, int]:
    slots = np.empty((2, len(src_key)), np.int64)
    for i in range(len(src_key)):
        for end in range(2):
            key = dst_key[i] if end else src_key[i]
            at = _place(index, keys, key)
            if index[at] < 0:
                index[at], keys[size] = size, key
                size += 1
            slots[end, i] = index[at]
    return slots, size
