"""Merging partitions by event time."""

from collections import defaultdict
from collections.abc import Collection

import numpy as np
import polars as pl

from detectors.graph.clock import EventClock
from stream.kafka.client import Offsets

_HELD_EDGES = 50_000


class Merger:
    """Holds edges while another partition still has a backlog that may be earlier.

    A partition's own order is kept. One that is read to its end holds nobody up, so live traffic
    does not wait.
    """

    def __init__(self) -> None:
        # Each partition has a clock, which keeps a wild timestamp from damming those behind it.
        self._clocks: dict[int, EventClock] = defaultdict(EventClock)
        self._reached: dict[int, int] = {}
        self._held: dict[int, pl.DataFrame] = {}

    @property
    def first_held(self) -> Offsets:
        """The offset of each partition's first edge that is still held."""
        return {partition: held["offset"][0] for partition, held in self._held.items()}

    @property
    def full(self) -> list[int]:
        """The partitions that should not be read further for now."""
        return [partition for partition, held in self._held.items() if len(held) >= _HELD_EDGES]

    def add(self, partition: int, edges: pl.DataFrame) -> None:
        """Take a partition's next edges."""
        if edges.is_empty():
            return
        clock = self._clocks[partition]
        turns = clock.advance(edges["time"].to_numpy()) + clock.origin_us
        self._reached[partition] = int(turns[-1])
        edges = edges.with_columns(turn=turns)
        if partition in self._held:
            edges = pl.concat([self._held[partition], edges])
            edges = edges.with_columns(pl.col("turn").reverse().cum_min().reverse())
        self._held[partition] = edges

    def release(self, behind: Collection[int]) -> pl.DataFrame | None:
        """Give the edges that nothing unread in the partitions ``behind`` should precede."""
        horizon = min((self._reached.get(each, -np.inf) for each in behind), default=np.inf)
        due = []
        for partition, held in sorted(self._held.items()):
            if count := int(np.searchsorted(held["turn"].to_numpy(), horizon, "right")):
                due.append(held.head(count))
                self._held[partition] = held.slice(count)
                if count == len(held):
                    del self._held[partition]
        if len(due) > 1:
            return pl.concat(due).sort("turn", maintain_order=True)
        return due[0] if due else None
