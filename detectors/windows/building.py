"""From logged edges and node records to a window's features."""

from typing import Any

import numpy as np
import polars as pl
import torch
from torch import Tensor

from detectors.compiled import Flags, Floats, Ints, Keys
from detectors.graph.table import Table, row_type
from detectors.windows.columns import Columns
from detectors.windows.contract import TYPES, Shape
from detectors.windows.log import Layout, group_keys, values_of, vectors_of
from detectors.windows.window import Window

_COUNTS, _LEAST_SPREAD = 8, 0.25
_KEY = row_type()


def shape_of(layout: Layout, records: Columns) -> Shape:
    """The widths that :func:`build` will give."""
    edges = layout.columns
    typed = 2 * TYPES * layout.is_typed
    nodes = _COUNTS + typed + 2 * edges.width - edges.vector_width + records.width
    return Shape(nodes, 1 + edges.width, edges.vector_width)


def numbered(keys: Keys) -> tuple[Keys, Ints]:
    """The distinct keys in order of appearance, and each key's number among them."""
    table = Table(_KEY)
    numbers = table.slots(np.ascontiguousarray(keys))
    return table["key"].copy(), numbers


def nodes_of(edges: pl.DataFrame) -> tuple[Keys, Ints]:
    """The keys of a window's nodes, and the numbers of each edge's ends, as ``(edges, 2)``."""
    return numbered(edges.select("src_key", "dst_key").to_numpy(order="c", writable=True))


def build(edges: pl.DataFrame, layout: Layout, records: Floats, value: str | None) -> Window:
    """Make the window of some logged edges, whose nodes have these records.

    A node's features are its counts, then in a typed graph its type and its count of each
    relation, then the means of the attributes that it sent and received, then its record.
    """
    (keys, ends), columns, values = nodes_of(edges), layout.columns, values_of(edges)
    (src, dst), count = ends.T, len(keys)
    snapshot, elapsed = edges["snapshot"].to_numpy(), edges["us"].to_numpy()
    age, time = snapshot.max() - snapshot, (elapsed - elapsed.min()) / 1e6
    pairs, pair, repeats = np.unique(src * count + dst, return_inverse=True, return_counts=True)
    attributes = columns.scale(columns.encode(len(edges), values, vectors_of(edges)))
    node_type = np.zeros(count, np.int64)
    node_type[ends] = _numbers(layout.node_types, edges.select("src_type", "dst_type").to_numpy())
    edge_type = _numbers(layout.relations, edges["relation"].to_numpy())

    x: list[Any] = [_standardised(_counts(ends, pairs, age == 0, count))]
    if layout.is_typed:
        by_type = np.bincount((ends * TYPES + edge_type[:, None]).ravel(), minlength=count * TYPES)
        x += [np.eye(TYPES)[node_type], _standardised(np.log1p(by_type.reshape(count, TYPES)))]
    received = attributes[:, : columns.width - columns.vector_width]
    x += [_means(attributes, src, count), _means(received, dst, count)]
    x += [records] * bool(records.size)

    has_group = (edges["group"] != "").fill_null(False).to_numpy()
    group = np.full(len(edges), -1)
    groups, group[has_group] = numbered(group_keys(edges["group"])[has_group])
    value = value or next((name for name, each in columns.is_number.items() if each), "")
    return Window.of(
        np.ascontiguousarray(ends.T),
        x=np.concatenate(x, axis=1, dtype=np.float32),
        node_type=node_type,
        keys=keys,
        edge_x=np.concatenate([np.log(repeats[pair, None]) / 2, attributes], axis=1),
        edge_type=edge_type,
        time=time,
        age=age,
        value=values[value][0].copy() if value in values else np.full(len(edges), np.nan),
        group=group,
        group_keys=groups,
        event_keys=edges["event"].to_numpy(writable=True),
        flagged=edges["flagged"].to_numpy(writable=True),
        type_keys=layout.node_types,
        number=int(snapshot.max()),
        oldest_us=int(elapsed.min()),
        now_us=int(elapsed.max()),
    )


def _counts(ends: Ints, pairs: Ints, is_newest: Flags, count: int) -> Floats:
    """Edges and peers, sent and received, in all and lately; peers that answer; and their size."""
    one, other = np.divmod(pairs, count)
    answered = np.isin(other * count + one, pairs, assume_unique=True)
    tallied = (*ends.T, one, other, *ends[is_newest].T, one[answered])
    counts = [np.log1p(np.bincount(each, minlength=count)) for each in tallied]
    near, far = np.concatenate([one, other]), np.concatenate([other, one])
    counts.append(np.bincount(near, (counts[2] + counts[3])[far]) / np.bincount(near))
    return np.stack(counts, axis=1)


def _standardised(columns: Floats) -> Floats:
    found: Floats = (columns - columns.mean(0)) / np.maximum(columns.std(0), _LEAST_SPREAD)
    return found


def _means(rows: Floats, owner: Ints, count: int) -> Floats:
    sums: Tensor = torch.zeros(count, rows.shape[1])
    sums.index_add_(0, torch.from_numpy(owner), torch.from_numpy(rows))
    found: Floats = sums.numpy() / np.bincount(owner, minlength=count).clip(min=1)[:, None]
    return found


def _numbers(known: list[int], keys: Keys) -> Ints:
    numbers = np.full(keys.shape, TYPES - 1)
    for number, key in enumerate(known):
        numbers[keys == np.uint64(key)] = number
    return numbers
