"""JSON events, from a topic or from the lines of a file."""

from collections.abc import Iterable, Sequence
from contextlib import suppress
from itertools import repeat
from operator import attrgetter, is_
from typing import Any

import msgspec
import numpy as np
import polars as pl
import pyarrow as pa

from stream.ingest.edges import Decoded, Rejection, check
from stream.ingest.fields import Fields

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
        pending = map(self._decode, values)
        while len(events) + len(lost) < len(values):
            try:
                # The loop runs in C, and after a bad record it resumes with the next.
                events.extend(pending)
            except _UNREADABLE as error:
                lost.append(row := len(events) + len(lost))
                if values[row] is not None:
                    rejected.append(Rejection(row, _reason(error)))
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


def _reason(error: Exception) -> str:
    return "JSON is nested too deeply" if isinstance(error, RecursionError) else str(error)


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
    return value if isinstance(value, str) else msgspec.json.encode(value).decode()
