"""The columnar edge batch: what every detector reads."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from detectors.compiled import Doubles, Keys, kernel
from detectors.errors import InvalidEdgesError
from detectors.graph.attributes import Attribute
from detectors.graph.keys import node_keys

MAX_TIME_S = 1e11
"""Times lie within this many seconds of zero, which reaches the year 5138."""

_TEXT, _SHORT_TEXT, _VIEWS = pa.large_string(), pa.string(), pa.string_view()


@dataclass(slots=True)
class EdgeBatch:
    """Edges in arrival order, one column for each field. Build one with :meth:`of`.

    Attributes
    ----------
    src, dst
        Node ids, as they were given.
    time
        Event time in seconds, from any origin.
    ends
        Shape ``(edges, 2)``: the ids' 64-bit keys, which are all that a detector knows of them.
    attrs
        Numbers or categories that describe each edge, such as its type, port or amount.
    tags
        Columns that no detector reads, such as an event id. Alerts quote them.

    Examples
    --------
    >>> batch = EdgeBatch.of(["42", "alice"], [7, 42], [0.0, 1.5])
    >>> len(batch), bool(batch.ends[0, 0] == batch.ends[1, 1])
    (2, True)
    """

    src: pa.Array
    dst: pa.Array
    time: Doubles
    ends: Keys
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
        src, dst, time = _ids("src", src), _ids("dst", dst), _seconds(time)
        given = {name: _arrow(name, column) for name, column in attrs.items()} if attrs else {}
        carried = {name: _arrow(name, column) for name, column in tags.items()} if tags else {}
        columns = {**given, **carried, "src": src, "dst": dst, "time": time}
        if len(set(map(len, columns.values()))) > 1:
            lengths = {name: len(column) for name, column in columns.items()}
            raise InvalidEdgesError(
                f"columns must be equally long, but their lengths are {lengths}"
            )
        ends = np.empty((len(time), 2), np.uint64)
        ends[:, 0], ends[:, 1] = node_keys(src), node_keys(dst)
        for end, kind in enumerate(types or ()):
            ends[:, end] = _typed(ends[:, end], kind)
        if not directed:
            swap, src, dst = ends[:, 0] > ends[:, 1], src.cast(_TEXT), dst.cast(_TEXT)
            src, dst = pc.if_else(swap, dst, src), pc.if_else(swap, src, dst)
            ends = np.where(swap[:, None], ends[:, ::-1], ends)
        attributes = {name: _attribute(name, column) for name, column in given.items()}
        return cls(src, dst, time, ends, attributes, carried)

    def __len__(self) -> int:
        return len(self.time)

    def __getitem__(self, rows: slice) -> Self:
        if rows == slice(0, len(self.time)):
            return self
        return type(self)(
            self.src[rows],
            self.dst[rows],
            self.time[rows],
            self.ends[rows],
            {name: column[rows] for name, column in self.attrs.items()},
            {name: column[rows] for name, column in self.tags.items()},
        )

    def chunks(self, size: int) -> Iterator[Self]:
        """Cut into consecutive batches of at most ``size`` edges, without copying."""
        for start in range(0, len(self), size):
            yield self[start : start + size]


def _arrow(name: str, column: Any) -> pa.Array:
    """Any column as one plain array, with any text in one piece."""
    try:
        if isinstance(column, list) and column and type(column[0]) is str:
            return pa.array(column, _TEXT)  # which is quicker than to have the type inferred
        if hasattr(column, "__arrow_c_stream__"):
            column = pa.chunked_array(column)
        elif not isinstance(column, pa.Array):
            column = pa.array(column)
    except (pa.ArrowException, TypeError, OverflowError) as error:
        raise InvalidEdgesError(f"{name} must be a column of one type: {error}") from None
    if isinstance(column, pa.ChunkedArray):
        column = column.chunk(0) if column.num_chunks == 1 else column.combine_chunks()
    if pa.types.is_dictionary(column.type):
        return _arrow(name, column.dictionary).take(column.indices)
    return column.cast(_TEXT) if column.type == _VIEWS else column


def _ids(name: str, column: Any) -> pa.Array:
    ids = _arrow(name, column)
    if not len(ids):
        return pa.array([], _TEXT)
    if ids.null_count:
        raise InvalidEdgesError(f"{name} has {ids.null_count} missing ids; drop those edges first")
    if ids.type not in (_SHORT_TEXT, _TEXT) and not pa.types.is_integer(ids.type):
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
    seconds = times.astype(np.float64)
    if (row := _first_wild(seconds)) >= 0:
        raise InvalidEdgesError(
            f"time must be in seconds, below {MAX_TIME_S:g}, but row {row} has {seconds[row]}"
        )
    return seconds


@kernel
def _first_wild(seconds: Doubles) -> int:
    for row in range(len(seconds)):
        if not abs(seconds[row]) < MAX_TIME_S:
            return row
    return -1
