"""Lossy tables, where a key has one place and a newer key takes it over.

They start small and grow with the stream, so that a small graph costs little.
"""

import numpy as np

from detectors.compiled import Records

FEWEST_ROWS = 256


def rows_for(wanted: int, row_bytes: int, limit_bytes: int) -> int:
    """The power of two that holds the rows wanted, or else the largest within the limit.

    Examples
    --------
    >>> rows_for(3000, 10, 10**6), rows_for(3000, 10, 30_000)
    (4096, 2048)
    """
    fitting = (1 << (limit_bytes // row_bytes).bit_length()) // 2
    return max(min(1 << (wanted - 1).bit_length(), fitting), FEWEST_ROWS)


def resized(table: Records, rows: int) -> Records:
    """Move the rows that have a ``key`` into a table of another size."""
    if rows == len(table):
        return table
    live, moved = table[table["key"] != 0], np.zeros(rows, table.dtype)
    moved[live["key"] & np.uint64(rows - 1)] = live
    return moved
