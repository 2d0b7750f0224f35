"""JSON events, from a topic or from the lines of a file."""

import re
from collections.abc import Iterable, Sequence
from contextlib import suppress
from itertools import repeat
from operator import attrgetter, is_, length_hint
from typing import Any

import msgspec
import numpy as np
import polars as pl
import pyarrow as pa

from stream.ingest.edges import Decoded, Rejection, check
from stream.ingest.fields import Fields

MAX_RECORD_BYTES, MAX_DEPTH = 4 * 2**20, 128

_TEXT = re.compile(rb'"(?:[^"\\]++|\\.)*+"?', re.DOTALL)
_NESTING = np.zeros(256, np.int8)
_NESTING[list(b"[{")], _NESTING[list(b"]}")] = 1, -1
_UNREADABLE = (msgspec.MsgspecError, UnicodeDecodeError, RecursionError, TypeError)
_TYPES: dict[str, Any] = {"src": str | int, "dst": str | int, "time": float | str | None}


class JsonDecoder:
    """Reads only the mapped fields. A record with no value, a tombstone, is skipped."""

    def __init__(self, fields: Fields) -> None:
        self._fields = fields
        self._slots = {column: f"field{n}" for n, column in enumerate(fields.names)}
        event = msgspec.defstruct(
            "Event",
            [
                (slot, _TYPES[column])
                if column in ("src", "dst")
                else (slot, _TYPES.get(column, Any), None)
                for column, slot in self._slots.items()
            ],
            rename={slot: fields.names[column] for column, slot in self._slots.items()},
            gc=False,
        )
        self._decode: Any = msgspec.json.Decoder(event).decode

    def decode(
        self, values: Sequence[bytes | None], fallback_time: np.ndarray | None = None
    ) -> Decoded:
        """Decode records. ``fallback_time`` gives, in seconds, a time to each that has none."""
        events: list[Any] = []
        rejected: list[Rejection] = []
        lost: list[int] = []
        if excessive := _beyond_limits(values):
            values = list(values)
            for row in excessive:
                values[row] = b""
        pending = map(self._decode, values)
        while len(events) + len(lost) < len(values):
            try:
                # The loop runs in C, and after a bad record it resumes with the next.
                events.extend(pending)
            except _UNREADABLE as error:
                lost.append(row := len(events) + len(lost))
                if values[row] is not None:
                    rejected.append(Rejection(row, excessive.get(row) or str(error)))
        rows = np.delete(np.arange(len(values)), lost)
        columns = {
            column: _column(list(map(attrgetter(slot), events)), numeric=column == "time")
            for column, slot in self._slots.items()
        }
        return check(
            pl.DataFrame(columns | {"row": rows}),
            self._fields,
            rejected=rejected,
            skipped=len(lost) - len(rejected),
            fallback_time=None
            if fallback_time is None
            else pl.Series(fallback_time[rows], nan_to_null=True),
        )


def objects(values: Iterable[bytes | None]) -> list[dict[str, Any]]:
    """Those of the records that are JSON objects, in full."""
    found = []
    for value in values:
        with suppress(*_UNREADABLE):
            found.append(msgspec.json.decode(value or b"", type=dict[str, Any]))
    return found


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
    try:
        return pl.Series(pa.array(values, pa.float64() if numeric else pa.large_string()))
    except pa.ArrowException:
        missing = np.fromiter(map(is_, values, repeat(None)), np.bool_, len(values))
        plain = set(map(type, values)) <= {str, int, float, type(None)}
        text = list(map(str if plain else _as_text, values))
        return pl.Series(pa.array(text, pa.large_string(), mask=missing))


def _as_text(value: Any) -> str:
    """Spells a number as ``str`` does, so that its text does not depend on its neighbours."""
    return str(value) if type(value) in (str, int, float) else msgspec.json.encode(value).decode()
