"""The checks that every record passes, whatever it came from."""

from dataclasses import dataclass
from typing import NamedTuple

import polars as pl

from stream.ingest.fields import Fields
from stream.ingest.times import to_seconds

MAX_ID_BYTES, MAX_VALUE_BYTES = 2048, 65_536


class Rejection(NamedTuple):
    """A record's position among those decoded, and why it is no edge. It quotes no value."""

    row: int
    reason: str


@dataclass(frozen=True, slots=True)
class Decoded:
    """Every record of an input, as an edge, a rejection, or a skip.

    ``edges`` has the columns of :class:`Fields`, with time in seconds, and ``row``.
    """

    edges: pl.DataFrame
    rejected: list[Rejection]
    skipped: int


def check(
    records: pl.DataFrame,
    fields: Fields,
    *,
    rejected: list[Rejection],
    skipped: int,
    fallback_time: pl.Series | None = None,
) -> Decoded:
    """Read the times, and add the records that cannot be edges to those already rejected."""
    untimed, seconds = records["time"].is_null(), to_seconds(records["time"])
    if fallback_time is not None and untimed.any():
        seconds = fallback_time.zip_with(untimed, seconds).alias("time")
    name = fields.names["time"]
    faults = {
        f"{name} is missing": untimed & seconds.is_null(),
        f"{name} is neither a finite epoch number nor an ISO 8601 time": seconds.is_null(),
    }
    for column in dict.fromkeys([*fields.quoted, *fields.names]):
        if column == "time":
            continue
        ids, name = records[column], fields.names[column]
        sizes = (
            ids.str.len_bytes().fill_null(0)
            if ids.dtype == pl.String
            else ids.is_not_null().cast(pl.UInt32)
        )
        most = MAX_ID_BYTES if column in fields.quoted else MAX_VALUE_BYTES
        faults[f"{name} is longer than {most:,} bytes"] = sizes > most
        if column in ("src", "dst", "graph"):
            faults[f"{name} is missing"] = sizes == 0
    reasons: dict[int, str] = {}
    for reason, faulty in reversed(faults.items()):
        if faulty.any():
            reasons |= dict.fromkeys(records["row"].filter(faulty), reason)
    edges = records.with_columns(seconds)
    if reasons:
        edges = edges.filter(~pl.col("row").is_in(list(reasons)))
    return Decoded(edges, sorted([*rejected, *map(Rejection._make, reasons.items())]), skipped)
