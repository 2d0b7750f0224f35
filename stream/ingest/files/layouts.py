"""How a table is laid out in text: its separator, its header or lack of one, and its comments."""

import csv
import re
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

from stream.errors import InputError
from stream.ingest.mapping.choice import known_format, names_ends
from stream.ingest.mapping.formats import AWS_COLUMNS, ZEEK
from stream.settings import Settings

WHITESPACE = " "
"""As a separator, any run of spaces and tabs."""

_SEPARATORS = (",", "\t", ";", "|", WHITESPACE)
_EDGE_LIST_COMMENTS = "[#%]"
_NUMBER = re.compile(r"[+-]?\d[\d.,]*([eE][+-]?\d+)?")
_DATE = re.compile(r"\d{4}[-/]\d\d[-/]\d\d.*")
_AWS_RECORD = re.compile(r"2 (\d{12}|unknown) eni-")
_KONECT = re.compile(r"% *(sym|asym|bip) ")
_LEAST_EPOCH_S = 1e8


@dataclass(frozen=True, slots=True, kw_only=True)
class Layout:
    """What the reader is told.

    Attributes
    ----------
    skipped
        How many lines come before the first row.
    implied
        Settings that the file states, such as that its graph is bipartite.
    """

    separator: str
    names: list[str]
    skipped: int
    quoted: bool = True
    comments: str | None = None
    implied: dict[str, Any] = field(default_factory=dict)


def layout_of(head: list[str], settings: Settings, where: str, least_width: int = 2) -> Layout:
    """Judge by a file's first lines."""
    for number, line in enumerate(head):
        if line.startswith("#fields\t"):
            names = line.split("\t")[1:]
            return Layout(
                separator="\t", names=names, skipped=number + 1, quoted=False, comments="#"
            )
    separators = (settings.separator,) if settings.separator else _SEPARATORS
    readings = [_Reading(head, separator, settings) for separator in separators]
    best = max(readings, key=lambda each: each.merit)
    if best.width < least_width:
        first = next(line for line in head if line.strip())
        raise InputError(
            f"the rows of {where} have one field each, such as {first[:80]!r}. Name what separates "
            "their fields with --separator"
        )
    if settings.columns:
        if len(settings.columns) != best.width:
            raise InputError(
                f"--columns has {len(settings.columns)} names, but the rows of {where} have "
                f"{best.width} fields"
            )
        return best.headless(list(settings.columns))
    if best.header is None and (layout := _without_header(head, best)):
        return layout
    header = best.header if best.header is not None else best.body[0][0]
    names = best.names(header)
    known = known_format(settings, names)
    is_edge_list = head[header].startswith(("#", "%"))
    comments = _EDGE_LIST_COMMENTS if is_edge_list else known and known.comments
    return Layout(
        separator=best.separator,
        names=names,
        skipped=header + 1,
        quoted=known is not ZEEK,
        comments=comments or None,
    )


class _Reading:
    """The first lines under one separator.

    Attributes
    ----------
    body
        The rows that have the usual number of fields, each with its line's index.
    header
        The first line that names both ends. Titles may come before it.
    """

    def __init__(self, head: list[str], separator: str, settings: Settings) -> None:
        self.separator = separator
        self._cells = [_split(line, separator) for line in head]
        rows = [
            (number, cells)
            for number, cells in enumerate(self._cells)
            if any(cells) and not re.match(_EDGE_LIST_COMMENTS, head[number])
        ]
        widths = Counter(len(cells) for _, cells in rows)
        self.width = max(widths, key=lambda width: (widths[width], width), default=0)
        self.header = next(
            (
                number
                for number, cells in enumerate(self._cells)
                # The words of a title may well be "from" and "to".
                if (separator != WHITESPACE or len(self.names(number)) == self.width)
                and len(cells) > 1
                and not settings.columns
                and names_ends(settings, self.names(number))
            ),
            None,
        )
        if self.header is not None:
            self.width = len(self.names(self.header))
        self.body = [(number, cells) for number, cells in rows if len(cells) == self.width]
        self.merit = self.header is not None, self.width > 1 and len(self.body) / max(len(rows), 1)

    def names(self, number: int) -> list[str]:
        """A line as a header, perhaps written as a comment, or with a separator too few."""
        first, *rest = self._cells[number] or [""]
        first = first.lstrip("#% ")
        names = [first, *rest] if first or self.separator != WHITESPACE else rest
        later = self._cells[number + 1 :]
        if len(names) + 1 == self.width and not any(any(cells[len(names) :]) for cells in later):
            names.append("")
        return names

    def headless(self, names: list[str], **implied: Any) -> Layout:
        """The layout if every row is a record."""
        return Layout(
            separator=self.separator,
            names=names,
            skipped=0,
            comments=_EDGE_LIST_COMMENTS,
            implied=implied,
        )


def _split(line: str, separator: str) -> list[str]:
    if separator == WHITESPACE:
        return line.split()
    with suppress(csv.Error):
        return [cell.strip() for cell in next(csv.reader([line], delimiter=separator), [])]
    return []


def _without_header(head: list[str], reading: _Reading) -> Layout | None:
    """AWS's flow records, and the edge lists of KONECT, SNAP and the Network Repository."""
    number, first = reading.body[0]
    if _AWS_RECORD.match(head[number]) and reading.width == len(names := AWS_COLUMNS.split()):
        return reading.headless(names)
    if reading.width > 4 or not (_NUMBER.fullmatch(first[-1]) or _DATE.fullmatch(first[-1])):
        return None
    names = ["src", "dst", "weight", "time"][: reading.width]
    implied: dict[str, Any] = {}
    if konect := _KONECT.match(head[0]):
        reading.separator = WHITESPACE
        implied = {"bip": {"bipartite": True}, "sym": {"undirected": True}}.get(konect[1], {})
    elif reading.width > 2 and _are_times([cells[-1] for _, cells in reading.body]):
        names[-1] = "time"
    elif reading.width > 2:
        names[2:] = [f"column{place + 1}" for place in range(2, reading.width)]
    return reading.headless(names, **implied, **{"attrs": ("weight",)} if "weight" in names else {})


def _are_times(cells: list[str]) -> bool:
    """Dates, epoch numbers, or numbers that only rise, which no weight or label does."""
    numbers = [float(cell) for cell in cells if re.fullmatch(r"\d+(\.\d+)?([eE]\+?\d+)?", cell)]
    is_rising = numbers == sorted(numbers) and len(set(numbers)) > 2
    is_epoch = 2 * sum(number >= _LEAST_EPOCH_S for number in numbers) > len(cells)
    return bool(_DATE.fullmatch(cells[0])) or is_rising or is_epoch
