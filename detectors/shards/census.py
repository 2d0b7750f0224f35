"""An even sample of the nodes, for the router to plant incidents among."""

import numpy as np

from detectors.compiled import Keys, Records
from detectors.graph.table import Table, row_type
from detectors.state import Stateful

_MOST_NODES = 16_384
_IDLE_BEATS = 2.0**24
_ROW = row_type(last=(np.float64, (2,)), seen_us=(np.float64, ()))


class Census(Stateful):
    """Holds the nodes whose keys have zeros in so many places, which bounds their number."""

    saved = ("nodes", "_bits")

    def __init__(self) -> None:
        self.nodes, self._bits = Table(_ROW), 0

    def count(self, ends: Keys, stamps: Records) -> None:
        """Take in edges."""
        rows, end = np.nonzero(self._is_sampled(ends))
        slots = self.nodes.slots(ends[rows, end])
        np.maximum.at(self.nodes["last"], (slots, end), stamps["beat"][rows])
        np.maximum.at(self.nodes["seen_us"], slots, stamps["now_us"][rows])

    def fit(self, beat: float, until_us: int) -> None:
        """Between snapshots, drop the idle, and thin or widen the sample."""
        nodes = self.nodes
        idle = np.maximum(nodes["last"][:, 0], nodes["last"][:, 1]) < beat - _IDLE_BEATS
        if nodes.drop(np.flatnonzero(idle | (nodes["seen_us"] <= until_us))):
            self._bits -= self._bits > 0 and nodes.size < _MOST_NODES // 8
        while nodes.size > _MOST_NODES:
            self._bits += 1
            nodes.drop(np.flatnonzero(~self._is_sampled(nodes["key"])))

    def _is_sampled(self, keys: Keys) -> Records:
        # The table's index goes by the lowest bits, and the shards by the highest.
        sampled: Records = keys & np.uint64((1 << self._bits) - 1 << 20) == 0
        return sampled
