"""Results as rows and as JSON records."""

import polars as pl

from detectors.pipeline import Results
from stream.ingest.fields import Fields


def scored(fields: Fields, edges: pl.DataFrame, results: Results) -> pl.DataFrame:
    """One row for each edge, as result files and the scores topic both have it."""
    return edges.select(
        "src",
        "dst",
        "time",
        pl.Series("score", results.score),
        pl.Series("p_value", results.p_value),
        pl.Series("flagged", results.flagged),
        *["graph"] * ("graph" in fields.names),
        *fields.tags(edges),
    )


def json_records(rows: pl.DataFrame) -> list[bytes]:
    """Each row as a JSON object."""
    return rows.write_ndjson().encode().splitlines()
