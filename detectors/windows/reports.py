"""From a window's findings to named rows, and from the oddest of those to what an alert quotes."""

import math
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import polars as pl

from detectors.alerts.alert import Party, Reason, Shape, some
from detectors.alerts.budget import LEAST_EVIDENCE, OVERWHELMING
from detectors.alerts.calibration import FLAG_P
from detectors.alerts.found import Found, Ranking
from detectors.compiled import Doubles, Keys, pair_key
from detectors.entry import Flagged
from detectors.windows.contract import Findings, WindowDetector
from detectors.windows.log import TAG, TYPE_NAME

if TYPE_CHECKING:
    from detectors.windows.window import Window

PUBLISHED = {
    **dict.fromkeys(("detector", "flags", "id"), pl.String),
    **{"time": pl.Float64, "snapshot": pl.Int64},
    **{"score": pl.Float64, "p_value": pl.Float64, "flagged": pl.Boolean},
}
"""The columns that all findings have. A method's own parts follow them."""

_KEY, _RELATED = "#key", "#related"
_MOST_FOUND, _PARTIES, _QUOTED, _PAIRS = 10, 5, 5, 30
_LEAST_ITEMS = 30  # a few items in each snapshot still make many in a day
_SLOPE, _MOST_EVIDENCE = 4.0, 0.75 * OVERWHELMING  # no finding alone overrides the budget
_LIKELY, _SURE = 1.0, 3.0  # in log odds: about 3 to 1, and 20 to 1
_SHAPES: dict[Flagged, Shape] = {
    "edges": "edge",
    "paths": "path",
    "nodes": "node",
    "groups": "group",
    "snapshots": "snapshot",
}


class Report(NamedTuple):
    """One snapshot's findings, and the few that incidents should hear of."""

    findings: pl.DataFrame
    found: list[Found]
    ranking: Ranking | None = None


def named(
    flags: Flagged, window: "Window", edges: pl.DataFrame, found: Findings, *, whole: bool
) -> pl.DataFrame:
    """A row for each item that has a score, in the newest snapshot or the ``whole`` window."""
    items = np.arange(len(found.score)) if whole else window.newest(flags)
    items = items[np.isfinite(found.score[items])]
    kind: dict[str, pl.Series] = {}  # which tells equal ids apart
    if flags in ("edges", "paths"):
        own = edges[items]
        kind = {"edge": own[TAG + "edge"].cast(pl.String)} if TAG + "edge" in own.columns else {}
        keys, ids = _pair_keys(own), own["src"] + " to " + own["dst"]
        if TAG + "id" in own.columns:
            ids = own[TAG + "id"].cast(pl.String).fill_null(ids)
    elif flags == "nodes":
        places = np.zeros(window.num_nodes, np.int64)
        places[window.edge_index.numpy().ravel()] = np.arange(2 * len(edges))
        keys, ids = window.keys[items], pl.concat([edges["src"], edges["dst"]])[places[items]]
        if names := edges.select(pl.selectors.starts_with(TYPE_NAME)).get_columns():
            kind = {"type": pl.concat(names)[places[items]]}
    elif flags == "groups":
        places = np.zeros(window.num_groups + 1, np.int64)
        places[window.group.numpy()] = np.arange(len(edges))
        keys, ids = window.group_keys[items], edges["group"][places[items]]
    else:
        keys, ids = items.astype(np.uint64), pl.Series([str(window.number)])[items]
    rows: dict[str, Any] = {_KEY: keys, "id": ids, "score": found.score[items], **kind}
    rows |= {name: np.asarray(each, np.float64)[items] for name, each in found.parts.items()}
    if found.related is not None:
        rows[_RELATED] = found.related[items]
    return pl.DataFrame(rows).with_columns(
        time=pl.lit(edges["time"][-1]), snapshot=pl.lit(window.number, pl.Int64)
    )


def keys_of(rows: pl.DataFrame) -> Keys:
    """The key of each row's item."""
    return rows[_KEY].to_numpy(writable=True)


