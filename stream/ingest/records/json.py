"""JSON events, from a topic or from the lines of a file."""

import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import lru_cache, reduce
from itertools import compress, repeat
from operator import iadd, is_, length_hint
from typing import Any

import msgspec
import numpy as np
import polars as pl
import pyarrow as pa
from msgspec.structs import astuple
from numpy.typing import NDArray

from detectors.compiled import Flags, Ints, kernel
from stream.ingest.records.table import LISTED_DEPTH, ROW, Rejection, Table, Wanted

MAX_RECORD_BYTES, MAX_DEPTH = 4 * 2**20, 128

_UNREADABLE = (msgspec.MsgspecError, UnicodeDecodeError, RecursionError, TypeError)
_TYPES: dict[str, Any] = {"node": str | int | None, "time": float | str | None, "value": Any}
_NO_OBJECT: Any = str | int | float | bool | list[Any] | None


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
        columns: dict[str, pl.Series] = {}
        for path, found in shape.leaves(events):
            column = _column(found, numeric=wanted[path] == "time")
            other = columns.get(path)
            columns[path] = column if other is None else other.cast(str).fill_null(column.cast(str))
        absent = pl.Series(pa.nulls(len(events), pa.large_string()))
        columns = {path: columns.get(path, absent) for path in wanted}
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
        width = len(self.keys)
        try:
            cells: list[Any] = reduce(iadd, map(astuple, objects), [])
        except TypeError:  # some records lack the object, or have something else in its place
            is_object = list(map(isinstance, objects, repeat(msgspec.Struct)))
            present = map(astuple, compress(objects, is_object))
            either = repeat((None,) * width), present
            cells = reduce(iadd, map(next, map(either.__getitem__, is_object)), [])
        for n, inner in enumerate(self.keys.values()):
            found = cells[n::width]
            if any(found) or found.count(None) < len(found):
                yield from [(inner.path, found)] if inner.path else []
                yield from inner.leaves(found) if inner.keys else []


@lru_cache(64)
def _compiled(wanted: tuple[tuple[str, Any], ...]) -> tuple[_Shape, Any]:
    shape = _Shape()
    for path, _ in wanted:
        shape.add(path, path)
    return shape, msgspec.json.Decoder(shape.struct(dict(wanted))).decode


def _paths(event: dict[str, Any], depth: int = 1) -> Iterator[str]:
    for key, value in event.items():
        if isinstance(value, dict) and value and depth < LISTED_DEPTH:
            yield from (f"{key}.{inner}" for inner in _paths(value, depth + 1))
        else:
            yield key


def _beyond_limits(values: Sequence[Any]) -> dict[int, str]:
    """The records that are too large or too deep to be worth parsing, with the reason."""
    sizes = np.fromiter(map(length_hint, values), np.int64, len(values))
    large = f"the record is larger than {MAX_RECORD_BYTES:,} bytes"
    reasons = dict.fromkeys(np.flatnonzero(sizes > MAX_RECORD_BYTES).tolist(), large)
    is_long = (sizes > 2 * MAX_DEPTH) & (sizes <= MAX_RECORD_BYTES)
    if is_long.any():
        text = np.frombuffer(b"".join(compress(values, is_long.tolist())), np.uint8)
        deep = np.flatnonzero(is_long)[_too_deep(text, sizes[is_long])].tolist()
        reasons |= dict.fromkeys(deep, f"JSON is nested too deeply: more than {MAX_DEPTH} levels")
    return reasons


@kernel
def _too_deep(text: NDArray[np.uint8], sizes: Ints) -> Flags:
    found, start = np.zeros(len(sizes), np.bool_), 0
    for row in range(len(sizes)):
        record, opened = text[start : start + sizes[row]], 0
        start += sizes[row]
        for at in range(len(record)):
            opened += record[at] | 32 == ord("{")  # a square bracket differs in that one bit
        # Only a record with that many brackets can be that deep, and few have them.
        depth, quoted, escaped = 0, False, False
        for byte in record if opened > MAX_DEPTH else record[:0]:
            if escaped or byte == ord("\\"):
                escaped = not escaped
            elif byte == ord('"'):
                quoted = not quoted
            elif not quoted:
                depth += (byte | 32 == ord("{")) - (byte | 32 == ord("}"))
                found[row] |= depth > MAX_DEPTH
    return found


def _column(values: list[Any], *, numeric: bool) -> pl.Series:
    """Times as numbers where all of them are; anything else as text."""
    with suppress(pa.ArrowException):
        return pl.Series(pa.array(values, pa.float64() if numeric else pa.large_string()))
    with suppress(msgspec.ValidationError, OverflowError):
        return pl.Series(pa.array(msgspec.convert(values, list[int | None]), pa.int64())).cast(str)
    missing = np.fromiter(map(is_, values, repeat(None)), np.bool_, len(values))
    is_plain = set(map(type, values)) <= {str, int, float, type(None)}
    text = list(map(str if is_plain else _as_text, values))
    return pl.Series(pa.array(text, pa.large_string(), mask=missing))


def _as_text(value: Any) -> str | None:
    """Spells a number as ``str`` does, so that its text does not depend on its neighbours."""
    if isinstance(value, msgspec.Struct):  # only the wanted fields of it were read
        return None
    return str(value) if type(value) in (str, int, float) else msgspec.json.encode(value).decode()
