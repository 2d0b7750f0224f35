"""Named columns that grow together."""

import math
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from detectors.state import State, Stateful

Column = tuple[DTypeLike, tuple[int, ...]]
"""A column's element type, and the shape of one row of it."""

_MOVED_AT_ONCE = 4096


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
        self._capacity = self._expected = 0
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

    def reserve(self, name: str, more: int) -> NDArray[Any]:
        """Make room for ``more`` rows, and give one column with that room included."""
        if self.size + more > self._capacity:
            self._capacity = max(self.size + more, 2 * self._capacity)
            # Growing copies a column, so the last growth comes while there is room for the copy.
            if self._expected < 2 * self._capacity:
                self._capacity = max(self._capacity, self._expected)
            for each, old in self._columns.items():
                self._columns[each] = np.zeros((self._capacity, *old.shape[1:]), old.dtype)
                self._columns[each][: self.size] = old[: self.size]
        return self._columns[name]

    def append(self, **columns: NDArray[Any]) -> None:
        """Add rows at the end. Columns that are not given are zero."""
        for name, values in columns.items():
            self.reserve(name, len(values))[self.size : self.size + len(values)] = values
        self.size += len(values)

    def remove(self, rows: NDArray[np.intp]) -> None:
        """Drop distinct rows, and fill their places with rows from the end."""
        size = self.size - len(rows)
        holes = rows[rows < size]
        movers = np.setdiff1d(np.arange(size, self.size), rows, assume_unique=True)
        for start in range(0, len(holes), _MOVED_AT_ONCE):
            some = slice(start, start + _MOVED_AT_ONCE)
            for column in self._columns.values():
                column[holes[some]] = column.take(movers[some], axis=0)
        self.truncate(size)

    def remove_first(self, count: int) -> None:
        """Drop the oldest rows, and keep the order of the rest."""
        for column in self._columns.values():
            column[: self.size - count] = column[count : self.size]
        self.truncate(self.size - count)

    def truncate(self, size: int) -> None:
        """Keep only the first rows."""
        for column in self._columns.values():
            column[size : self.size] = 0
        self.size = size

    def state_views(self) -> State:
        return {name: self[name] for name in self._columns}

    def load_state_dict(self, state: State) -> None:
        self.truncate(0)
        # Room that is never written takes no memory, and spares the first new row a copy of all.
        self.reserve(first := next(iter(self._columns)), 2 * len(state[first]))
        self.append(**{name: state[name] for name in self._columns})
