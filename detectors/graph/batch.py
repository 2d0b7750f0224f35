"""The columnar edge batch: what every detector reads."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from detectors.compiled import Doubles, Keys
from detectors.errors import InvalidEdgesError
from detectors.graph.attributes import Attribute
from detectors.graph.keys import node_keys

MAX_TIME_S = 1e11
"""Times lie within this many seconds of zero, which reaches the year 5138."""

_TEXT, _OTHER_TEXT = pa.large_string(), (pa.string(), pa.string_view())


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
    attrs
        Numbers or categories that describe each edge, such as its type, port or amount.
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
    attrs: Mapping[str, Attribute]
    tags: Mapping[str, pa.Array]

    @classmethod
    def of(
        cls,
        src: Any,
        dst: Any,
        time: Any,
        *,
        attrs: Mapping[str, Any] | None = None,
        tags: Mapping[str, Any] | None = None,
        types: tuple[Any, Any] | None = None,
        directed: bool = True,
    ) -> Self:
        """Check and wrap columns: lists, or numpy, Arrow, pandas or polars arrays.

        Parameters
        ----------
        time
            Seconds, or ``datetime64`` values.
        types
            The sources' type and the targets', each a name or a column of names. Equal ids of
            different types are different nodes. The empty name is the same as no type.
        directed
            If not, each edge's ends are put in a fixed order, whichever came first.
        """
        columns = {"src": _ids("src", src), "dst": _ids("dst", dst), "time": _seconds(time)}
        given = {name: _arrow(name, column) for name, column in (attrs or {}).items()}
        carried = {name: _arrow(name, column) for name, column in (tags or {}).items()}
        lengths = {name: len(column) for name, column in (given | carried | columns).items()}
        if len(set(lengths.values())) > 1:
            raise InvalidEdgesError(
                f"columns must be equally long, but their lengths are {lengths}"
            )
        src, dst, time = columns.values()
        src_key, dst_key = node_keys(src), node_keys(dst)
        if types:
            src_key, dst_key = _typed(src_key, types[0]), _typed(dst_key, types[1])
        if not directed:
            swap, src, dst = src_key > dst_key, src.cast(_TEXT), dst.cast(_TEXT)
            src, dst = pc.if_else(swap, dst, src), pc.if_else(swap, src, dst)
            src_key, dst_key = np.minimum(src_key, dst_key), np.maximum(src_key, dst_key)
        attributes = {name: _attribute(name, column) for name, column in given.items()}
        return cls(src, dst, time, src_key, dst_key, attributes, carried)

    def __len__(self) -> int:
        return len(self.time)

    def __getitem__(self, rows: slice) -> Self:
        return type(self)(
            self.src[rows],
            self.dst[rows],
            self.time[rows],
            self.src_key[rows],
            self.dst_key[rows],
            {name: column[rows] for name, column in self.attrs.items()},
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
    return column.cast(_TEXT) if column.type in _OTHER_TEXT else column


def _ids(name: str, column: Any) -> pa.Array:
    ids = _arrow(name, column)
    if not len(ids):
        return pa.array([], _TEXT)
    if ids.null_count:
        raise InvalidEdgesError(f"{name} has {ids.null_count} missing ids; drop those edges first")
    if not pa.types.is_integer(ids.type) and ids.type != _TEXT:
        raise InvalidEdgesError(f"{name} must hold text or integers, but it holds {ids.type}")
    return ids


def _typed(keys: Keys, kind: Any) -> Keys:
    kinds = node_keys(_ids("types", [kind] if isinstance(kind, str) else kind))
    if len(kinds) not in (1, len(keys)):
        raise InvalidEdgesError(f"types has {len(kinds)} names, for {len(keys)} edges")
    return keys + (kinds - node_keys(pa.array([""]))) * np.uint64(3)


def _attribute(name: str, column: pa.Array) -> Attribute:
    try:
        return Attribute.of(column)
    except pa.ArrowException:
        raise InvalidEdgesError(
            f"{name} must hold numbers or text, but it holds {column.type}"
        ) from None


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
