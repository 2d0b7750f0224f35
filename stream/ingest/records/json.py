"""JSON events, from a topic or from the lines of a file."""

import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import lru_cache
from itertools import repeat
from operator import is_, length_hint
from typing import Any

import msgspec
import numpy as np
import polars as pl
import pyarrow as pa

from stream.ingest.records.table import ROW, Rejection, Table, Wanted

MAX_RECORD_BYTES, MAX_DEPTH = 4 * 2**20, 128

_TEXT = re.compile(rb'"(?:[^"\\]++|\\.)*+"?', re.DOTALL)
_NESTING = np.zeros(256, np.int8)
_NESTING[list(b"[{")], _NESTING[list(b"]}")] = 1, -1
_UNREADABLE = (msgspec.MsgspecError, UnicodeDecodeError, RecursionError, TypeError)
_TYPES: dict[str, Any] = {"node": str | int | None, "time": float | str | None, "value": Any}
_NO_OBJECT: Any = str | int | float | bool | list[Any] | None
_LISTED_DEPTH = 8


class JsonDecoder:
    """Reads JSON objects. The path ``a.b`` finds both ``{"a": {"b": 1}}`` and ``{"a.b": 1}``.

    Examples
    --------
    >>> events = [b'{"a": {"b": 1}}', b'{"a.b": "x"}', b'{"a": 3}']
    >>> JsonDecoder().decode(events, {"a.b": "node"}).records["a.b"].to_list()
    ['1', 'x', None]
    """

    def paths(self, values: Sequence[bytes | None]) -> list[list[str]]:
        """For each record that can be read, the paths of its fields, null ones included."""
        found, excessive = [], _beyond_limits(values)
        for row, value in enumerate(values):
            if value and row not in excessive:
                with suppress(*_UNREADABLE):
                    found.append(list(_paths(msgspec.json.decode(value, type=dict[str, Any]))))
        return found

    def decode(self, values: Sequence[bytes | None], wanted: Wanted) -> Table:
        """Read the wanted fields, and no others."""
        shape, decode = _compiled(tuple(wanted.items()))
        events: list[Any] = []
        rejected: list[Rejection] = []
        lost: list[int] = []
        if excessive := _beyond_limits(values):
            values = list(values)
            for row in excessive:
                values[row] = b""
        pending = map(decode, values)
        while len(events) + len(lost) < len(values):
            try:
                # The loop runs in C, and after a bad record it resumes with the next.
                events.extend(pending)
            except _UNREADABLE as error:
                lost.append(row := len(events) + len(lost))
                if values[row] is not None:
                    rejected.append(Rejection(row, excessive.get(row) or str(error)))
        columns = {
            path: pl.repeat(None, len(events), dtype=pl.String, eager=True) for path in wanted
        }
        for path, found in shape.leaves(events):
            column, other = _column(found, numeric=wanted[path] == "time"), columns[path]
            is_first = other.null_count() == len(other)
            columns[path] = column if is_first else other.cast(str).fill_null(column.cast(str))
        rows = np.delete(np.arange(len(values)), lost)
        return Table(pl.DataFrame(columns | {ROW: rows}), rejected)


@dataclass(slots=True)
class _Shape:
    """The keys of an object that lead to wanted fields, under every way to split their paths."""

    path: str | None = None
    keys: dict[str, "_Shape"] = field(default_factory=dict)

    def add(self, rest: str, path: str) -> None:
        self.keys.setdefault(rest, _Shape()).path = path
        for dot in re.finditer(r"(?<=.)\.(?=.)", rest):
            self.keys.setdefault(rest[: dot.start()], _Shape()).add(rest[dot.end() :], path)

    def struct(self, wanted: Wanted) -> Any:
        def kind(inner: _Shape) -> Any:
            return (
                inner.struct(wanted) | _NO_OBJECT
                if inner.keys
                else _TYPES[wanted[inner.path or ""]]
            )

        return msgspec.defstruct(
            "Event",
            [(f"key{n}", kind(inner), None) for n, inner in enumerate(self.keys.values())],
            rename={f"key{n}": key for n, key in enumerate(self.keys)},
            gc=False,
        )

    def leaves(self, objects: list[Any]) -> Iterator[tuple[str, list[Any]]]:
        for n, inner in enumerate(self.keys.values()):
            found = list(map(getattr, objects, repeat(f"key{n}"), repeat(None)))
            if found and not all(map(is_, found, repeat(None))):
                if inner.path:
                    yield inner.path, found
                yield from inner.leaves(found)


@lru_cache(64)
def _compiled(wanted: tuple[tuple[str, Any], ...]) -> tuple[_Shape, Any]:
    shape = _Shape()
    for path, _ in wanted:
        shape.add(path, path)
    return shape, msgspec.json.Decoder(shape.struct(dict(wanted))).decode


def _paths(event: dict[str, Any], depth: int = 1) -> Iterator[str]:
    for key, value in event.items():
        if isinstance(value, dict) and value and depth < _LISTED_DEPTH:
            yield from (f"{key}.{inner}" for inner in _paths(value, depth + 1))
        else:
            yield key


def _beyond_limits(values: Sequence[Any]) -> dict[int, str]:
    """The records that are too large or too deep to be worth parsing, with the reason."""
    sizes = np.fromiter(map(length_hint, values), np.int64, len(values))
    large = f"the record is larger than {MAX_RECORD_BYTES:,} bytes"
    reasons = dict.fromkeys(np.flatnonzero(sizes > MAX_RECORD_BYTES).tolist(), large)
    # Only a record with that many brackets can be that deep, and few have them.
    rows = np.flatnonzero((sizes > 2 * MAX_DEPTH) & (sizes <= MAX_RECORD_BYTES))
    long = list(map(values.__getitem__, rows.tolist()))
    opened = np.sum([list(map(bytes.count, long, repeat(mark))) for mark in (b"[", b"{")], axis=0)
    for row in rows[opened > MAX_DEPTH].tolist():
        bare = np.frombuffer(_TEXT.sub(b"", values[row]), np.uint8)
        if _NESTING[bare].cumsum(dtype=np.int32).max(initial=0) > MAX_DEPTH:
            reasons[row] = f"JSON is nested too deeply: more than {MAX_DEPTH} levels"
    return reasons


def _column(values: list[Any], *, numeric: bool) -> pl.Series:
    """Times as numbers where all of them are; anything else as text."""
    kinds = set(map(type, values)) - {type(None)}
    if numeric and kinds == {float}:
        return pl.Series(values, dtype=pl.Float64)
    if kinds == {str}:
        return pl.Series(values, dtype=pl.String)
    if kinds in ({int}, {bool}):
        with suppress(OverflowError):
            return pl.Series(pa.array(values, pa.int64() if int in kinds else pa.bool_())).cast(str)
    missing = np.fromiter(map(is_, values, repeat(None)), np.bool_, len(values))
    text = list(map(str if kinds <= {str, int, float} else _as_text, values))
    return pl.Series(pa.array(text, pa.large_string(), mask=missing))


def _as_text(value: Any) -> str | None:
    """Spells a number as ``str`` does, so that its text does not depend on its neighbours."""
    if isinstance(value, msgspec.Struct):  # only the wanted fields of it were read
        return None
    return str(value) if type(value) in (str, int, float) else msgspec.json.encode(value).decode()
