"""Flag rates and false-alert rates by an attribute of nodes, each with its interval."""

import math
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path

import numpy as np
import polars as pl

from detectors.compiled import Doubles
from detectors.graph.batch import keys_of
from stream.evaluate.grades import Grade
from stream.ingest.edges import ATTR, KEEP, NODE, batch
from stream.ingest.files.history import History
from stream.ingest.files.readers import reader_of
from stream.ingest.files.source import readable
from stream.settings import Settings
from stream.triage.text import printable

HEADINGS = ("Nodes", "Edges", "Flagged", "Ordinary flagged", "False alerts", "Nodes in them")
KEY = (
    "Flagged: of all edges. Ordinary flagged: of those that are not odd. Nodes in them: of all "
    "nodes, those with an edge that a false alert quotes. In brackets is the 95% interval, which "
    "allows for a node's edges being alike. Where two overlap, their difference may be chance."
)

_MOST_VALUES, _NONE, _OTHERS = 20, "(none)", "(others)"
_Z = 1.96


def is_in_records(settings: Settings) -> bool:
    """Whether ``--by`` names a field of the node records, rather than of the events."""
    if not (settings.by and settings.nodes):
        return False
    with readable(Path(settings.nodes)) as (file, name):
        return settings.by in reader_of(file, settings.of_nodes(), name).paths


def members(edges: pl.DataFrame, settings: Settings) -> pl.DataFrame:
    """For each edge, the ``node`` that it counts for, and that node's ``value``.

    That is its source, unless only its target has a value among the node records.
    """
    src, dst = batch(edges, directed=True).ends.T
    if is_in_records(settings):
        known = _recorded(settings)
        own, other = (
            pl.Series(end).replace_strict(*known, default=None, return_dtype=pl.String)
            for end in (src, dst)
        )
        values, src = own.fill_null(other), np.where(own.is_null() & other.is_not_null(), dst, src)
    else:
        values = edges[f"{KEEP}{settings.by}"].cast(pl.String)
    found = pl.DataFrame({"node": src, "value": values.replace("", None).fill_null(_NONE)})
    sizes = found.group_by("value").len().sort("len", "value", descending=[True, False])
    is_shown = pl.col("value").is_in(sizes["value"].head(_MOST_VALUES).to_list())
    return found.with_columns(value=pl.when(is_shown).then("value").otherwise(pl.lit(_OTHERS)))


def rows(grade: Grade, edges: pl.DataFrame, members: pl.DataFrame) -> Iterator[tuple[str, ...]]:
    """A detector's cells for each value, under :data:`HEADINGS`, with the most edges first."""
    assert grade.flagged is not None, "a rule flags nothing"
    is_ordinary = edges["incident"].is_null()
    nodes = (
        members.with_columns(flagged=grade.flagged, ordinary=is_ordinary)
        .group_by("value", "node")
        .agg(
            pl.sum("flagged", "ordinary"),
            edges=pl.len(),
            wrong=(pl.col("flagged") & pl.col("ordinary")).sum(),
        )
    )
    quoted = [members[list(each)] for each in grade.false_alerts]
    by_alert = pl.concat([members.clear(), *(each.unique("value") for each in quoted)])["value"]
    by_node = pl.concat([members.clear(), *quoted]).unique()["value"]
    parts = nodes.partition_by("value")
    for own in sorted(parts, key=lambda own: (-own["edges"].sum(), own["value"][0])):
        value, count = own["value"][0], len(own)
        flagged, total, wrong, ordinary = (
            own[name].to_numpy().astype(float) for name in ("flagged", "edges", "wrong", "ordinary")
        )
        yield (
            printable(value[:40]),
            f"{count:,}",
            f"{total.sum():,.0f}",
            _told(flagged.sum() / total.sum(), effective_size(flagged, total)),
            _told(wrong.sum() / max(ordinary.sum(), 1), effective_size(wrong, ordinary)),
            f"{(by_alert == value).sum():,}",
            _told((by_node == value).sum() / count, count),
        )


def effective_size(hits: Doubles, totals: Doubles) -> float:
    """How many independent edges would say as much as some nodes' edges do, as in a cluster survey.

    Few nodes show little of how alike their edges are, so one node's worth of the variance assumes
    that they all go together. Where no edge or every edge is a hit, all of it does.

    Examples
    --------
    >>> totals = np.full(100, 50.0)
    >>> spread, bunched = totals / 10, totals * (np.arange(100) < 10)
    >>> [round(effective_size(hits, totals)) for hits in (spread, bunched)]
    [5000, 99]
    """
    hits, totals = hits[totals > 0], totals[totals > 0]
    if not (total := float(totals.sum())):
        return 0
    rate, count, least = hits.sum() / total, len(totals), total**2 / (totals @ totals)
    if rate in (0, 1):
        return float(least)
    seen = np.square(hits - rate * totals).sum() / total**2 / (rate * (1 - rate))
    return float(min(1 / (seen + 1 / least / count), total))


def interval(rate: float, size: float) -> tuple[float, float]:
    """Wilson's 95% interval for a rate in a sample of a size.

    Examples
    --------
    >>> [round(end, 3) for end in interval(0.0, 10)]
    [0.0, 0.278]
    """
    weight = _Z**2 / size
    middle, reach = rate + weight / 2, math.sqrt(weight * (rate * (1 - rate) + weight / 4))
    return max(middle - reach, 0.0) / (1 + weight), min((middle + reach) / (1 + weight), 1.0)


def _told(rate: float, size: float) -> str:
    return "{:.2%} ({:.2%} to {:.2%})".format(rate, *interval(rate, size)) if size else ""


def _recorded(settings: Settings) -> tuple[pl.Series, pl.Series]:
    """The keys of the nodes that have a value, and the latest of each."""
    own = settings.model_copy(update={"node_attrs": (settings.by,), "node_vector": None}).of_nodes()
    with closing(History([Path(settings.nodes or "")], own, id_bytes=0)) as history:
        records = pl.concat(history.events("Reading node records"))
    types = records["src_type"].fill_null("") if "src_type" in records.columns else ""
    found = records.select(
        key=keys_of("ids", records[NODE], types),
        value=pl.col(f"{NODE}{ATTR}{settings.by}").cast(pl.String),
    )
    found = found.drop_nulls().unique("key", keep="last")
    return found["key"], found["value"]
