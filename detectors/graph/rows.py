"""Named columns that grow together."""

import math
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from detectors.state import State, Stateful

Column = tuple[DTypeLike, tuple[int, ...]]
"""A column's element type, and the shape of one row of it."""


class Rows(Stateful):
    """A table whose first ``size`` rows are in use. Growth doubles it, and new rows are zero.

    Examples
    --------
    >>> rows = Rows(count=(np.int64, ()))
    >>> rows.append(count=np.array([3, 4]))
    >>> rows["count"]
    array([3, 4])
    """

    def __init__(self, **columns: Column) -> None:
        self.size = 0
        self._capacity = 0
        self._columns = {name: np.zeros((0, *row), kind) for name, (kind, row) in columns.items()}

    @property
    def row_bytes(self) -> int:
        """The memory that one row takes."""
        return sum(c.itemsize * math.prod(c.shape[1:]) for c in self._columns.values())

    @property
    def nbytes(self) -> int:
        return self.size * self.row_bytes

    def __getitem__(self, name: str) -> NDArray[Any]:
        """A writable view of a column's rows in use, good until the table next grows."""
        return self._columns[name][: self.size]

    def append(self, **columns: NDArray[Any]) -> None:
        """Add rows at the end. Columns that are not given are zero."""
        start = self.size
        stop = start + len(next(iter(columns.values())))
        if stop > self._capacity:
            self.reserve(max(stop, 2 * self._capacity))
        self.size = stop
        for name, values in columns.items():
            self._columns[name][start:stop] = values

    def remove_first(self, count: int) -> None:
        """Drop the oldest rows, and keep the order of the rest."""
        for column in self._columns.values():
            rest = column[count : self.size].ravel()  # flat, it is moved with no copy on the way
            column.ravel()[: len(rest)] = rest
        self.truncate(self.size - count)

    def reserve(self, count: int) -> None:
        """Move to new memory with room for so many rows. That of unused rows is not yet taken."""
        self._capacity = max(count, self.size)
        for name, old in self._columns.items():
            self._columns[name] = np.zeros((self._capacity, *old.shape[1:]), old.dtype)
            self._columns[name][: self.size] = old[: self.size]

    def truncate(self, size: int) -> None:
        """Keep only the first rows."""
        for column in self._columns.values():
            column[size : self.size] = 0
        self.size = size

    def state_views(self) -> State:
        return {name: self[name] for name in self._columns}

    def load_state_dict(self, state: State) -> None:
        self.truncate(0)
        self.append(**{name: state[name] for name in self._columns})
