"""Merging partitions by event time, and repeating a merge that the journal has recorded."""

import math
from collections import defaultdict, deque
from collections.abc import Collection, Mapping

import numpy as np
import polars as pl

from detectors.compiled import Ints
from stream.checkpoint.journal import Order
from stream.ingest.edges import joined
from stream.kafka.client import Offsets
from stream.service.sources import Stray

_SIDE = 50  # an edge takes its turn at the median time of itself and so many on each side
_NEVER, _HISTORY_US = np.iinfo(np.int64).min // 2, 10**18
_STRAY_BYTES = 200


class _Queue:
    """One partition's records that have been read and not yet handed on."""

    def __init__(self) -> None:
        self.edges = pl.DataFrame()
        self.turns: Ints = np.empty(0, np.int64)
        self.reached: int = _NEVER
        self.given = -1
        self.strays: deque[Stray] = deque()
        self._recent: Ints = np.full(_SIDE, _NEVER)
        self._edge_bytes = self._stray_bytes = 0.0

    @property
    def nbytes(self) -> float:
        return self._edge_bytes + self._stray_bytes

    def add(self, edges: pl.DataFrame, strays: list[Stray], *, timed: bool) -> None:
        self.strays += strays
        self._stray_bytes += sum(len(stray.value) + _STRAY_BYTES for stray in strays)
        if edges.is_empty():
            return
        self._edge_bytes += edges.estimated_size() + self.turns.itemsize * len(edges)
        self.edges = joined([self.edges, edges]) if len(self.edges) else edges
        turns = self._turns(edges) if timed else np.full(len(edges), _NEVER)
        # A partition keeps its order, so no edge may wait for a later turn than those behind it.
        turns = np.minimum.accumulate(turns[::-1])[::-1]
        self.turns = np.concatenate([np.minimum(self.turns, turns[0]), turns])

    def pop(self, count: int) -> pl.DataFrame:
        self._edge_bytes *= 1 - count / len(self.edges)
        taken, self.edges, self.turns = self.edges[:count], self.edges[count:], self.turns[count:]
        self.given = taken["read_at"][-1]
        return taken

    def pop_strays(self, before: float) -> list[Stray]:
        taken = []
        while self.strays and self.strays[0].offset < before:
            taken.append(stray := self.strays.popleft())
            self._stray_bytes -= len(stray.value) + _STRAY_BYTES
        return taken

    def _turns(self, edges: pl.DataFrame) -> Ints:
        """Times in order are their own medians. Wild ones, and skewed sensors, are outvoted."""
        times = (edges["time"].to_numpy() * 1e6).round().astype(np.int64)
        times -= edges["backfill"].to_numpy() * _HISTORY_US
        known = np.concatenate([self._recent, times])
        self._recent = known[-2 * _SIDE :]
        medians = known[_SIDE:-_SIDE]
        if len(medians) and (np.diff(known) < 0).any():
            rolled = pl.Series(known).rolling_median(2 * _SIDE + 1)[2 * _SIDE :]
            medians = rolled.to_numpy().astype(np.int64)
        self.reached = int(medians[-1]) if len(medians) else _NEVER
        settled = max(len(times) - _SIDE, 0)
        return np.concatenate(
            [medians[len(medians) - settled :], np.maximum(times[settled:], self.reached)]
        )


class Merger:
    """Holds edges while another partition still has a backlog that may be earlier.

    A partition's own order is kept, and history goes before all that is live. A stray is held
    until the edges before it have gone, so that one offset tells what has been accounted for.
    """

    def __init__(self) -> None:
        self._queues: dict[int, _Queue] = defaultdict(_Queue)

    @property
    def first_held(self) -> Offsets:
        """The offset of each partition's first edge that is still held."""
        return {each: q.edges["read_at"][0] for each, q in self._queues.items() if len(q.turns)}

    @property
    def nbytes(self) -> int:
        """About how much memory the held records take."""
        return round(sum(queue.nbytes for queue in self._queues.values()))

    def last_given(self, partition: int) -> int:
        """The offset of a partition's last edge that has been handed on, or -1."""
        return self._queues[partition].given

    def full(self, most_bytes: float, behind: Collection[int]) -> set[int]:
        """The partitions that hold their share. The one that the others wait for is never full."""
        awaited = min(behind, key=lambda each: self._queues[each].reached, default=None)
        return {each for each, q in self._queues.items() if q.nbytes >= most_bytes} - {awaited}

    def add(self, partition: int, edges: pl.DataFrame, strays: list[Stray], *, alone: bool) -> None:
        """Take a partition's next records. If it is ``alone``, their times do not matter."""
        self._queues[partition].add(edges, strays, timed=not alone)

    def release(
        self, behind: Collection[int], overdue: Mapping[int, int], most: int
    ) -> tuple[pl.DataFrame | None, Order]:
        """Give the edges that nothing unread should precede, and any below the overdue offsets.

        It stops after ``most`` of them, at the end of a record.
        """
        horizon = min((self._queues[each].reached for each in behind), default=-_NEVER)
        counts = {}
        for partition, queue in sorted(self._queues.items()):
            count = int(queue.turns.searchsorted(horizon, "right"))
            if partition in overdue:
                count = max(count, self._count(partition, overdue[partition]))
            if count > most:
                count = self._count(partition, queue.edges["read_at"][most - 1] + 1)
            if count:
                counts[partition] = count
        order = _labels(counts)
        if len(counts) > 1:
            queues = [(self._queues[partition], count) for partition, count in counts.items()]
            # Where times are coarse, Kafka's timestamps tell which of equals came first.
            sent = [np.fmax.accumulate(q.edges["produced"][:n].to_numpy()) for q, n in queues]
            turns = np.concatenate([q.turns[:n] for q, n in queues])
            order = order[np.lexsort((np.nan_to_num(np.concatenate(sent)), turns))[:most]]
        return self._take(order), order

    def repeat(self, offsets: Offsets, order: Order | None) -> pl.DataFrame | None:
        """Give the edges below some offsets, in an order that they were given in before."""
        counts = {each: self._count(each, offset) for each, offset in sorted(offsets.items())}
        if order is None:
            return self._take(_labels(counts))
        # Retention or compaction may have taken some since. The rest keep the last of the places.
        kept, extra = np.ones(len(order), np.bool_), {}
        for partition, count in counts.items():
            places = np.flatnonzero(order == partition)
            kept[places[: max(len(places) - count, 0)]] = False
            extra[partition] = max(count - len(places), 0)
        return self._take(np.concatenate([order[kept], _labels(extra)]))

    def strays(self, before: Offsets | None = None) -> list[Stray]:
        """Give the strays below some offsets, or else those that no held edge precedes."""
        limits, default = (self.first_held, math.inf) if before is None else (before, 0)
        queues = sorted(self._queues.items())
        return [stray for each, q in queues for stray in q.pop_strays(limits.get(each, default))]

    def _count(self, partition: int, before: int) -> int:
        edges = self._queues[partition].edges
        return int(edges["read_at"].search_sorted(before, "left")) if len(edges) else 0

    def _take(self, order: Order) -> pl.DataFrame | None:
        counts = enumerate(np.bincount(order).tolist())
        parts = [self._queues[partition].pop(count) for partition, count in counts if count]
        if len(parts) < 2:
            return parts[0] if parts else None
        rows = np.empty(len(order), np.int64)
        rows[order.argsort(kind="stable")] = np.arange(len(order))
        return joined(parts).rechunk()[rows]


def _labels(counts: Mapping[int, int]) -> Order:
    return np.repeat(np.array(list(counts), np.uint16), list(counts.values()))
