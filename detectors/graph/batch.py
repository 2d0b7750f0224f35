"""The columnar edge batch: what every detector reads."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pyarrow as pa

from detectors.compiled import Doubles, Keys
from detectors.errors import InvalidEdgesError
from detectors.graph.keys import node_keys

MAX_TIME_S = 1e11
"""Times lie within this many seconds of zero, which reaches the year 5138."""

_OTHER_TEXT = (pa.string(), pa.string_view())


@dataclass(frozen=True, slots=True)
class EdgeBatch:
    """Edges in arrival order, one column for each field. Build one with :meth:`of`.

    Attributes
    ----------
    src, dst
        Node ids, as they were given.
    time
        Event time in seconds, from any origin.
    src_key, dst_key
        The ids' 64-bit keys, which are all that a detector knows of them.
    tags
        Columns that no detector reads, such as an event id. Alerts quote them.

    Examples
    --------
    >>> batch = EdgeBatch.of(["42", "alice"], [7, 42], [0.0, 1.5])
    >>> len(batch), bool(batch.src_key[0] == batch.dst_key[1])
    (2, True)
    """

    src: pa.Array
    dst: pa.Array
    time: Doubles
    src_key: Keys
    dst_key: Keys
    tags: Mapping[str, pa.Array]

    @classmethod
    def of(cls, src: Any, dst: Any, time: Any, *, tags: Mapping[str, Any] | None = None) -> Self:
        """Check and wrap columns: lists, or numpy, Arrow, pandas or polars arrays.

        ``time`` holds seconds or ``datetime64`` values.
        """
        src, dst, time = _ids("src", src), _ids("dst", dst), _seconds(time)
        extra = {name: _arrow(name, column) for name, column in (tags or {}).items()}
        lengths = {"src": len(src), "dst": len(dst), "time": len(time)}
        lengths |= {name: len(column) for name, column in extra.items()}
        if len(set(lengths.values())) > 1:
            raise InvalidEdgesError(
                f"columns must be equally long, but their lengths are {lengths}"
            )
        return cls(src, dst, time, node_keys(src), node_keys(dst), extra)

    def __len__(self) -> int:
        return len(self.time)

    def __getitem__(self, rows: slice) -> Self:
        return type(self)(
            self.src[rows],
            self.dst[rows],
            self.time[rows],
            self.src_key[rows],
            self.dst_key[rows],
            {name: column[rows] for name, column in self.tags.items()},
        )

    def chunks(self, size: int) -> Iterator[Self]:
        """Cut into consecutive batches of at most ``size`` edges, without copying."""
        for start in range(0, len(self), size):
            yield self[start : start + size]


def _arrow(name: str, column: Any) -> pa.Array:
    """Any column as one plain array, with text in one layout."""
    try:
        if hasattr(column, "__arrow_c_stream__"):
            column = pa.chunked_array(column)
        elif not isinstance(column, pa.Array):
            column = pa.array(column)
    except (pa.ArrowException, TypeError, OverflowError) as error:
        raise InvalidEdgesError(f"{name} must be a column of one type: {error}") from None
    if isinstance(column, pa.ChunkedArray):
        column = column.combine_chunks()
    if pa.types.is_dictionary(column.type):
        return _arrow(name, column.dictionary).take(column.indices)
    return column.cast(pa.large_string()) if column.type in _OTHER_TEXT else column


def _ids(name: str, column: Any) -> pa.Array:
    ids = _arrow(name, column)
    if not len(ids):
        return pa.array([], pa.large_string())
    if ids.null_count:
        raise InvalidEdgesError(f"{name} has {ids.null_count} missing ids; drop those edges first")
    if not pa.types.is_integer(ids.type) and ids.type != pa.large_string():
        raise InvalidEdgesError(f"{name} must hold text or integers, but it holds {ids.type}")
    return ids


def _seconds(column: Any) -> Doubles:
    times = np.asarray(column)
    if times.dtype.kind == "M":
        times = (times.astype("M8[us]") - np.datetime64(0, "us")) / np.timedelta64(1, "s")
    if times.dtype.kind not in "iuf" or times.ndim != 1:
        raise InvalidEdgesError(f"time must be a column of seconds, but it holds {times.dtype}")
    seconds = np.array(times, np.float64)
    if len(seconds) and not np.abs(seconds).max() < MAX_TIME_S:
        row = int(np.argmin(np.abs(seconds) < MAX_TIME_S))
        raise InvalidEdgesError(
            f"time must be in seconds, below {MAX_TIME_S:g}, but row {row} has {seconds[row]}"
        )
    return seconds
