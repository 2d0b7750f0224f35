"""From a schema's typed values to the columns of a table. A value that is wrong becomes null."""

from collections.abc import Callable, Iterable, Sequence
from decimal import MAX_PREC, Context
from functools import partial, reduce
from itertools import repeat
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from detectors.compiled import Ints
from stream.ingest.records.json import JsonDecoder
from stream.ingest.records.table import ROW, Decoder, Rejection, Table, Wanted

MOST_PATHS = 10_000

_MOST_DECIMAL_BYTES, _MOST_SCALE = 256, 1000
_EXACT = Context(prec=MAX_PREC)
_FIRST_S, _LAST_S = -62_135_596_800, 253_402_300_799  # the years 1 to 9999


class Found(NamedTuple):
    """A place where records may have a wanted field.

    Attributes
    ----------
    given
        Which records have it there. If the value of one is null, it is not a valid ``kind``.
    inner
        If this is set, the values are JSON, and the field is at this path within them.
    """

    path: str
    given: pl.Series
    values: pl.Series
    kind: str
    inner: str = ""


def table(rows: Ints, found: Iterable[Found], wanted: Wanted, rejected: list[Rejection]) -> Table:
    """Join the places of each field, and reject the records with a value that is wrong."""
    places: dict[str, list[pl.Series]] = {path: [] for path in wanted}
    reasons: dict[int, str] = {}
    for path, given, values, kind, inner in found:
        if values.count() < given.sum():
            wrong = rows[(given & values.is_null()).to_numpy()].tolist()
            reasons |= dict.fromkeys(wrong, f"{path} is not a valid {kind}")
        if inner:
            objects = values.cast(pl.Binary).to_list()
            within = JsonDecoder().decode(objects, {inner: wanted[path]}).records
            values = within[inner].clear(len(rows)).scatter(within[ROW], within[inner])
        places[path].append(_written(values, is_time=wanted[path] == "time"))
    absent = pl.Series(dtype=pl.String).clear(len(rows))
    columns = {
        path: reduce(lambda a, b: a.zip_with(a.is_not_null(), b), alike(each or [absent]))
        for path, each in places.items()
    }
    records = pl.DataFrame(columns | {ROW: rows})
    if reasons:
        records = records.filter(~np.isin(rows, list(reasons)))
    return Table(records, sorted([*rejected, *map(Rejection._make, reasons.items())]))


def listed(
    decoder: Decoder, values: Sequence[bytes | None], fields: list[str], maps: list[str]
) -> list[list[str]]:
    """For each record that can be read, its schema's fields, and the keys that its maps have."""
    records = decoder.decode(values, dict.fromkeys(maps, "value")).records
    found = [list(fields) for _ in range(len(records))]
    for path in maps:
        for own, text in zip(found, records[path].cast(pl.Binary), strict=True):
            own += (f"{path}.{key}" for keys in JsonDecoder().paths([text]) for key in keys)
    return found


def alike(columns: list[pl.Series]) -> list[pl.Series]:
    """Columns under one type: their own if they agree, or else text."""
    kinds = {each.dtype for each in columns if each.count()} or {columns[0].dtype}
    if len(kinds) == 1:
        (kind,) = kinds
        return [each.cast(kind) for each in columns]
    return [_written(each, is_time=False) for each in columns]


def _written(values: pl.Series, *, is_time: bool) -> pl.Series:
    if is_time and values.dtype.is_numeric():
        return values.cast(pl.Float64)
    if is_time and values.dtype.is_temporal():
        return values.cast(pl.Datetime("us"))
    if values.dtype == pl.Datetime:
        return values.dt.to_string("%Y-%m-%dT%H:%M:%S%.fZ")
    return values.bin.encode("hex") if values.dtype == pl.Binary else values.cast(pl.String)


def each(
    function: Callable[[Any], Any], values: Sequence[Any], *errors: type[Exception]
) -> tuple[list[Any], list[int]]:
    """A function's results, and the places where it failed and None stands instead.

    Examples
    --------
    >>> each(int, ["1", "x", "3"], ValueError)
    ([1, None, 3], [1])
    """
    results: list[Any] = []
    failed, pending = [], map(function, values)
    while len(results) < len(values):
        try:
            results.extend(pending)  # the loop runs in C, and after an error it resumes
        except errors:
            failed.append(len(results))
            results.append(None)
    return results, failed


def only(values: pl.Series, given: pl.Series) -> pl.Series:
    """Null where nothing is given."""
    return values if given.all() else values.zip_with(given, values.clear(len(values)))


def texts(encoded: pl.Series) -> pl.Series:
    """UTF-8 as text."""
    try:
        return encoded.cast(pl.String)
    except pl.exceptions.PolarsError:  # it does not say which are wrong
        decoded, _ = each(bytes.decode, encoded.fill_null(b"").to_list(), UnicodeDecodeError)
        return only(pl.Series(decoded, dtype=pl.String), encoded.is_not_null())


def timestamps(counts: pl.Series, per_s: int) -> pl.Series:
    """Counts of some fraction of a second since 1970, to the microsecond."""
    counts = only(counts, (counts // per_s).is_between(_FIRST_S, _LAST_S))
    micros = counts * (10**6 // per_s) if per_s <= 10**6 else counts // (per_s // 10**6)
    return micros.cast(pl.Datetime("us"))


def dates(days: pl.Series) -> pl.Series:
    """Counts of days since 1970."""
    return only(days, days.is_between(_FIRST_S // 86_400, _LAST_S // 86_400)).cast(pl.Date)


def decimals(unscaled: pl.Series, scales: pl.Series) -> pl.Series:
    """Whole numbers in two's complement, each divided by a power of ten, in plain digits.

    Examples
    --------
    >>> decimals(pl.Series([bytes([4, 226]), bytes([255])]), pl.Series([2, 8])).to_list()
    ['12.50', '-0.00000001']
    """
    fits = scales.is_between(-_MOST_SCALE, _MOST_SCALE)
    fits = (fits & (unscaled.bin.size() <= _MOST_DECIMAL_BYTES)).fill_null(False)
    whole = map(partial(int.from_bytes, signed=True), only(unscaled, fits).fill_null(b"").to_list())
    numbers = map(_EXACT.scaleb, whole, (-only(scales, fits).fill_null(0)).to_list())
    return only(pl.Series(list(map(format, numbers, repeat("f"))), dtype=pl.String), fits)
