"""Event times, as people write them, to seconds since 1970."""

import re
from functools import lru_cache

import numpy as np
import polars as pl

from detectors.graph.batch import MAX_TIME_S
from stream.errors import SettingsError
from stream.settings.events import TIME_UNITS

EXCEL_EPOCH_DAYS = 25_569
"""The day of a spreadsheet's calendar on which 1970 began."""

_ISO_FORMATS = (
    "%Y-%m-%dT%H:%M:%S%.f%#z",
    "%Y-%m-%dT%H:%M:%S%.f",
    "%Y-%m-%dT%H:%M%#z",
    "%Y-%m-%dT%H:%M",
    "%Y-%m-%d",
    "%Y%m%dT%H%M%S%.f%#z",
    "%Y%m%dT%H%M%S%.f",
)
_YEAR_FIRST = r"^\d{4}([-/]|\d{4}T)"  # or 01-02-03 would pass as a date in the year 1


def to_seconds(times: pl.Series, written_as: str | None = None) -> pl.Series:
    """Read numbers, timestamps, ISO 8601 or a stated format. Anything else becomes null.

    Unless it is stated, a number's size tells its unit: it is seconds below 10¹¹, and then
    milliseconds, microseconds or nanoseconds, which is right for any date after March 1973. Text
    with no zone is UTC.

    Examples
    --------
    >>> to_seconds(pl.Series(["1700000000500", "2023-11-14 22:13:20.5", "01/02/2023"])).to_list()
    [1700000000.5, 1700000000.5, None]
    >>> to_seconds(pl.Series(["02/01/1970"]), "%d/%m/%Y").to_list()
    [86400.0]
    """
    if times.dtype in (pl.Datetime, pl.Date):
        return _from_timestamps(times)
    if written_as and written_as not in TIME_UNITS:
        return _from_pattern(times, written_as)
    if times.dtype == pl.String:
        times = times.str.strip_chars()
    seconds = _from_numbers(times.cast(pl.Float64, strict=False), written_as)
    if times.dtype != pl.String or seconds.null_count() == times.null_count():
        return seconds
    rows = (seconds.is_null() & times.str.contains(_YEAR_FIRST)).arg_true()
    text = (
        times.gather(rows)
        .str.replace(" ", "T", literal=True, n=1)
        .str.replace_all("/", "-", literal=True)
    )
    if text.str.contains("[ ,]").any():
        text = text.str.replace_many([",", " UTC", " "], [".", "Z", ""], leftmost=True)
    # A layout that fails costs as much as one that fits, so begin with that of the first time.
    likely = _layout_of(re.sub(r"\d", "1", text[0][:40])) if len(text) else None
    for layout in sorted(_ISO_FORMATS, key=lambda each: each != likely):
        if rows.is_empty():
            break
        seconds.scatter(rows, parsed := _parsed(text, layout))
        rows, text = rows.filter(parsed.is_null()), text.filter(parsed.is_null())
    return seconds


@lru_cache(64)
def _layout_of(time: str) -> str | None:
    return next((each for each in _ISO_FORMATS if _parsed(pl.Series([time]), each).count()), None)


def _from_pattern(times: pl.Series, pattern: str) -> pl.Series:
    text = times.cast(pl.String).str.strip_chars()
    if "%f" not in pattern:
        text = text.str.strip_suffix(".0")  # JSON's numbers are read as floats
    try:
        # Python's .%f is a fraction. Here it would be a count of nanoseconds.
        return _parsed(text, pattern.replace(".%f", "%.f"))
    except pl.exceptions.PolarsError as error:
        reason = str(error).splitlines()[0]
        raise SettingsError(f"--time-format is {pattern!r}: {reason}") from None


def _parsed(text: pl.Series, layout: str) -> pl.Series:
    return _from_timestamps(text.str.to_datetime(layout, time_unit="us", strict=False, cache=False))


def _from_timestamps(times: pl.Series) -> pl.Series:
    return _in_range(times.dt.epoch("us").to_numpy() / 1e6)


def _from_numbers(times: pl.Series, unit: str | None) -> pl.Series:
    numbers = times.to_numpy()
    if unit:
        return _in_range((numbers - EXCEL_EPOCH_DAYS * (unit == "excel")) / TIME_UNITS[unit])
    steps = np.searchsorted(MAX_TIME_S * np.array([1, 1e3, 1e6]), np.abs(numbers), "right")
    return _in_range(numbers / np.array([1, 1e3, 1e6, 1e9])[steps])


def _in_range(seconds: np.ndarray) -> pl.Series:
    return pl.Series(
        "time", np.where(np.abs(seconds) < MAX_TIME_S, seconds, np.nan), nan_to_null=True
    )
