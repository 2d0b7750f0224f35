"""A label's record, which is the same in a file as on the feedback topic.

It names one item: an ``event`` by its id, or by its ``topic``, ``partition`` and ``offset``; a
``node``, perhaps of a ``type``; or a ``group``. ``odd`` is true, false or ``undo``.
"""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from typing import Any

import msgspec
import numpy as np
import polars as pl

from detectors.graph.batch import keys_of
from detectors.labels.labels import Labels, label_keys
from stream.ingest.edges import PLACE, place_keys
from stream.ingest.mapping.events import MAX_ID_BYTES
from stream.ingest.mapping.pseudonyms import pseudonyms
from stream.ingest.records.json import JsonDecoder
from stream.ingest.records.table import ROW, Rejection, Table, Wanted
from stream.settings import Settings
from stream.settings.labels import FIELDS

ITEMS = {"event": "edges", "node": "nodes", "group": "groups"}
"""The fields that hold an id, each with the kind of item that it names."""

UNDO = "undo"
MARKS = dict.fromkeys(("true", "1", "1.0", "yes", "y"), True)
MARKS |= dict.fromkeys(("false", "0", "0.0", "no", "n"), False)
"""The spellings of odd and not odd, in lower case."""

WANTED: Wanted = {
    name: "node" if name in ITEMS else "time" if name == "time" else "value" for name in FIELDS
}

TEXTS = [name for name in FIELDS if name != "time"]
_TELLING = [(name, msgspec.Raw, None) for name in ("verdict", "odd", "offset", *ITEMS)]
_SORT = msgspec.json.Decoder(msgspec.defstruct("Sort", _TELLING))


def is_label(value: bytes) -> bool:
    """Whether a record of the feedback topic is meant as a label, even a malformed one.

    Examples
    --------
    >>> [is_label(each) for each in (b'{"node": []}', b'{"verdict": "undo", "node": 1}', b"{")]
    [True, False, False]
    """
    with suppress(ValueError, RecursionError):
        verdict, *own = msgspec.structs.astuple(_SORT.decode(value))
        return verdict is None and any(each is not None for each in own)
    return False


def decoded(values: Sequence[bytes], settings: Settings) -> Table:
    """Check JSON records. They arrived when they were written, whatever time they give."""
    return checked(JsonDecoder().decode(values, {name: WANTED[name] for name in TEXTS}), settings)


def checked(table: Table, settings: Settings) -> Table:
    """Reject the malformed labels, and hide the ids of the rest. An undo's ``odd`` is null."""
    records = table.records.with_columns(pl.col(TEXTS).cast(pl.String).replace("", None))
    records = records.with_columns(pl.col("odd").str.strip_chars().str.to_lowercase())
    reasons = (pl.when(fault).then(pl.lit(reason)) for reason, fault in _faults(settings))
    records = records.with_columns(reason=pl.coalesce(reasons))
    rejected = map(Rejection._make, records.drop_nulls("reason").select(ROW, "reason").rows())
    records = records.filter(pl.col("reason").is_null()).drop("reason")
    records = records.with_columns(
        pl.col("odd").replace_strict(MARKS, default=None, return_dtype=pl.Boolean),
        pl.col("partition", "offset").cast(pl.Int64, strict=False),
    )
    if key := settings.pseudonym_key:
        records = records.with_columns(pseudonyms(records[name], key) for name in ITEMS)
    return Table(records, sorted([*table.rejected, *rejected]))


def keyed(records: pl.DataFrame, settings: Settings) -> pl.DataFrame:
    """Checked labels as ``graph``, ``key`` and ``odd``, which name nobody but the graph."""
    keys = np.zeros(len(records), np.uint64)
    if (rows := records["offset"].is_not_null()).any():
        keys[rows.to_numpy()] = label_keys("edges", place_keys(records.filter(rows)))
    for name, kind in ITEMS.items():  # an id wins over a place
        if (rows := records[name].is_not_null()).any():
            own = records.filter(rows)
            types = own["type"].fill_null("") if kind == "nodes" else ""
            keys[rows.to_numpy()] = label_keys(kind, keys_of(name, own[name], types))
    graphs = records["graph"] if settings.graph else pl.repeat("", len(keys), eager=True)
    return pl.DataFrame({"graph": graphs, "key": keys, "odd": records["odd"]})


def for_pipeline(labels: pl.DataFrame) -> Labels:
    """Hand keyed labels to a pipeline."""
    odd = labels["odd"].cast(pl.Float32).to_numpy()
    return Labels(labels["key"].to_numpy(writable=True), odd == 1, np.isnan(odd))


def event_of(tags: Mapping[str, Any]) -> dict[str, str]:
    """The fields by which a label names the event of a quoted edge, if any can.

    Examples
    --------
    >>> event_of({"id": None, "topic": "flows", "partition": 0, "offset": 7})
    {'topic': 'flows', 'partition': '0', 'offset': '7'}
    """
    if tags.get("id") not in (None, ""):
        return {"event": str(tags["id"])}
    return {} if None in map(tags.get, PLACE) else {name: str(tags[name]) for name in PLACE}


def _faults(settings: Settings) -> Iterator[tuple[str, pl.Expr]]:
    """Each thing that may be wrong, and the labels that it is wrong with. The first is told."""
    has = {name: pl.col(name).is_not_null() for name in TEXTS}
    count = pl.sum_horizontal(has["event"] | has["offset"], has["node"], has["group"])
    yield "it names no event, node or group", count == 0
    yield "it names more than one of an event, a node and a group", count > 1
    yield "odd is missing", ~has["odd"]
    yield f"odd is not true, false or {UNDO}", ~pl.col("odd").is_in([*MARKS, UNDO])
    is_whole = pl.col("partition", "offset").str.contains(r"^\d{1,18}$").fill_null(False)
    yield (
        "an event's place needs a topic, and whole numbers for partition and offset",
        has["offset"] & ~has["event"] & ~pl.all_horizontal(has["topic"], is_whole),
    )
    yield "graph is missing", ~has["graph"] & bool(settings.graph)
    each_input = [*map(settings.of_topic, {*settings.input, *settings.inputs})] or [settings]
    if all(
        each.edges or each.bipartite or (each.src_type and each.dst_type) for each in each_input
    ):
        told = "; with --bipartite it is src or dst" * settings.bipartite
        yield f"the node's type is missing{told}", has["node"] & ~has["type"]
    for name in TEXTS:
        too_long = pl.col(name).str.len_bytes() > MAX_ID_BYTES
        yield f"{name} is longer than {MAX_ID_BYTES:,} bytes", too_long
