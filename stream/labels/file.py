"""Reading the file that ``--labels`` names."""

import logging
from collections.abc import Collection
from pathlib import Path

import polars as pl

from stream.errors import InputError
from stream.ingest.edges import joined
from stream.ingest.files import spellings
from stream.ingest.files.readers import Parquet, reader_of
from stream.ingest.files.source import readable
from stream.ingest.mapping.choice import listed, plain
from stream.ingest.mapping.times import to_seconds
from stream.ingest.records.table import ROW, Rejection, Table
from stream.labels.records import ITEMS, WANTED, checked
from stream.settings import Settings
from stream.settings.labels import FIELDS, assignment
from stream.settings.sources import suggestion

_log = logging.getLogger(__name__)
_REJECTIONS_SHOWN, _DAY_S = 20, 86_400
_NAMING = {*ITEMS, "offset"}


def read_labels(settings: Settings, *, timed: bool) -> tuple[pl.DataFrame, int]:
    """The checked labels in order of arrival, and how many were rejected.

    Unless they must be ``timed``, one with no time has an infinite one.
    """
    values = dict(map(assignment, settings.labels_values))
    named = dict(map(assignment, settings.labels_fields))
    # A header is the first line that has a field which we are after.
    layout = Settings(
        src=named.get("odd", "odd"),
        dst=next((named[name] for name in ITEMS if name in named), "event"),
        format="plain",
        encoding=settings.encoding,
    )
    with readable(Path(settings.labels or "")) as (file, name):
        reader = reader_of(file, layout, name, least_width=1)
        paths = _paths(settings, named, reader.paths)
        wanted = {path: WANTED[field] for field, path in paths.items()}
        tables = [part.table for part in reader.parts(wanted)]
    found = joined([each.records for each in tables])
    seen = {*reader.paths, *(path for path in wanted if found[path].count())}
    given = {field for field, path in paths.items() if path in seen} | values.keys()
    _require(name, named, given, reader.paths, timed=timed)
    records = found.select(ROW, *(found[path].alias(field) for field, path in paths.items()))
    records = records.with_columns(pl.lit(value).alias(field) for field, value in values.items())
    records, faults = _timed(records, settings.labels_time_format, name, timed=timed)
    faults += [fault for each in tables for fault in each.rejected]
    records, rejected = checked(Table(records, faults), settings)
    unit = "row" if isinstance(reader, Parquet) else "line"
    if rejected and records.is_empty():
        row, reason = rejected[0]
        raise InputError(f"no row of {name} is a label. {unit.capitalize()} {row}: {reason}")
    for row, reason in rejected[:_REJECTIONS_SHOWN]:
        _log.warning("Rejected the label in %s %d of %s: %s", unit, row, name, reason)
    return records.sort("time", maintain_order=True), len(rejected)


def _paths(settings: Settings, named: dict[str, str], names: Collection[str]) -> dict[str, str]:
    """Where each field is. If none names an item, the field that the events' ids have does."""
    spelled = {plain(name): name for name in names}
    paths = {field: spelled.get(field, field) for field in FIELDS}
    if _NAMING & named.keys():
        paths |= {field: f"#{field}" for field in _NAMING}
    elif not _NAMING & spelled.keys():
        paths["event"] = spelled.get(plain(settings.id or "id"), "event")
    # A field that is named for one purpose serves no other.
    paths = {field: f"#{path}" if path in named.values() else path for field, path in paths.items()}
    return paths | named


def _require(
    file: str, named: dict[str, str], given: set[str], names: Collection[str], *, timed: bool
) -> None:
    def refuse(lack: str, advice: str) -> InputError:
        return InputError(f"{file} has no {lack} {listed(names)}. {advice}")

    for field, path in named.items():
        if field not in given:
            lack = f"field {path!r}{suggestion(path, names) or '.'}"
            raise refuse(lack, "Name the right one with --labels-fields")
    if not given & _NAMING:
        raise refuse("field event, node or group.", "Name one, as --labels-fields event=FIELD")
    if "odd" not in given:
        advice = (
            "Name it with --labels-fields odd=FIELD, or if all are, add --labels-values odd=true"
        )
        raise refuse("field that says whether an item is odd.", advice)
    if timed and "time" not in given:
        advice = (
            "A label may affect only later scores, so name the time of its arrival with "
            "--labels-fields time=FIELD, or give one for all with --labels-values time=…"
        )
        raise refuse("times.", advice)


def _timed(
    records: pl.DataFrame, written_as: str | None, file: str, *, timed: bool
) -> tuple[pl.DataFrame, list[Rejection]]:
    given = records["time"]
    try:
        written_as = written_as or spellings.time_format(given, file)
    except InputError as error:
        raise InputError(str(error).replace("--time-format", "--labels-time-format")) from None
    seconds = to_seconds(given, written_as)
    # A label that gives only its day may have come at any time in it.
    is_day = given.cast(pl.String).str.contains(r"^[^:T]*\w[-/. ]\w+[-/. ,]+\d+$")
    is_day |= pl.Series([written_as in ("excel", "%Y%m%d")])
    seconds += _DAY_S * (is_day & (seconds % _DAY_S == 0)).cast(pl.Int64)
    is_bad = seconds.is_null() & (given.is_not_null() | timed)
    forms = written_as or "an epoch number or an ISO 8601 time (--labels-time-format reads others)"
    faults = [
        Rejection(row, "time is missing" if text is None else f"time is not written as {forms}")
        for row, text in records.filter(is_bad).select(ROW, "time").rows()
    ]
    return records.with_columns(time=seconds.fill_null(float("inf"))).filter(~is_bad), faults
