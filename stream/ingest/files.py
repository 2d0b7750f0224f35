"""Edges from Parquet, CSV and JSON Lines files."""

import codecs
from collections.abc import Callable
from pathlib import Path

import numpy as np
import polars as pl
import pyarrow as pa
from pyarrow import csv

from stream.errors import InputError
from stream.ingest.edges import Decoded, Rejection, check
from stream.ingest.fields import Fields
from stream.ingest.json_records import JsonDecoder, objects
from stream.ingest.times import compact_date_layout
from stream.settings import Settings

_SAMPLED_LINES = 1000


def read(path: Path, settings: Settings) -> Decoded:
    """Read a whole file, by its extension. Rows are numbered from 1, with any header counted."""
    reader = _READERS.get(_extension(path))
    if not path.is_file():
        raise InputError(f"there is no file {path}")
    if not reader:
        raise InputError(
            f"cannot tell what {path} is: expected a name ending in {', '.join(_READERS)}"
        )
    try:
        decoded = reader(path, Fields.of(settings), settings)
    except UnicodeDecodeError:
        raise InputError(f"{path} is not UTF-8 text; save it as UTF-8") from None
    except (OSError, pa.ArrowException, pl.exceptions.PolarsError) as error:
        raise InputError(f"cannot read {path}: {str(error).splitlines()[0]}") from None
    if decoded.rejected and decoded.edges.is_empty():
        row, reason = decoded.rejected[0]
        raise InputError(f"no row of {path} is an edge. Row {row}: {reason}")
    if layout := compact_date_layout(decoded.edges["time"]):
        raise InputError(
            f"the times in {path} could be epoch numbers or dates written as {layout}. If they are "
            "dates, write them in ISO 8601 with dashes"
        )
    return decoded


def _extension(path: Path) -> str:
    return Path(path.name.lower().removesuffix(".gz")).suffix


def _open(path: Path) -> pa.NativeFile:
    return pa.input_stream(path, compression="gzip" if path.suffix.lower() == ".gz" else None)


def _parquet(path: Path, fields: Fields, _: Settings) -> Decoded:
    table = pl.scan_parquet(path, glob=False, hive_partitioning=False)
    schema = table.collect_schema()
    fields.require(schema.names(), str(path))
    columns = {}
    for column, name in fields.names.items():
        kind, is_node = schema[name], column in ("src", "dst")
        if kind.is_nested() or (is_node and kind.is_float()):
            raise InputError(
                f"the field {name!r} of {path} holds {kind}; expected text or integers"
            )
        as_is = (
            kind.is_integer()
            if is_node
            else kind.is_numeric() or (kind.is_temporal() and column == "time")
        )
        columns[column] = pl.nth(schema.names().index(name))
        if column in ("id", "graph") or not as_is:
            columns[column] = columns[column].cast(pl.String)
    records = table.select(**columns).with_row_index("row", 1).collect()
    return check(records, fields, rejected=[], skipped=0)


def _csv(path: Path, fields: Fields, settings: Settings) -> Decoded:
    separator = settings.separator or ("\t" if _extension(path) == ".tsv" else ",")
    ragged: dict[int, str] = {}

    def set_aside(row: csv.InvalidRow) -> str:
        ragged[row.number] = f"it has {row.actual_columns} fields, not {row.expected_columns}"
        if lines := row.text.strip().count("\n"):
            ragged[row.number] += f", and a quote in it takes in the next {lines:,} lines"
        return "skip"

    options = {
        "read_options": csv.ReadOptions(
            use_threads=False, block_size=1 << 22, encoding="utf-8-sig"
        ),
        "parse_options": csv.ParseOptions(
            delimiter=separator,
            newlines_in_values=True,
            ignore_empty_lines=False,
            invalid_row_handler=set_aside,
        ),
    }
    with csv.open_csv(_open(path), **options) as head:
        header = head.schema.names
    if len(header) == 1:
        raise InputError(
            f"the first row of {path} is one field, {header[0][:80]!r}. It must be the header; "
            f"if it is, and its separator is not {separator!r}, name that with --separator"
        )
    fields.require(header, f"the header of {path}")
    names = list(fields.names.values())
    if doubled := [name for name in names if header.count(name) > 1]:
        raise InputError(f"the header of {path} has more than one field {doubled[0]!r}")
    wanted = list(dict.fromkeys([*names, header[-1]]))
    as_text = csv.ConvertOptions(
        column_types=dict.fromkeys(wanted, pa.large_string()),
        include_columns=wanted,
        null_values=[""],
        strings_can_be_null=True,
    )
    table = csv.read_csv(_open(path), convert_options=as_text, **options)
    rows = np.delete(np.arange(2, 2 + len(table) + len(ragged)), [row - 2 for row in ragged])
    records = pl.DataFrame(table.select(names).rename_columns(list(fields.names)))
    # A quote left open takes in the rows after it, and in the last field nothing else shows that.
    split = records.select(pl.any_horizontal(pl.all().str.contains("\n"))).to_series().arg_true()
    if len(split) or (len(table) and (table[header[-1]][-1].as_py() or "").endswith("\n")):
        row = rows[split[0] if len(split) else -1]
        raise InputError(f"a quote in row {row} of {path} is not closed, and takes in later rows")
    records = records.with_columns(row=rows)
    filled = records.filter(pl.any_horizontal(pl.exclude("row").is_not_null()))
    rejected = [Rejection(*each) for each in ragged.items()]
    return check(filled, fields, rejected=rejected, skipped=len(records) - len(filled))


def _json_lines(path: Path, fields: Fields, _: Settings) -> Decoded:
    with _open(path) as file:
        lines = file.read().removeprefix(codecs.BOM_UTF8).splitlines()
    if lines and lines[0].lstrip().startswith(b"["):
        raise InputError(f"{path} holds a JSON array; expected one object on each line")
    if sample := objects(lines[:: len(lines) // _SAMPLED_LINES + 1]):
        fields.require({name: None for event in sample for name in event}, str(path))
    decoded = JsonDecoder(fields).decode(lines)
    rejected = [Rejection(row + 1, why) for row, why in decoded.rejected if lines[row].strip()]
    return Decoded(decoded.edges, rejected, len(decoded.rejected) - len(rejected))


_READERS: dict[str, Callable[[Path, Fields, Settings], Decoded]] = {
    ".parquet": _parquet,
    ".csv": _csv,
    ".tsv": _csv,
    ".jsonl": _json_lines,
    ".ndjson": _json_lines,
    ".json": _json_lines,
}
