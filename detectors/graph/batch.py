"""The columnar edge batch: what every detector reads."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from detectors.compiled import Doubles, Floats, Ints, Keys, kernel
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
    types, group, vector
        For window methods: keys of the ends' types, 0 for none; ids; and ``(edges, width)``.
    stand_ins
        Event keys for the edges that have no ``id`` tag, such as those of their places in a log.
    type_names
        For findings to quote: the sources' types and the targets', each one name or a column.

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
    types: Keys | None = None
    group: pa.Array | None = None
    vector: Floats | None = None
    stand_ins: Keys | None = None
    type_names: tuple[Any, ...] = ()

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
        group: Any = None,
        vector: Any = None,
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
        group
            The thread or sequence that each edge belongs to, if any.
        vector
            A ready-made vector for each edge, such as of its text. NaN is a missing one.
        """
        src, dst, time = _ids("src", src), _ids("dst", dst), _seconds(time)
        given = {name: _arrow(name, column) for name, column in attrs.items()} if attrs else {}
        carried = {name: _arrow(name, column) for name, column in tags.items()} if tags else {}
        columns = {**given, **carried, "src": src, "dst": dst, "time": time}
        if group is not None:
            columns["group"] = group = _arrow("group", group)
        if vector is not None:
            columns["vector"] = vector = _vectors(vector)
        _require_even(columns)
        ends = np.empty((len(time), 2), np.uint64)
        ends[:, 0], ends[:, 1] = node_keys(src), node_keys(dst)
        kinds = None
        if types:
            kinds = np.stack([type_keys(each, len(time)) for each in types], axis=1)
            ends += kinds
        if not directed:
            swap, src, dst = ends[:, 0] > ends[:, 1], src.cast(_TEXT), dst.cast(_TEXT)
            src, dst = pc.if_else(swap, dst, src), pc.if_else(swap, src, dst)
            ends = np.where(swap[:, None], ends[:, ::-1], ends)
            kinds = None if kinds is None else np.where(swap[:, None], kinds[:, ::-1], kinds)
        attributes = {name: _attribute(name, column) for name, column in given.items()}
        names = tuple(map(_names, types)) if types and directed else ()
        return cls(src, dst, time, ends, attributes, carried, kinds, group, vector, None, names)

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
            None if self.types is None else self.types[rows],
            None if self.group is None else self.group[rows],
            None if self.vector is None else self.vector[rows],
            None if self.stand_ins is None else self.stand_ins[rows],
            tuple(each if isinstance(each, str) else each[rows] for each in self.type_names),
        )

    def event_keys(self) -> Keys:
        """The keys of the tag ``id``, by which labels find their edges, or 0 for none."""
        others = np.zeros(len(self), np.uint64) if self.stand_ins is None else self.stand_ins
        if (ids := self.tags.get("id")) is None or ids.null_count == len(ids):
            return others
        if not ids.null_count:
            return node_keys(ids)
        return np.where(ids.is_valid(), node_keys(pc.fill_null(ids.cast(_TEXT), "")), others)

    def chunks(self, size: int) -> Iterator[Self]:
        """Cut into consecutive batches of at most ``size`` edges, without copying."""
        for start in range(0, len(self), size):
            yield self[start : start + size]


@dataclass(slots=True)
class NodeBatch:
    """Node records in arrival order. Window methods add a node's latest to its features.

    Examples
    --------
    >>> len(NodeBatch.of(["alice", "bob"], attrs={"age_days": [400, 2]}))
    2
    """

    keys: Keys
    places: Ints
    attrs: Mapping[str, Attribute]
    vector: Floats | None

    @classmethod
    def of(
        cls,
        ids: Any,
        *,
        attrs: Mapping[str, Any] | None = None,
        vector: Any = None,
        types: Any = "",
        places: Any = None,
    ) -> Self:
        """Check and wrap columns, as :meth:`EdgeBatch.of` does.

        ``places`` says how many of the edges that they are given with came before each record.
        Without it, none did.
        """
        keys = keys_of("ids", ids, types)
        places = np.zeros(len(keys), np.int64) if places is None else np.asarray(places, np.int64)
        given = {name: _arrow(name, column) for name, column in (attrs or {}).items()}
        vector = None if vector is None else _vectors(vector)
        _require_even(
            given | {"ids": keys, "places": places, "vector": keys if vector is None else vector}
        )
        if (np.diff(places, prepend=0) < 0).any():
            raise InvalidEdgesError("places must rise from 0")
        return cls(
            keys, places, {name: _attribute(name, each) for name, each in given.items()}, vector
        )

    def __len__(self) -> int:
        return len(self.keys)

    def __getitem__(self, rows: slice) -> Self:
        attrs = {name: column[rows] for name, column in self.attrs.items()}
        vector = None if self.vector is None else self.vector[rows]
        return type(self)(self.keys[rows], self.places[rows], attrs, vector)

    def among(self, rows: slice) -> Self:
        """Those that came just before some edges, with their places among these."""
        own = self[slice(*self.places.searchsorted([rows.start, rows.stop]))]
        own.places = own.places - rows.start
        return own


def keys_of(name: str, ids: Any, types: Any = "") -> Keys:
    """The keys of a column of ids, which are of a type or of a column of types."""
    keys = node_keys(_ids(name, ids))
    return keys + type_keys(types, len(keys))


def type_keys(types: Any, count: int) -> Keys:
    """What a type, or each in a column of them, adds to a node's key."""
    kinds = node_keys(_ids("types", [types] if isinstance(types, str) else types))
    if len(kinds) not in (1, count):
        raise InvalidEdgesError(f"types has {len(kinds)} names, for {count} edges")
    return np.broadcast_to((kinds - node_keys(pa.array([""]))) * np.uint64(3), count)


def _names(types: Any) -> Any:
    names = _arrow("types", [types] if isinstance(types, str) else types)
    return str(names[0]) if len(names) == 1 else names


def _require_even(columns: Mapping[str, Any]) -> None:
    if len(set(map(len, columns.values()))) > 1:
        lengths = {name: len(column) for name, column in columns.items()}
        raise InvalidEdgesError(f"columns must be equally long, but their lengths are {lengths}")


def _vectors(column: Any) -> Floats:
    try:
        vectors = np.asarray(column, np.float32)
    except (ValueError, TypeError) as error:
        raise InvalidEdgesError(f"vector must hold equally long rows of numbers: {error}") from None
    if vectors.ndim != 2:
        raise InvalidEdgesError(
            f"vector must hold rows of numbers, but its shape is {vectors.shape}"
        )
    return vectors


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
