"""The latest odd edges, kept so that an alert can quote the ones that led up to it."""

from itertools import repeat
from typing import Any

import msgspec
import numpy as np
import pyarrow as pa

from detectors.compiled import Doubles, Ints
from detectors.graph.batch import EdgeBatch
from detectors.graph.rows import Rows
from detectors.state import State, Stateful, packed

_HORIZON = 16_384


class Journal(Stateful):
    """Odd edges, numbered from 0. A search reaches back 16,384 entries from where it is made."""

    saved = ("_first", "_rows")

    def __init__(self) -> None:
        self._first = 0
        self._rows = Rows(ends=(np.uint64, (2,)), p_value=(np.float64, ()), counted=(np.bool_, ()))
        self._edges: list[Any] = []  # each is its fields' names, followed by their values

    def append(self, batch: EdgeBatch, scores: Doubles, p_values: Doubles, noted: Ints) -> None:
        """Add the rows that :meth:`Suspects.weigh` noted."""
        if not len(noted):
            return
        if self._rows.size > 2 * _HORIZON:
            self._forget(self._rows.size - _HORIZON)
        rows = np.maximum(noted, ~noted)
        ends = np.stack([batch.src_key[rows], batch.dst_key[rows]], axis=1)
        self._rows.append(ends=ends, p_value=p_values[rows], counted=noted < 0)
        taken = pa.array(rows)
        columns = {
            "src": map(str, batch.src.take(taken).to_pylist()),
            "dst": map(str, batch.dst.take(taken).to_pylist()),
            "time": batch.time[rows].tolist(),
            "score": scores[rows].tolist(),
            "p_value": p_values[rows].tolist(),
        } | {name: column.take(taken).to_pylist() for name, column in batch.tags.items()}
        self._edges += zip(repeat(tuple(columns)), *columns.values())

    def find(self, node: int, end: int, start: int, stop: int) -> Ints:
        """The entries in a range that have the node as their source (0) or target (1)."""
        start = max(start, stop - _HORIZON) - self._first
        matches = self._rows["ends"][start : stop - self._first, end] == np.uint64(node)
        return np.flatnonzero(matches) + start

    def count(self, found: Ints) -> int:
        """How many of the entries no suspect has counted. From now on they are counted."""
        fresh = len(found) - int(self._rows["counted"][found].sum())
        self._rows["counted"][found] = True
        return fresh

    def nodes(self, found: Ints, end: int) -> list[int]:
        """The keys at one end of the entries."""
        keys: list[int] = self._rows["ends"][found, end].tolist()
        return keys

    def oddest(self, found: Ints, most: int) -> list[dict[str, Any]]:
        """The fields of the entries with the lowest p-values."""
        chosen = found[np.argsort(self._rows["p_value"][found], kind="stable")[:most]]
        return [self.edge(at) for at in chosen]

    def edge(self, at: int) -> dict[str, Any]:
        """The fields of one entry that was found."""
        names, *values = self._edges[at]
        return dict(zip(names, values, strict=True))

    def state_dict(self) -> State:
        return super().state_dict() | {"_edges": packed(self._edges)}

    def load_state_dict(self, state: State) -> None:
        super().load_state_dict(state)
        self._edges = msgspec.json.decode(state["_edges"].tobytes())

    def _forget(self, count: int) -> None:
        self._first += count
        self._rows.load_state_dict({name: a[count:] for name, a in self._rows.state_dict().items()})
        del self._edges[:count]
