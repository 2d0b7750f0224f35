"""The latest odd edges, kept so that an alert can quote the ones that led up to it."""

from bisect import bisect_right
from typing import Any

import numpy as np
import pyarrow as pa

from detectors.compiled import Doubles, Ints, Keys, pair_key
from detectors.graph.batch import EdgeBatch
from detectors.graph.keys import spelled
from detectors.graph.rows import Rows
from detectors.labels.query import Query
from detectors.state import State, Stateful

_MOST_ENTRIES, _MOST_PAGES, _ENTRY_BYTES = 16_384, 64, 100
_TEXT, _NUMBERS = pa.large_string(), ("time", "score", "p_value")


class Journal(Stateful):
    """Odd edges, numbered from 0. The oldest go between blocks, so batch cuts do not matter."""

    saved = ("_first", "_rows")

    def __init__(self) -> None:
        self._first = 0
        self._rows = Rows(
            ends=(np.uint64, (2,)),
            event=(np.uint64, ()),
            **dict.fromkeys(_NUMBERS, (np.float64, ())),
            counted=(np.bool_, ()),
            elapsed=(np.int64, ()),
            bytes=(np.int64, ()),
        )
        self._pages: list[dict[str, pa.Array]] = []  # ids and tags, as they were appended
        self._starts: list[int] = []

    @property
    def nbytes(self) -> int:
        return int(self._rows["bytes"].sum())

    @property
    def event_keys(self) -> Keys:
        """The entries' event keys."""
        return self._rows["event"]

    def append(
        self, batch: EdgeBatch, elapsed_us: Ints, scores: Doubles, p_values: Doubles, noted: Ints
    ) -> None:
        """Add the rows that :meth:`Suspects.weigh` noted."""
        if not len(noted):
            return
        if len(self._pages) > _MOST_PAGES:
            self._forget(0)
        rows = np.maximum(noted, ~noted)
        taken, columns = pa.array(rows), {**batch.tags, "src": batch.src, "dst": batch.dst}
        page = {name: _as_quoted(name, columns[name].take(taken)) for name in columns}
        text = (np.diff(spelled(each)[1]) for each in page.values() if each.type == _TEXT)
        self._starts.append(self._first + self._rows.size)
        self._pages.append(page)
        self._rows.append(
            ends=batch.ends[rows],
            event=batch.event_keys()[rows],
            time=batch.time[rows],
            score=scores[rows],
            p_value=p_values[rows],
            counted=noted < 0,
            elapsed=elapsed_us[rows],
            bytes=sum(text, np.full(len(rows), _ENTRY_BYTES)),
        )

    def fit(self, limit_bytes: int) -> None:
        """Past either limit, drop the oldest entries, down to three quarters of it."""
        if self._rows.size > _MOST_ENTRIES or self.nbytes > limit_bytes:
            kept = np.cumsum(self._rows["bytes"][::-1]).searchsorted(limit_bytes * 3 // 4)
            self._forget(self._rows.size - min(int(kept), _MOST_ENTRIES * 3 // 4))

    def erase(self, until_us: int) -> None:
        """Drop the entries up to a time."""
        if count := int(self._rows["elapsed"].searchsorted(until_us, "right")):
            self._forget(count)

    def find(self, node: int, end: int, start: int, stop: int) -> Ints:
        """The entries in a range that have the node as their source (0) or target (1)."""
        start = max(start - self._first, 0)
        matches = self._rows["ends"][start : stop - self._first, end] == np.uint64(node)
        return np.flatnonzero(matches) + start

    def upstream(self, at: int, start: int, hops: int) -> Ints:
        """The entries on a path that leads to an entry, from the nearest back."""
        path: list[int] = []
        for _ in range(hops):
            found = self.find(self._rows["ends"][at, 0], 1, start, self._first + at)
            if len(found):
                path.append(at := found[-1])
        return np.array(path, np.int64)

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

    def pairs(self, found: Ints, most: int) -> list[tuple[str, str]]:
        """The ids of the entries' first distinct pairs."""
        firsts = np.unique(pair_key(*self._rows["ends"][found].T), return_index=True)[1]
        places = map(self._place, found[np.sort(firsts)[:most]].tolist())
        return [(page["src"][row].as_py(), page["dst"][row].as_py()) for page, row in places]

    def edge(self, at: int) -> dict[str, Any]:
        """The fields of one entry that was found."""
        page, row = self._place(int(at))
        quoted = {name: column[row].as_py() for name, column in page.items()}
        own = {"src": quoted["src"], "dst": quoted["dst"]}
        own |= {name: float(self._rows[name][at]) for name in _NUMBERS}
        return own | quoted | own

    def query(self, at: int, worth: float) -> Query:
        """An entry, as a question to an analyst."""
        tags = self.edge(at)
        own = {name: tags.pop(name) for name in ("src", "dst", *_NUMBERS)}
        return Query(key=int(self.event_keys[at]), **own, tags=tags, worth=worth)

    def state_views(self) -> State:
        book = self._book()
        with pa.ipc.new_stream(sink := pa.BufferOutputStream(), book.schema) as writer:
            writer.write_table(book)
        return super().state_views() | {"_pages": np.frombuffer(sink.getvalue(), np.uint8)}

    def load_state_dict(self, state: State) -> None:
        super().load_state_dict(state)
        book = pa.ipc.open_stream(state["_pages"].tobytes()).read_all()
        self._starts, self._pages = ([self._first], [_page(book)]) if len(book) else ([], [])

    def _place(self, at: int) -> tuple[dict[str, pa.Array], int]:
        page = bisect_right(self._starts, self._first + at) - 1
        return self._pages[page], self._first + at - self._starts[page]

    def _book(self) -> pa.Table:
        """The entries as one page, which shares no memory with those that were dropped."""
        book = pa.concat_tables(map(pa.table, self._pages or [{}]), promote_options="permissive")
        return book.take(np.arange(len(book) - self._rows.size, len(book))) if len(book) else book

    def _forget(self, count: int) -> None:
        self._first += count
        self._rows.remove_first(count)
        self._starts, self._pages = [self._first], [_page(self._book())]


def _as_quoted(name: str, column: pa.Array) -> pa.Array:
    is_text = name in ("src", "dst") or column.type == pa.string()
    return column.cast(_TEXT) if is_text and column.type != _TEXT else column


def _page(book: pa.Table) -> dict[str, pa.Array]:
    return {name: book[name].combine_chunks() for name in book.column_names}
