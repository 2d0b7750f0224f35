"""Dates and numbers whose meaning depends on where they were written. Neither is ever guessed."""

import logging
import re
from typing import NoReturn

import polars as pl

from stream.errors import InputError
from stream.ingest.mapping.times import EXCEL_EPOCH_DAYS, to_seconds
from stream.settings.events import TIME_UNITS

_log = logging.getLogger(__name__)
_SAMPLED = 100_000
_LOCAL_DATE = (
    r"^\d\d?([-/.])\d\d?[-/.](\d{4}|\d\d)(?:(T|,? +)\d\d?:\d\d(:\d\d(\.\d+)?)?( ?[AaPp][Mm])?)?$"
)
_TELLING_SHARE = 0.01  # fewer dates than this may be slips of the pen

_ORNAMENT = r"\p{Sc}|[\s'\u2019]"  # a currency sign, or what groups digits
_ORNATE = r"^[+-]?\p{Sc}?\s?[+-]?(\d{1,3}([\s'\u2019]\d{3})+([.,]\d+)?|\d[\d.,]*)\s?\p{Sc}?$"
_WITH_UNIT = r"^[+-]?\d[\d.,]*(\s[\p{L}%]{1,5}|%)$|^[A-Z]{3}\s\d[\d.,]*$|^[\d&&[^0-9]]"
_WITH_COMMA = r"^[+-]?\d[\d.]*,[\d,.]*\d([eE][+-]?\d+)?$"
_WRITTEN_WITH = {
    ",": r"^[+-]?(\d+|[1-9]\d{0,2}(\.\d{3})+)(,\d+)?([eE][+-]?\d+)?$",
    ".": r"^[+-]?(\d+|[1-9]\d{0,2}(,\d{3})+)(\.\d+)?([eE][+-]?\d+)?$",
}


def time_format(times: pl.Series, where: str) -> str | None:
    """The format of times that are not ISO 8601, if they can be read in one way only.

    Examples
    --------
    >>> time_format(pl.Series(["04/08/2025 14:00", "13/08/2025 14:00"]), "")
    '%d/%m/%Y %H:%M'
    """
    times = times.drop_nulls()
    if times.is_empty() or times.dtype.is_temporal():
        return None
    _refuse_numeric_dates(to_seconds(times.head(_SAMPLED)).drop_nulls(), where)
    text = times.cast(pl.String)
    dates = text.filter(text.str.contains(_LOCAL_DATE))
    if 2 * len(dates) <= len(times) or not (parts := re.match(_LOCAL_DATE, dates[0])):
        return None
    mark, year, gap, seconds, fraction, half = parts.groups("")
    clock = f"{gap}{'%I' if half else '%H'}:%M" if gap else ""
    clock += ":%S" * bool(seconds) + "%.f" * bool(fraction) + re.sub(r"\w+", "%p", half)
    day_first, month_first = (
        mark.join([*order, "%Y" if len(year) == 4 else "%y"]) + clock
        for order in (("%d", "%m"), ("%m", "%d"))
    )
    by_day, by_month = (to_seconds(dates, each).is_not_null() for each in (day_first, month_first))
    only_day, only_month = (by_day & ~by_month).mean(), (by_month & ~by_day).mean()
    telling = [
        each
        for each, share in ((day_first, only_day), (month_first, only_month))
        if isinstance(share, float) and share >= _TELLING_SHARE
    ]
    if len(telling) == 1 and len(year) == 4:
        return telling[0]
    raise InputError(
        f"the time {dates[0]!r} in {where} could be day-first or month-first. Say which, with "
        f"--time-format '{day_first}' or --time-format '{month_first}'"
    )


def _refuse_numeric_dates(seconds: pl.Series, where: str) -> None:
    def refuse(as_dates: str, unit: str) -> NoReturn:
        raise InputError(
            f"the times in {where} could be dates or plain numbers. Say which, with "
            f"--time-format {as_dates} or --time-format {unit}"
        )

    if seconds.is_empty():
        return
    if (seconds - EXCEL_EPOCH_DAYS).is_between(30 * 365, 70 * 365).all():
        refuse("excel", "s")
    for layout, digits, unit in (("%Y%m%d", 8, "s"), ("%Y%m%d%H%M%S", 14, "ms")):
        numbers, year = seconds * TIME_UNITS[unit], 10 ** (digits - 4)
        in_range = numbers.is_between(1970 * year, 2100 * year).all()
        if in_range and not to_seconds(numbers.round().cast(pl.Int64), layout).has_nulls():
            refuse(layout, unit)


class Numbers:
    """Respells a file's numbers with a decimal point, and no grouping or currency sign.

    Examples
    --------
    >>> Numbers(None, "").plain(pl.Series(["1.234,5", "1 012,25 €", "tcp"])).to_list()
    ['1234.5', '1012.25', 'tcp']
    """

    def __init__(self, mark: str | None, where: str) -> None:
        self._marks: dict[str, str] = {}
        self._judged: set[str] = set()
        self._given, self._where = mark, where

    def plain(self, text: pl.Series) -> pl.Series:
        """Unless it was given, a column's mark is the one that its first commas allow."""
        if not self._given and text.cast(pl.Float64, strict=False).count() == text.count():
            return text
        odd = text.str.contains(r"[^!-#%&(-~]").fill_null(False)
        if odd.any():
            bare = text.str.replace_all(_ORNAMENT, "")
            text = bare.zip_with(odd & text.str.contains(_ORNATE), text)
        self._mention_units(text)
        mark = self._given or self._marks.get(text.name) or self._mark(text)
        if not mark:
            return text
        self._marks[text.name] = mark
        grouping = "." if mark == "," else ","
        respelled = text.str.replace_many([grouping, mark], ["", "."])
        return respelled.zip_with(text.str.contains(_WRITTEN_WITH[mark]).fill_null(False), text)

    def _mention_units(self, text: pl.Series) -> None:
        if text.name not in self._judged:
            self._judged.add(text.name)
            sample = text.drop_nulls().head(1000)
            if 2 * len(found := sample.filter(sample.str.contains(_WITH_UNIT))) > len(sample):
                _log.warning(
                    "Values of %r such as %r are not plain numbers, so their size is not weighed",
                    *(text.name, found[0]),
                )

    def _mark(self, text: pl.Series) -> str | None:
        numbers = text.filter(text.str.contains(",", literal=True))
        numbers = numbers.filter(numbers.str.contains(_WITH_COMMA))
        if numbers.is_empty():
            return None
        allowed = [mark for mark, form in _WRITTEN_WITH.items() if numbers.str.contains(form).all()]
        if len(allowed) > 1:
            raise InputError(
                f"the comma in {numbers[0]!r}, in the field {text.name!r} of {self._where}, could "
                "mark decimals or thousands. Name the decimal mark with --decimal , or --decimal ."
            )
        return allowed[0] if allowed else None
