"""From a table of fields to events, with an account of every record that is not one."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import polars as pl
from pydantic import SecretStr

from detectors.compiled import Keys
from detectors.graph.keys import node_keys
from stream.ingest.edges import ATTR, KEEP, KEY, NODE, VECTOR, numbered
from stream.ingest.mapping.fields import Fields
from stream.ingest.mapping.pseudonyms import pseudonyms
from stream.ingest.mapping.times import to_seconds
from stream.ingest.mapping.vectors import parsed
from stream.ingest.records.table import ROW, Rejection, Table
from stream.settings.events import Condition

MAX_ID_BYTES, MAX_VALUE_BYTES = 2048, 65_536

_STAND_IN = "#time"
_FROM_THE_START = -1e10
_COMPARISONS = {">": pl.Series.gt, ">=": pl.Series.ge, "<": pl.Series.lt, "<=": pl.Series.le}


class Checked(NamedTuple):
    """The records that are events, with their times in seconds, and those that are rejected."""

    records: pl.DataFrame
    seconds: pl.Series
    rejected: list[Rejection]


def check(
    table: Table, fields: Fields, key: SecretStr | None, stand_in: pl.Series | None = None
) -> Checked:
    """Filter the records, check them, and hide their ids if there is a key.

    ``stand_in`` has, for each of the table's records, the time to use if it gives none.
    """
    records = table.records
    if fields.of_nodes and not fields.time:
        stand_in = pl.repeat(_FROM_THE_START, len(records), eager=True)
    if stand_in is not None:
        records = records.with_columns(stand_in.cast(pl.Float64).alias(_STAND_IN))
    records = _relevant(records, fields)
    if fields.vector:
        path, width = fields.vector
        records = records.with_columns(parsed(records[path], width).alias(VECTOR))
    given = time_field(records, fields)
    seconds = to_seconds(given, fields.time_format)
    if stand_in is not None and given.has_nulls():
        seconds = records[_STAND_IN].fill_nan(None).zip_with(given.is_null(), seconds).alias("time")
    reasons: dict[int, str] = {}
    for reason, faulty in _faults(records, fields, given, seconds):
        if faulty.any():
            reasons = dict.fromkeys(records[ROW].filter(faulty).to_list(), reason) | reasons
    if reasons:
        good = ~records[ROW].is_in(list(reasons))
        records, seconds = records.filter(good), seconds.filter(good)
    if key:
        ids = [*fields.ends, *filter(None, [fields.id, fields.group])]
        records = records.with_columns(pseudonyms(records[path], key) for path in set(ids))
    return Checked(
        records, seconds, sorted([*table.rejected, *map(Rejection._make, reasons.items())])
    )


def events(checked: Checked, fields: Fields, source: str = "") -> pl.DataFrame:
    """The records under our names; see :mod:`stream.ingest.edges`.

    Equal event ids are duplicates only if they have the same ``source``.
    """
    records = checked.records

    def constant(text: str) -> pl.Series:
        return pl.repeat(text, len(records), dtype=pl.String, eager=True)

    columns = {"time": checked.seconds, ROW: records[ROW]}
    for number, link in enumerate(fields.links):
        own = {"src": records[link.src], "dst": records[link.dst]}
        texts = {"src_type": link.src_type, "dst_type": link.dst_type, "edge": link.name}
        own |= {role: constant(text) for role, text in texts.items() if text}
        columns |= {numbered(role, number): column for role, column in own.items()}
    for role in ("id", "graph", "src_type", "dst_type", "group"):
        if path := getattr(fields, role):
            columns[role] = records[path].cast(pl.String)
    columns |= {ATTR + name: records[path] for name, path in fields.attrs.items()}
    columns |= {KEEP + name: records[path] for name, path in fields.keep.items()}
    if fields.vector:
        columns[VECTOR] = records[VECTOR]
    if fields.of_nodes:
        columns = {NODE + n if n.startswith((ATTR, VECTOR)) else n: c for n, c in columns.items()}
        columns[NODE] = columns["src"].cast(pl.String)
    if fields.dedupe:
        scope = constant(source) + ":" + columns.get("graph", "")
        keys = _keys(columns["id"].fill_null("")) + _keys(scope) * np.uint64(3)
        columns[KEY] = pl.Series(keys * (_sizes(columns["id"]) > 0).to_numpy())
    return pl.DataFrame(columns)


def time_field(records: pl.DataFrame, fields: Fields) -> pl.Series:
    """Each record's time as it is written."""
    if len(fields.time) == 1:
        return records[fields.time[0]]
    if not fields.time:
        return pl.repeat(None, len(records), dtype=pl.Float64, eager=True)
    parts = (pl.lit(records[path]) for path in fields.time)
    return pl.select(pl.concat_str(parts, separator=" ")).to_series()