def report(
    source: tuple[str, WindowDetector],
    rows: pl.DataFrame,
    edges: pl.DataFrame,
    p_values: Doubles,
    warm: bool,
) -> Report:
    """Flag the rows. A finding is one of many, so its evidence falls with their number.

    What labels have taught need not be rare, and what is rare need not be what they taught.
    """
    (name, detector), scores = source, rows["score"].to_numpy()
    among = 1 if detector.flags == "snapshots" else max(len(rows), _LEAST_ITEMS)
    evidence = -_SLOPE * np.log(p_values * among)
    flagged = warm & ((p_values < FLAG_P) | (evidence >= LEAST_EVIDENCE))
    if detector.supervised:
        flagged = (scores >= _SURE) | (flagged & (scores >= _LIKELY))
        evidence = LEAST_EVIDENCE * scores / _SURE
    evidence = evidence.clip(0, _MOST_EVIDENCE)
    rows = rows.with_columns(
        detector=pl.lit(name), flags=pl.lit(detector.flags), p_value=p_values, flagged=flagged
    )
    oddest = np.flatnonzero(flagged)[np.argsort(-scores[flagged], kind="stable")[:_MOST_FOUND]]
    found = [
        _found(rows.row(at, named=True), edges, evidence[at], detector.supervised)
        for at in oddest.tolist()
    ]
    return Report(rows.select(*PUBLISHED, pl.exclude(*PUBLISHED, _KEY, _RELATED)), found)


def ranked(source: tuple[str, WindowDetector], rows: pl.DataFrame) -> Report:
    """Rows of nodes as a ranking, in which no score is rare."""
    ranking = Ranking(source[0], dict(rows.select("id", "score").rows()))
    plain = report(source, rows, rows.clear(), np.ones(len(rows)), warm=False)
    return plain._replace(ranking=ranking)


def _pair_keys(edges: pl.DataFrame) -> Keys:
    return pair_key(edges["src_key"].to_numpy(), edges["dst_key"].to_numpy())  # type: ignore[arg-type,return-value]


def _found(row: dict[str, Any], edges: pl.DataFrame, evidence: float, is_taught: bool) -> Found:
    flags, key, has = row["flags"], pl.lit(row[_KEY], pl.UInt64), "has"
    if related := [at for at in row.get(_RELATED, ()) if at >= 0]:
        own = edges[sorted(related)]
    elif flags == "nodes":
        own = edges.filter((pl.col("src_key") == key) | (pl.col("dst_key") == key))
    elif flags == "groups":
        own = edges.filter(group=row["id"])
    elif flags == "snapshots":
        own = edges
    else:
        own = edges.filter(_pair_keys(edges) == np.uint64(row[_KEY]))
    if not related and flags != "groups":
        fresh = own.filter(snapshot=row["snapshot"])
        own, has = (fresh, has) if len(fresh) else (own, "has gone silent after")
    parties = pl.concat(
        own.group_by(key=f"{role}_key", maintain_order=True).agg(
            id=pl.first(role), role=pl.lit(role), edges=pl.len(), peers=pl.n_unique(f"{other}_key")
        )
        for role, other in (("src", "dst"), ("dst", "src"))
    ).sort("edges", descending=True, maintain_order=True)
    if flags == "nodes" and len(itself := parties.filter(pl.col("key") == key)):
        parties = itself
    parties = parties.head(_PARTIES)
    quoted = own.tail(_QUOTED).select("src", "dst", "time", pl.selectors.starts_with(TAG))
    scored = {name: row[name] for name in ("score", "p_value")}
    how = f"as odd as 1 in {10 ** math.floor(-math.log10(row['p_value'])):,}"
    if is_taught:
        how = f"like those labelled odd, by {math.exp(min(row['score'], 14)):,.0f} to 1"
    text = f"{row['detector']} finds the {flags[:-1]} {row['id']} {how}"
    return Found(
        key=row[_KEY],
        linked=parties["key"][:1].to_list(),
        shape=_SHAPES[flags],
        summary=f"{text}; it {has} {some(len(own), 'edge')}",
        evidence=float(evidence),
        first_time=float(own["time"].to_numpy().min()),
        last_time=float(own["time"].to_numpy().max()),
        edges=len(own),
        nodes=[Party(**each) for each in parties.drop("key").to_dicts()],
        reason=Reason(
            code="finding",
            node=parties["id"][0],
            text=text,
            observed=round(row["score"], 3),
            usual=None,
            detector=row["detector"],
        ),
        samples=[
            {name.removeprefix(TAG): value for name, value in each.items() if value is not None}
            | scored
            for each in quoted.to_dicts()
        ],
        pairs=own.select("src", "dst").unique(maintain_order=True).head(_PAIRS).rows(),
    )
