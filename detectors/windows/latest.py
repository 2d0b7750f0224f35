"""What a window detector last said of each item, by which an arriving edge is scored."""

import numpy as np

from detectors.compiled import Doubles, Floats, Ints, Keys, Records, kernel
from detectors.graph.table import Table, row_type
from detectors.state import Stateful


class Latest(Stateful):
    """A row of numbers for each key, and their mean in the last window for a key that has none."""

    saved = ("table", "_usual")

    def __init__(self, width: int) -> None:
        self.table = stamped_rows(width)
        self._usual = np.zeros(width, np.float32)

    def put(
        self, keys: Keys, rows: Floats, window: tuple[int, Keys, Ints], limit_bytes: int
    ) -> int:
        """Store rows, and count the oldest that had to go.

        ``window`` is its number, the keys at each of its edges, and the clock at each.
        """
        if not len(keys):
            return 0
        slots, table = self.table.slots(keys), self.table
        rows = np.nan_to_num(rows.reshape(len(keys), -1).astype(np.float32), posinf=0, neginf=0)
        table["row"][slots], self._usual = rows, rows.mean(axis=0)
        table["used"][slots], items, times_us = window
        found = table.find(items.ravel())
        table["seen_us"][found[found >= 0]] = times_us.repeat(items.shape[1])[found >= 0]
        return table.fit(limit_bytes, last_used)

    def of(self, keys: Keys) -> Floats:
        """The keys' rows."""
        slots, rows = self.table.find(keys), np.tile(self._usual, (len(keys), 1))
        rows[slots >= 0] = self.table["row"][slots[slots >= 0]]
        return rows

    def products(self, ends: Keys) -> Doubles:
        """For each edge, the first half of its source's row times the second of its target's."""
        return _products(self.of(ends[:, 0]), self.of(ends[:, 1]))

    def erase(self, until_us: int) -> int:
        """Drop the rows of keys that were last seen up to a time, and count them."""
        return self.table.drop(np.flatnonzero(self.table["seen_us"] <= until_us))


def stamped_rows(width: int) -> Table:
    """A table of rows of numbers, each with the clock and a count at its last use."""
    return Table(row_type(seen_us=(np.int64, ()), used=(np.int64, ()), row=(np.float32, (width,))))


def last_used(rows: Records) -> Floats:
    """What such a table's rows are worth."""
    return rows["used"].astype(np.float32)


@kernel
def _products(src: Floats, dst: Floats) -> Doubles:
    products, half = np.zeros(len(src)), src.shape[1] // 2
    for i in range(len(src)):
        for at in range(half):
            products[i] += np.float64(src[i, at]) * dst[i, half + at]
    return products
