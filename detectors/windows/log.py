"""The recent edges that windows are made of, with their ids."""

import io
from typing import Any

import msgspec
import numpy as np
import polars as pl
import polars.selectors as cs
import pyarrow as pa

from detectors.compiled import Flags, Floats, Ints, Keys
from detectors.graph.batch import EdgeBatch
from detectors.graph.keys import node_keys
from detectors.graph.snapshots import MAX_EVENTS
from detectors.state import State, Stateful, packed
from detectors.windows.columns import Columns, Values
from detectors.windows.contract import TYPES

TAG, TYPE_NAME = "tag:", "type:"

_NUMBER, _CATEGORY = "number:", "category:"
_ROW_BYTES, _COLUMN_BYTES = 160, 8
_MOST_GROUP_EDGES, _MOST_ROWS, _MOST_PARTS = 1000, 4 * MAX_EVENTS, 256


class Layout(msgspec.Struct):
    """The edge attributes, and the keys of the node types and relations, in order of appearance."""

    columns: Columns = msgspec.field(default_factory=Columns)
    node_types: list[int] = []
    relations: list[int] = []
    is_typed: bool = False


class EdgeLog(Stateful):
    """The open snapshot's edges, and those of closed ones while a later window may need them."""

    def __init__(self) -> None:
        self.layout, self._closed = Layout(), pl.DataFrame()
        self._open: list[pl.DataFrame] = []

    @property
    def nbytes(self) -> int:
        return int(sum(each.estimated_size() for each in (self._closed, *self._open)))

    @property
    def opened_us(self) -> int | None:
        """The event clock at the open snapshot's first edge, if it has one."""
        return self._open[0]["us"][0] if self._open else None

    def append(self, batch: EdgeBatch, elapsed_us: Ints, flagged: Flags) -> None:
        """Add to the open snapshot."""
        values = {name: (each.number, each.category) for name, each in batch.attrs.items()}
        self.layout.columns.meet(values, batch.vector)
        types = np.zeros_like(batch.ends) if batch.types is None else batch.types
        relation = types[:, 0] * np.uint64(3) + types[:, 1] * np.uint64(5)
        if "edge" in batch.attrs:
            relation += batch.attrs["edge"].category
        rows: dict[str, Any] = {"time": batch.time, "us": elapsed_us, "flagged": flagged}
        rows |= {"relation": relation, "event": batch.event_keys()}
        for end, (name, ids) in enumerate((("src", batch.src), ("dst", batch.dst))):
            rows[name] = ids.cast(pa.large_string())
            rows[f"{name}_key"], rows[f"{name}_type"] = batch.ends[:, end], types[:, end]
        rows["group"] = pa.nulls(len(batch)) if batch.group is None else batch.group
        rows["group"] = rows["group"].cast(pa.large_string())
        for name, (number, category) in values.items():
            rows[_NUMBER + name], rows[_CATEGORY + name] = number, category
        if batch.vector is not None and batch.vector.shape[1] == self.layout.columns.vector_width:
            rows["vector"] = batch.vector
        frame = pl.DataFrame(rows | {TAG + name: each for name, each in batch.tags.items()})
        for role, names in zip(("src", "dst"), batch.type_names, strict=False):
            given = pl.lit(names if isinstance(names, str) else pl.Series(names))
            frame = frame.with_columns(given.cast(pl.String).alias(TYPE_NAME + role))
        # A copy, as the caller may reuse its arrays.
        self._open.append(frame[np.arange(len(frame))])
        if len(self._open) > _MOST_PARTS:
            self._open = [_joined(self._open)]

    def open_keys(self, flags: str) -> Keys:
        """The keys of the open snapshot's nodes, its groups, or else its edges' events."""
        if not self._open:
            return np.empty(0, np.uint64)
        edges = _joined(self._open)
        if flags == "groups":
            return group_keys(edges["group"])
        return (
            edges.select(["src_key", "dst_key"] if flags == "nodes" else "event").to_numpy().ravel()
        )

    def close(self, number: int, span: int | None, limit_bytes: int) -> pl.DataFrame:
        """Close the snapshot of this number, and give the edges of its window."""
        newest, self._open = _joined(self._open).with_columns(snapshot=pl.lit(number, pl.Int64)), []
        types = newest.select("src_type", "dst_type").to_numpy().ravel()
        _meet(self.layout.node_types, types)
        _meet(self.layout.relations, newest["relation"].to_numpy())
        self.layout.is_typed |= any(self.layout.relations) and not self.layout.columns.fixed
        edges = _joined([self._closed, newest])
        if span:
            window, kept = edges, edges.filter(pl.col("snapshot") > number + 1 - span)
        else:
            # A group that grows moves to the end, so that those longest at rest are dropped.
            edges, grows = (
                edges.filter(pl.col("group") != ""),
                pl.col("group").is_in(newest["group"].implode()),
            )
            place, size = pl.int_range(pl.len()).over("group"), pl.len().over("group")
            is_kept = (
                (place == 0) | (place + _MOST_GROUP_EDGES > size) | (pl.col("snapshot") == number)
            )
            window = edges.filter(grows).filter(is_kept).sort("snapshot", maintain_order=True)
            kept = pl.concat([edges.filter(~grows), window]).tail(_MOST_ROWS)
            window = window.tail(2 * MAX_EVENTS)
        text = kept.select(pl.sum_horizontal(cs.string().str.len_bytes())).to_series().to_numpy()
        sizes = text + _ROW_BYTES + _COLUMN_BYTES * self.layout.columns.width
        self._closed = _copied(kept.tail(int((np.cumsum(sizes[::-1]) <= limit_bytes).sum())))
        return window

    def erase(self, until_us: int) -> None:
        """Drop closed snapshots' edges up to a time."""
        if len(self._closed):
            self._closed = _copied(self._closed.filter(pl.col("us") > until_us))

    def state_views(self) -> State:
        frames = {"closed": self._closed, "open": _joined(self._open)}
        return {name: stored(each) for name, each in frames.items()} | {
            "layout": packed(self.layout)
        }

    def load_state_dict(self, state: State) -> None:
        self.layout = msgspec.json.decode(state["layout"].tobytes(), type=Layout)
        self._closed, opened = restored(state["closed"]), restored(state["open"])
        self._open = [opened] * bool(len(opened))


