"""Results as rows, as JSON records, and as files."""

from collections.abc import Callable, Iterable
from itertools import chain
from pathlib import Path

import polars as pl
import pyarrow.parquet

from detectors.pipeline import Results
from stream.errors import SettingsError
from stream.ingest.edges import tags

_Writer = Callable[[Iterable[pl.DataFrame], Path], None]


def scored(edges: pl.DataFrame, results: Results) -> pl.DataFrame:
    """One row for each edge, as result files and the scores topic both have it."""
    return edges.select(
        "src",
        "dst",
        "time",
        pl.Series("score", results.score),
        pl.Series("p_value", results.p_value),
        pl.Series("flagged", results.flagged),
        *["graph"] * ("graph" in edges.columns),
        *tags(edges),
    )


def json_records(rows: pl.DataFrame) -> list[bytes]:
    """Each row as a JSON object."""
    return rows.write_ndjson().encode().splitlines()


def writer_for(path: Path) -> _Writer:
    """What writes one or more tables in the format that a name asks for."""
    if path.suffix.lower() not in _WRITERS:
        raise SettingsError(f"the output's name, {path}, must end in {', '.join(_WRITERS)}")
    return _WRITERS[path.suffix.lower()]


def _write_parquet(parts: Iterable[pl.DataFrame], path: Path) -> None:
    tables = (part.to_arrow() for part in parts)
    first = next(tables)
    options = {
        "compression": "snappy",
        "use_dictionary": False,
        "write_statistics": ["time", "score"],
    }
    with pyarrow.parquet.ParquetWriter(path, first.schema, **options) as writer:
        for table in chain([first], tables):
            writer.write_table(table)


def _write_csv(parts: Iterable[pl.DataFrame], path: Path) -> None:
    """Put an apostrophe before text that a spreadsheet would run as a formula."""
    text = pl.col(pl.String)
    is_formula = text.str.contains(r"^[=+\-@\t\r]") & ~text.str.contains(r"^-\d+(\.\d+)?$")
    guarded = pl.when(is_formula).then("'" + text).otherwise(text).name.keep()
    with path.open("wb") as file:
        for number, part in enumerate(parts):
            part.with_columns(guarded).write_csv(file, include_header=not number)


def _write_json_lines(parts: Iterable[pl.DataFrame], path: Path) -> None:
    with path.open("wb") as file:
        for part in parts:
            part.write_ndjson(file)


_WRITERS: dict[str, _Writer] = {
    ".parquet": _write_parquet,
    ".csv": _write_csv,
    ".jsonl": _write_json_lines,
    ".ndjson": _write_json_lines,
}
