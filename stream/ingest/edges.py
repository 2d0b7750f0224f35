"""From events to edges, and from edges to the pipeline's batch.

An event is one row, however many edges it gives, so that ordering and committing never split it.
It has ``time``, in seconds, and for its first edge ``src``, ``dst`` and perhaps ``src_type``,
``dst_type`` and ``edge``, the edge's type. A second edge has the same with ``#1`` added, and so on.
It may also have ``id``, ``graph``, ``group``, :data:`KEY`, :data:`VECTOR`, attributes and kept
fields. A column that is absent means the same as one that is null.
"""

from collections.abc import Sequence
from itertools import count, takewhile

import numpy as np
import polars as pl
import polars.selectors as cs

from detectors.compiled import Floats, Keys
from detectors.graph.batch import EdgeBatch, NodeBatch, keys_of
from stream.ingest.mapping.vectors import matrix

ATTR, KEEP = "attr:", "keep:"
"""Begin the column names of attributes and of kept fields, so that none clashes with ours."""

KEY = "#key"
"""The hash by which a duplicate is known, or 0 if the event has no id."""

VECTOR = "#vector"
"""A ready-made vector, as a list."""

NODE = "#node"
"""The id, in a row that is a node's record and no edge. The names of its own columns begin so."""

PLACE = ("topic", "partition", "offset")
"""Where an event is in Kafka. Labels know it by this if it has no id."""

_ROLES = ("src", "dst", "src_type", "dst_type", "edge")
_OFFSET_BITS = 44
_ORIGIN = ("edge", "id", *PLACE)


def numbered(role: str, number: int) -> str:
    """The column that has a role in one of an event's edges."""
    return f"{role}#{number}" if number else role


def joined(parts: Sequence[pl.DataFrame]) -> pl.DataFrame:
    """Events or results of several sources as one table. A column of two types becomes text."""
    if all(part.schema == parts[0].schema for part in parts):
        return pl.concat(parts)
    types: dict[str, pl.DataType] = {}
    for part in parts:
        types |= {n: t if types.get(n, t) == t else pl.String() for n, t in part.schema.items()}
    return pl.concat([conformed(part, pl.Schema(types)) for part in parts])


def conformed(rows: pl.DataFrame, schema: pl.Schema) -> pl.DataFrame:
    """The rows with just these columns and types."""
    absent = pl.repeat(None, len(rows), eager=True)
    return pl.DataFrame(
        {name: rows.get_column(name, default=absent).cast(kind) for name, kind in schema.items()}
    )


def as_arrow(rows: pl.DataFrame) -> bytes:
    """The rows as an Arrow stream."""
    # Newer layouts of text would write all of a buffer that these rows share with others.
    return rows.write_ipc_stream(None, compat_level=pl.CompatLevel.oldest()).getvalue()


def fan_out(events: pl.DataFrame) -> pl.DataFrame:
    """One row for each edge, in the events' order. An edge with no target is left out."""
    if "edge" not in events.columns:
        return events
    events = events.with_row_index("#event")
    shared = events.drop(cs.matches(rf"^({'|'.join(_ROLES)})(#\d+)?$"))
    parts = []
    for number in takewhile(lambda each: numbered("src", each) in events.columns, count()):
        own = (events[numbered(role, number)].cast(pl.String).alias(role) for role in _ROLES)
        parts.append(shared.with_columns(own).filter(pl.col("dst") != ""))
    return pl.concat(parts).sort("#event", maintain_order=True).drop("#event")


def tags(edges: pl.DataFrame) -> list[pl.Series]:
    """The columns that say which event an edge was. Results and alerts carry them."""
    origin = [edges[name] for name in _ORIGIN if name in edges.columns]
    return origin + _under(KEEP, edges)


def only_edges(rows: pl.DataFrame) -> pl.DataFrame:
    """The rows less any node records."""
    return rows.filter(pl.col(NODE).is_null()) if NODE in rows.columns else rows


def node_batch(rows: pl.DataFrame) -> NodeBatch | None:
    """Hand the node records among some rows to the pipeline."""
    if NODE not in rows.columns or (records := rows.drop_nulls(NODE)).is_empty():
        return None
    return NodeBatch.of(
        records[NODE],
        attrs={each.name: each for each in _under(NODE + ATTR, records)},
        vector=_vectors(NODE + VECTOR, records),
        types=records["src_type"].fill_null("") if "src_type" in records.columns else "",
        places=np.flatnonzero(rows[NODE].is_not_null()) - np.arange(len(records)),
    )


def batch(rows: pl.DataFrame, *, directed: bool) -> EdgeBatch:
    """Hand the edges among some rows to the pipeline. An edge's type is one of its attributes."""
    edges = only_edges(rows)
    attrs = _under(ATTR, edges) + [edges[name] for name in {"edge"} & {*edges.columns}]
    src_type, dst_type = (
        edges[role].fill_null("") if role in edges.columns else ""
        for role in ("src_type", "dst_type")
    )
    found = EdgeBatch.of(
        edges["src"].to_arrow(),
        edges["dst"].to_arrow(),
        edges["time"].to_numpy(),
        attrs={each.name: each.to_arrow() for each in sorted(attrs, key=lambda each: each.name)},
        tags={each.name: each.to_arrow() for each in tags(edges)},
        types=(src_type, dst_type) if {"src_type", "dst_type"} & {*edges.columns} else None,
        directed=directed,
        group=edges["group"].to_arrow() if "group" in edges.columns else None,
        vector=_vectors(VECTOR, edges),
    )
    if {*PLACE} <= {*edges.columns} and ("id" not in edges.columns or edges["id"].has_nulls()):
        found.stand_ins = place_keys(edges)
    return found


def place_keys(rows: pl.DataFrame) -> Keys:
    """The keys of events' places in Kafka."""
    partition, offset = (rows[name].to_numpy().astype(np.int64) for name in PLACE[1:])
    return keys_of("places", (partition << _OFFSET_BITS) + offset, rows["topic"])


def _vectors(name: str, rows: pl.DataFrame) -> Floats | None:
    return matrix(rows[name]) if name in rows.columns else None


def _under(prefix: str, edges: pl.DataFrame) -> list[pl.Series]:
    names = (name for name in edges.columns if name.startswith(prefix))
    return [edges[name].alias(name.removeprefix(prefix)) for name in names]
