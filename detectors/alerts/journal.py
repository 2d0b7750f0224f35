"""The latest odd edges, kept so that an alert can quote the ones that led up to it."""

from bisect import bisect_right
from typing import Any

import numpy as np
import pyarrow as pa

from detectors.compiled import Doubles, Ints
from detectors.graph.batch import EdgeBatch
from detectors.graph.rows import Rows
from detectors.state import State, Stateful

_HORIZON = 16_384


class Journal(Stateful):
    """Odd edges, numbered from 0. A search reaches back 16,384 entries from where it is made."""

    saved = ("_first", "_rows")

    def __init__(self) -> None:
        self._first = 0
        self._rows = Rows(ends=(np.uint64, (2,)), p_value=(np.float64, ()), counted=(np.bool_, ()))
        self._pages: list[pa.Table] = []  # the entries' fields, as they were appended
        self._starts: list[int] = []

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
            "src": batch.src.take(taken).cast(pa.large_string()),
            "dst": batch.dst.take(taken).cast(pa.large_string()),
            "time": batch.time[rows],
            "score": scores[rows],
            "p_value": p_values[rows],
        }
        tags = {name: column.take(taken) for name, column in batch.tags.items()}
        self._starts.append(self._first + self._rows.size - len(rows))
        self._pages.append(pa.table(columns | tags | columns))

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
        page = bisect_right(self._starts, self._first + at) - 1
        row = self._first + at - self._starts[page]
        edge: dict[str, Any] = self._pages[page].slice(row, 1).to_pylist()[0]
        return edge

    def state_dict(self) -> State:
        book = pa.concat_tables(self._pages or [pa.table({})], promote_options="permissive")
        with pa.ipc.new_stream(sink := pa.BufferOutputStream(), book.schema) as writer:
            writer.write_table(book.slice(len(book) - self._rows.size).combine_chunks())
        return super().state_dict() | {"_pages": np.frombuffer(sink.getvalue(), np.uint8)}

    def load_state_dict(self, state: State) -> None:
        super().load_state_dict(state)
        book = pa.ipc.open_stream(state["_pages"].tobytes()).read_all()
        self._starts, self._pages = ([self._first], [book]) if len(book) else ([], [])

    def _forget(self, count: int) -> None:
        self._first += count
        self._rows.remove_first(count)
        gone = bisect_right(self._starts, self._first) - 1
        del self._starts[:gone], self._pages[:gone]
