"""Skipping events whose id was seen lately."""

import numpy as np
import polars as pl

from detectors.compiled import Flags, Ints, Keys, bucket, inlined, kernel, mix
from detectors.limits import Limits
from detectors.state import Stateful
from stream.ingest.edges import KEY

_FEWEST_SLOTS = 1024
_BYTES_PER_SLOT = 16  # a key in each of two tables


def id_bytes(limits: Limits) -> int:
    """The memory for event ids. Where duplicates are skipped, the graph's limit leaves it free."""
    return limits.memory_bytes // 15


class Duplicates(Stateful):
    """Two tables of hashes. When the newer is half full it grows or, at the limit, turns old.

    So it knows every one of the last ``most_bytes / 64`` ids, and at most four times as many.

    Examples
    --------
    >>> events = pl.DataFrame({KEY: pl.Series([7, 8, 7, 0, 0], dtype=pl.UInt64), "n": range(5)})
    >>> Duplicates().remove(events, 10**6)["n"].to_list()
    [0, 1, 3, 4]
    """

    saved = ("_newer", "_older", "_count")

    def __init__(self) -> None:
        self._newer, self._older = np.zeros(2, np.uint64), np.zeros(2, np.uint64)
        self._count = np.zeros(1, np.int64)

    def remove(self, events: pl.DataFrame, most_bytes: int) -> pl.DataFrame:
        """The events that are not duplicates. One with no id never is."""
        if KEY not in events.columns:
            return events
        keys = events[KEY].fill_null(0).to_numpy(writable=True)
        fresh, done = np.ones(len(keys), np.bool_), 0
        while done < len(keys):
            if 2 * self._count[0] >= len(self._newer):
                self._make_room(most_bytes // _BYTES_PER_SLOT)
            done += _sift(self._newer, self._older, self._count, keys[done:], fresh[done:])
        return events.filter(fresh).drop(KEY)

    def _make_room(self, most_slots: int) -> None:
        full, slots = self._newer, max(2 * len(self._newer), _FEWEST_SLOTS)
        self._count[0] = 0
        if slots <= max(most_slots, _FEWEST_SLOTS):
            self._newer, keys = np.zeros(slots, np.uint64), full[full != 0]
            _sift(self._newer, np.zeros(2, np.uint64), self._count, keys, keys != 0)
        else:
            slots = min(len(full), 1 << max(most_slots, _FEWEST_SLOTS).bit_length() - 1)
            self._older, self._newer = full, np.zeros(slots, np.uint64)


@inlined
def _find(table: Keys, key: np.uint64) -> int:
    slot = bucket(mix(key), len(table))
    while table[slot] and table[slot] != key:
        slot = (slot + 1) & (len(table) - 1)
    return slot


@kernel
def _sift(newer: Keys, older: Keys, count: Ints, keys: Keys, fresh: Flags) -> int:
    """Take keys until the newer table is half full, and say how many were taken."""
    for i in range(len(keys)):
        if 2 * count[0] >= len(newer):
            return i
        if keys[i]:
            slot = _find(newer, keys[i])
            fresh[i] = not (newer[slot] or older[_find(older, keys[i])])
            if fresh[i]:
                newer[slot] = keys[i]
                count[0] += 1
    return len(keys)