def stored(frame: pl.DataFrame) -> Any:
    """A table as the bytes of an Arrow stream, which hold no text but that of its rows."""
    frame.write_ipc_stream(sink := io.BytesIO(), compat_level=pl.CompatLevel.oldest())
    return np.frombuffer(sink.getbuffer(), np.uint8)


def restored(array: Any) -> pl.DataFrame:
    """The reverse of :func:`stored`."""
    return pl.read_ipc_stream(array.tobytes())


def values_of(edges: pl.DataFrame) -> Values:
    """The attributes of logged edges."""
    names = (each.removeprefix(_NUMBER) for each in edges.columns if each.startswith(_NUMBER))
    return {
        name: (edges[_NUMBER + name].to_numpy(), edges[_CATEGORY + name].fill_null(0).to_numpy())
        for name in names
    }


def vectors_of(edges: pl.DataFrame) -> Floats | None:
    """The ready-made vectors of logged edges."""
    if "vector" not in edges.columns:
        return None
    return np.where(
        edges["vector"].is_null().to_numpy()[:, None], np.nan, edges["vector"].to_numpy()
    )


def group_keys(groups: pl.Series) -> Keys:
    """The key of each group's id."""
    return node_keys(groups.fill_null("").rechunk().to_arrow(compat_level=pl.CompatLevel.oldest()))


def _meet(known: list[int], keys: Keys) -> None:
    if len(known) < TYPES:
        met = pl.Series(keys).unique(maintain_order=True).head(2 * TYPES)
        known[:] = [*dict.fromkeys([*known, *met])][:TYPES]


def _joined(parts: list[pl.DataFrame]) -> pl.DataFrame:
    parts = [each for each in parts if len(each)]
    return pl.concat(parts, how="diagonal_relaxed", rechunk=True) if parts else pl.DataFrame()


def _copied(edges: pl.DataFrame) -> pl.DataFrame:
    """Polars' text shares its buffers with the rows that were dropped, until it is written out."""
    return restored(stored(edges))
