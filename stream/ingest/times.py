"""Event times, as people write them, to seconds since 1970."""

import numpy as np
import polars as pl

from detectors.graph.batch import MAX_TIME_S

_ISO_FORMATS = (
    "%Y-%m-%dT%H:%M:%S%.f%#z",
    "%Y-%m-%dT%H:%M:%S%.f",
    "%Y-%m-%dT%H:%M%#z",
    "%Y-%m-%dT%H:%M",
    "%Y-%m-%d",
)


def to_seconds(times: pl.Series) -> pl.Series:
    """Read numbers, timestamps or ISO 8601 text. What is none of these becomes null.

    A number's size tells its unit: it is seconds below 10¹¹, and then milliseconds, microseconds
    or nanoseconds, which is right for any date after March 1973. Text with no zone is UTC.

    Examples
    --------
    >>> to_seconds(pl.Series(["1700000000500", "2023-11-14 22:13:20.5", "01/02/2023"])).to_list()
    [1700000000.5, 1700000000.5, None]
    """
    if times.dtype in (pl.Datetime, pl.Date):
        return _from_timestamps(times)
    if times.dtype != pl.String:
        return _from_numbers(times.cast(pl.Float64, strict=False))
    times = times.str.strip_chars()
    seconds = _from_numbers(times.cast(pl.Float64, strict=False))
    if seconds.null_count() == times.null_count():
        return seconds
    # Without this test, 01-02-03 would pass as a date in the year 1.
    rows = (seconds.is_null() & times.str.contains(r"^\d{4}-")).arg_true()
    text = times.gather(rows).str.replace(" ", "T", literal=True)
    for layout in _ISO_FORMATS:
        if rows.is_empty():
            break
        parsed = _from_timestamps(text.str.to_datetime(layout, time_unit="us", strict=False))
        seconds.scatter(rows, parsed)
        rows, text = rows.filter(parsed.is_null()), text.filter(parsed.is_null())
    return seconds


def compact_date_layout(seconds: pl.Series) -> str | None:
    """The layout, if every number that these seconds were read from also spells a date.

    Examples
    --------
    >>> compact_date_layout(to_seconds(pl.Series([20240131, 20240201])))
    'YYYYMMDD'
    """
    for name, layout, unit in (("YYYYMMDD", "%Y%m%d", 1), ("YYYYMMDDhhmmss", "%Y%m%d%H%M%S", 1000)):
        numbers, year = seconds * unit, 10 ** (len(name) - 4)
        if len(numbers) and numbers.is_between(1970 * year, 2100 * year).all():
            text = numbers.round().cast(pl.Int64).cast(pl.String)
            if not text.str.to_datetime(layout, strict=False).has_nulls():
                return name
    return None


def _from_timestamps(times: pl.Series) -> pl.Series:
    return _in_range(times.dt.epoch("us").to_numpy() / 1e6)


def _from_numbers(times: pl.Series) -> pl.Series:
    numbers = times.to_numpy()
    steps = np.searchsorted(MAX_TIME_S * np.array([1, 1e3, 1e6]), np.abs(numbers), "right")
    return _in_range(numbers / np.array([1, 1e3, 1e6, 1e9])[steps])


def _in_range(seconds: np.ndarray) -> pl.Series:
    return pl.Series(
        "time", np.where(np.abs(seconds) < MAX_TIME_S, seconds, np.nan), nan_to_null=True
    )