def _keys(text: pl.Series) -> Keys:
    return node_keys(text.rechunk().to_arrow()) if len(text) else np.empty(0, np.uint64)


def _relevant(records: pl.DataFrame, fields: Fields) -> pl.DataFrame:
    if fields.nulls:
        text = pl.col(pl.String)
        records = records.with_columns(pl.when(~text.is_in(fields.nulls)).then(text))
    tests = [passes(records[test.field], test) for test in fields.where]
    if fields.mixed:
        first = fields.links[0]
        has_end = records[first.src].is_not_null() | records[first.dst].is_not_null()
        tests.append(has_end | time_field(records, fields).is_null())
    if all(link.optional for link in fields.links):
        ends = (pl.lit(_sizes(records[link.dst]) > 0) for link in fields.links)
        tests.append(pl.select(pl.any_horizontal(ends)).to_series())
    return records.filter(*tests) if tests else records


def passes(values: pl.Series, test: Condition) -> pl.Series:
    """Which values pass a test. A missing one is the empty text, and no number."""
    text = values.cast(pl.String).fill_null("")
    if not test.operator:
        return text != ""
    if test.operator in _COMPARISONS:
        numbers = text.cast(pl.Float64, strict=False).fill_nan(None)
        passed: pl.Series = _COMPARISONS[test.operator](numbers, float(test.values[0]))
        return passed.fill_null(False)
    # Parquet and JSON may spell a whole number as a float.
    spellings = [*test.values, *(f"{value}.0" for value in test.values if value.isdigit())]
    return text.is_in(spellings) == (test.operator == "=")


def _faults(
    records: pl.DataFrame, fields: Fields, given: pl.Series, seconds: pl.Series
) -> Iterator[tuple[str, pl.Series]]:
    """Each thing that may be wrong, and the records that it is wrong with. The first is told."""
    needed = {link.src for link in fields.links} | {fields.graph}
    needed |= {link.dst for link in fields.links if not link.optional}
    quoted = {*fields.ends, *fields.keep.values(), fields.id, fields.graph, fields.group}
    for path in fields.wanted:
        sizes, most = _sizes(records[path]), MAX_ID_BYTES if path in quoted else MAX_VALUE_BYTES
        most *= 2 if fields.vector and path == fields.vector[0] else 1
        if path in needed:
            yield f"{path} is missing", sizes == 0
        yield f"{path} is longer than {most:,} bytes", sizes > most
    if fields.vector:
        path, width = fields.vector
        wrong = (_sizes(records[path]) > 0) & records[VECTOR].is_null()
        yield f"{path} is not a list of {width} finite numbers", wrong
    name = "+".join(fields.time) or "a time"
    yield f"{name} is missing", given.is_null() & seconds.is_null()
    if fields.time_format:
        yield f"{name} is not written as {fields.time_format}", seconds.is_null()
    else:
        forms = "a finite epoch number nor an ISO 8601 time (--time-format reads others)"
        yield f"{name} is neither {forms}", seconds.is_null()


def _sizes(values: pl.Series) -> pl.Series:
    if values.dtype == pl.String:
        return values.str.len_bytes().fill_null(0)
    return values.is_not_null().cast(pl.UInt32)
