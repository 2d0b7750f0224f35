"""What counts as an incident in a history: a field, a file of labels, or planted incidents.

In each case the edges get ``incident``, which is null for an ordinary edge.
"""

import numpy as np
import polars as pl

from detectors.labels.labels import label_keys
from detectors.learning.planting import KINDS, ORDINARY, plant
from detectors.windows.log import group_keys
from stream.errors import InputError
from stream.evaluate.grades import NUMBER
from stream.ingest.edges import KEEP, batch
from stream.ingest.mapping.events import passes
from stream.labels.records import MARKS
from stream.settings.events import Condition

_QUIET_EDGES = 1000
_CLEAN_SHARE, _STRETCH, _EDGES_PER_INCIDENT = 0.3, 4000, 2500
_FEWEST_EDGES = 5000


def labelled(edges: pl.DataFrame, label: Condition) -> pl.DataFrame:
    """An edge is odd if a field of its own says so."""
    values = edges[KEEP + label.field]
    text = values.cast(pl.String).fill_null("").str.strip_chars().str.to_lowercase()
    odd = text.replace_strict(MARKS | {"": False}, default=None, return_dtype=pl.Boolean)
    if label.operator:
        odd = passes(values, label)
    elif odd.has_nulls():
        value = str(values.filter(odd.is_null())[0])[:60]
        raise InputError(
            f"the label {label.field!r} must be 0, 1, true or false, but one is {value!r}. Or give "
            f"--label a test that odd edges pass, such as {f'{label.field}!={value}'!r}"
        )
    if odd.all() or not odd.any():
        raise InputError(
            f"the label {str(label)!r} is the same for every edge, so nothing can be graded"
        )
    return _grouped(edges, odd)


def from_labels(edges: pl.DataFrame, labels: pl.DataFrame, file: str) -> pl.DataFrame:
    """An edge is odd if the last label of its event, its group or either end says so."""
    odd_keys = labels.unique("key", keep="last").filter("odd")["key"].to_numpy()
    own = batch(edges, directed=True)
    items = [("edges", own.event_keys()), *(("nodes", end) for end in own.ends.T)]
    items += [("groups", group_keys(edges["group"]))] if "group" in edges.columns else []
    odd = np.any([np.isin(label_keys(*each), odd_keys) for each in items], axis=0)
    if odd.all() or not odd.any():
        raise InputError(
            f"{file} calls {'every' if odd.any() else 'no'} edge odd, so nothing can be graded. "
            "Check that it has the events' own ids (--id) and types"
        )
    return _grouped(edges, pl.Series(odd))


def _grouped(edges: pl.DataFrame, odd: pl.Series) -> pl.DataFrame:
    """An incident is a source's odd edges, until 1,000 edges pass without one."""
    starts = pl.when(pl.col(NUMBER).diff().fill_null(_QUIET_EDGES) >= _QUIET_EDGES).then(NUMBER)
    incidents = edges.filter(odd).select(NUMBER, incident=starts.forward_fill().over("src"))
    return edges.join(incidents, on=NUMBER, how="left", maintain_order="left")


def planted(edges: pl.DataFrame, seed: int) -> pl.DataFrame:
    """Plant in the last 70%. A planted edge has a ``kind``, and the next real one's fields."""
    if len(edges) < _FEWEST_EDGES:
        raise InputError(f"planting needs {_FEWEST_EDGES:,} edges, and there are {len(edges):,}")
    rng, both = (
        np.random.default_rng(seed),
        pl.concat([edges["src"].cast(pl.String), edges["dst"].cast(pl.String)]),
    )
    names = both.unique().sort()
    ends = (both.rank("dense").to_numpy() - 1).astype(np.uint64).reshape(2, -1).T
    firsts = [np.unique(ends[:, end], return_index=True) for end in range(2)]
    clean = int(_CLEAN_SHARE * len(edges))
    parts = [(ends[:clean], np.arange(clean), *np.full((2, clean), ORDINARY))]
    for start in range(clean, len(edges), _STRETCH):
        stretch = ends[: start + _STRETCH]
        sources, targets = (keys[first < start] for keys, first in firsts)
        incidents = 1 + rng.poisson((len(stretch) - start) / _EDGES_PER_INCIDENT)
        made = plant(rng, stretch, start, (sources, targets), incidents)
        numbers = np.where(made.incident == ORDINARY, ORDINARY, start + made.incident)
        parts.append((made.ends, start + made.row, numbers, made.kind))
    merged, rows, numbers, kinds = map(np.concatenate, zip(*parts, strict=True))

    def named(keys: np.ndarray) -> pl.Series:
        known = names.gather(np.minimum(keys, len(names) - 1).astype(np.int64))
        return known.zip_with(
            pl.Series(keys < len(names)), "planted-" + pl.Series(keys).cast(pl.String)
        )

    return edges[rows].with_columns(
        pl.int_range(pl.len()).alias(NUMBER),
        id=pl.int_range(pl.len()),  # so that no planted edge shares a real event's
        src=named(merged[:, 0]),
        dst=named(merged[:, 1]),
        incident=pl.Series(numbers).replace(ORDINARY, None),
        kind=pl.Series(kinds).replace_strict(dict(enumerate(KINDS)), default=None),
    )
