"""A reader for each kind of file. Each gives its fields' names, and then tables of those wanted.

:data:`ROW` is a line's number, or in Parquet a row's, from 1.
"""

import csv
import re
from collections.abc import Iterator
from itertools import chain, repeat
from typing import BinaryIO, NamedTuple

import numpy as np
import polars as pl
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
import pyarrow.parquet

from stream.errors import InputError
from stream.ingest.files.layouts import WHITESPACE, Layout, layout_of
from stream.ingest.files.text import UNDECODED, Text
from stream.ingest.records.json import JsonDecoder
from stream.ingest.records.table import ROW, Rejection, Table, Wanted
from stream.settings import Settings

_HEAD_LINES, _SAMPLED_LINES, _PARQUET_ROWS = 200, 1000, 250_000
_MOST_LINES_IN_A_ROW = 10_000


class Part(NamedTuple):
    """Some of a file, and how many records it had before any was rejected or skipped."""

    table: Table
    records: int


def reader_of(
    file: BinaryIO, settings: Settings, where: str, least_width: int = 2
) -> "Parquet | JsonLines | Delimited":
    """Tell a file's kind by what it holds, whatever its name."""
    magic = file.read(4)
    file.seek(0)
    if magic == b"PAR1":
        return Parquet(file, where)
    if magic in (b"PK\x03\x04", b"\xd0\xcf\x11\xe0"):
        raise InputError(f"{where} is a spreadsheet or a zip file. Save it as CSV, or unpack it")
    text = Text(file, settings.encoding)
    block = text.block()
    start = block[:1000].lstrip()
    if not start and not block.strip():
        raise InputError(f"{where} is empty")
    if "\0" in start[:8]:
        raise InputError(
            f"{where} is not {settings.encoding.upper()} text. "
            "If it is UTF-16, add --encoding utf-16"
        )
    if re.match(r"\[\s*[{\[\]]|\{\s*\n", start):
        raise InputError(
            f"{where} holds a JSON array or an indented object; expected one object on each line"
        )
    head = block[: 2**20].split("\n")[:_HEAD_LINES]
    if start.startswith("{") or 2 * sum(line.startswith('{"') for line in head) >= len(head):
        return JsonLines(text, block)
    return Delimited(text, block, layout_of(head, settings, where, least_width), where)


class Parquet:
    """Columns keep their types where those are numbers or times."""

    def __init__(self, file: BinaryIO, where: str) -> None:
        self._file, self._where = pyarrow.parquet.ParquetFile(file, pre_buffer=False), where
        self._empty = self._file.schema_arrow.empty_table()
        self.paths: list[str] = _flat(self._empty).column_names

    def parts(self, wanted: Wanted) -> Iterator[Part]:
        tops = [
            name
            for name in self._empty.column_names
            if any(path == name or path.startswith(f"{name}.") for path in wanted)
        ]
        batches = self._file.iter_batches(_PARQUET_ROWS, columns=tops)
        done = 0
        for rows in chain([self._empty], map(pa.table, batches)):
            flat = _flat(rows)
            columns = {path: self._column(flat, path, use) for path, use in wanted.items()}
            numbers = np.arange(done, done := done + len(rows)) + 1
            yield Part(Table(pl.DataFrame(columns | {ROW: numbers}), []), len(rows))

    def _column(self, table: pa.Table, path: str, use: str) -> pl.Series:
        if path not in table.column_names:
            return pl.repeat(None, len(table), dtype=pl.String, eager=True)
        column = pl.Series(table[path])
        kind = column.dtype
        if use == "value" and isinstance(kind, pl.List | pl.Array) and kind.inner.is_numeric():
            numbers = column.cast(pl.List(kind.inner)).cast(pl.List(pl.String))
            return "[" + numbers.list.eval(pl.element().fill_null("null")).list.join(",") + "]"
        if kind.is_nested() or (use == "node" and kind.is_float()):
            raise InputError(
                f"the field {path!r} of {self._where} holds {kind}; expected text or integers"
            )
        is_time = use == "time" and kind in (pl.Datetime, pl.Date)
        return column if is_time or kind.is_integer() or kind.is_float() else column.cast(pl.String)


def _flat(table: pa.Table) -> pa.Table:
    while any(map(pa.types.is_struct, table.schema.types)):
        table = table.flatten()
    return table


class JsonLines:
    """One object on each line. Its fields are those of a sample from its first block."""

    def __init__(self, text: Text, first: str) -> None:
        self._text, self._first, self._decoder = text, first, JsonDecoder()
        lines = first.encode().split(b"\n")
        sample = self._decoder.paths(lines[:: len(lines) // _SAMPLED_LINES + 1])
        self.paths = [*dict.fromkeys(chain.from_iterable(sample))]

    def parts(self, wanted: Wanted) -> Iterator[Part]:
        done = 0
        for block in chain([self._first], iter(self._text.block, "")):
            lines = block.encode().split(b"\n")[:-1]
            records, faults = self._decoder.decode(lines, wanted)
            rejected = [Rejection(done + 1 + row, why) for row, why in faults if lines[row].strip()]
            table = Table(records.with_columns(records[ROW] + done + 1), rejected)
            yield Part(_decoded(table, block), len(records) + len(rejected))
            done += len(lines)


class Delimited:
    """Rows of text. Spaces around a value are dropped, and a blank row is no record."""

    def __init__(self, text: Text, first: str, layout: Layout, where: str) -> None:
        self._text, self._where, self.layout = text, where, layout
        self._first = first.split("\n", layout.skipped)[-1]
        self.paths = [name for name in layout.names if name]

    def parts(self, wanted: Wanted) -> Iterator[Part]:
        names, done = self.layout.names, self.layout.skipped
        if doubled := [path for path in wanted if names.count(path) > 1]:
            raise InputError(f"the header of {self._where} has more than one field {doubled[0]!r}")
        places = {path: names.index(path) for path in wanted if path in names}
        for block in chain([self._first or "\n"], iter(self._text.block, "")):
            read = self._words if self.layout.separator == WHITESPACE else self._cells
            records, faults, lines = read(block, places)
            absent = pl.repeat(None, len(records), dtype=pl.String, eager=True)
            columns = {path: records.get_column(path, default=absent) for path in wanted}
            records = pl.DataFrame(columns | {ROW: records[ROW] + done + 1})
            # Files that were joined have a header before each.
            first = next(iter(places))
            if records[first].has_nulls() or (records[first] == first).any():
                is_header = pl.all_horizontal(pl.lit(records[p].eq_missing(p)) for p in places)
                is_blank = pl.all_horizontal(pl.lit(records[p].is_null()) for p in places)
                records = records.filter(~is_header & ~is_blank)
            rejected = [Rejection(done + 1 + row, why) for row, why in faults]
            yield Part(_decoded(Table(records, rejected), block), len(records) + len(rejected))
            done += lines

    def _cells(
        self, block: str, places: dict[str, int]
    ) -> tuple[pl.DataFrame, list[Rejection], int]:
        layout, ragged = self.layout, {}
        within: list[int] = []
        faults: list[Rejection] = []
        if layout.quoted and '"' in block:
            block, within, faults = self._with_closed_quotes(block)

        def set_aside(row: pyarrow.csv.InvalidRow) -> str:
            ragged[row.number - 1] = row
            return "skip"

        data, wanted = block.encode(), [str(place) for place in places.values()]
        table = pyarrow.csv.read_csv(
            pa.BufferReader(data),
            pyarrow.csv.ReadOptions(
                use_threads=False,
                block_size=len(data) + 1,
                column_names=list(map(str, range(len(layout.names)))),
            ),
            pyarrow.csv.ParseOptions(
                delimiter=layout.separator,
                quote_char=layout.quoted and '"',
                ignore_empty_lines=False,
                invalid_row_handler=set_aside,
            ),
            pyarrow.csv.ConvertOptions(
                check_utf8=False,
                column_types=dict.fromkeys(wanted, pa.large_string()),
                include_columns=wanted,
            ),
        )
        lines = len(table) + len(ragged) + len(within)
        starts = np.delete(np.arange(lines), within)
        faults += [
            Rejection(int(starts[number]), self._miscounted(row.actual_columns))
            for number, row in ragged.items()
            if not self._is_remark(row.text)
        ]
        cells = map(pc.ascii_trim_whitespace, table.columns)
        columns = dict(zip(places, map(_or_null, cells), strict=True))
        return pl.DataFrame(columns | {ROW: np.delete(starts, list(ragged))}), faults, lines

    def _with_closed_quotes(self, block: str) -> tuple[str, list[int], list[Rejection]]:
        """A quote left open would take in the rows after it, so its line is rejected and blanked.

        Also gives the lines that continue a row, and reads on if the last row is unfinished.
        """
        lines = block.split("\n")[:-1]
        quotes = np.fromiter(map(str.count, lines, repeat('"')), np.int64, len(lines))
        odd, within, faults = np.flatnonzero(quotes % 2).tolist(), [-1], []

        def following(start: int) -> Iterator[str]:
            for number in range(start, start + _MOST_LINES_IN_A_ROW):
                if number == len(lines):
                    if not (line := self._text.line()):
                        return
                    lines.append(line[:-1])
                    odd.extend([number] * (line.count('"') % 2))
                yield lines[number]

        for start in odd:
            if start > within[-1]:
                rows = csv.reader(following(start), delimiter=self.layout.separator, strict=True)
                try:
                    is_whole = len(next(rows)) == len(self.layout.names) or rows.line_num == 1
                except csv.Error:
                    is_whole = False
                if is_whole:
                    within += range(start + 1, start + rows.line_num)
                else:
                    faults.append(Rejection(start, "a quote in it is not closed"))
                    lines[start] = ""
        return "\n".join([*lines, ""]) if odd else block, within[1:], faults

    def _words(
        self, block: str, places: dict[str, int]
    ) -> tuple[pl.DataFrame, list[Rejection], int]:
        lines = pc.split_pattern(pa.array([block[:-1]], pa.large_string()), "\n").flatten()
        lines = pc.ascii_trim_whitespace(lines)
        words = pc.ascii_split_whitespace(lines)
        counts = pc.list_value_length(words).to_numpy()
        remark = rf"^($|{self.layout.comments or '$'})"
        is_row = ~pc.match_substring_regex(lines, remark).to_numpy(zero_copy_only=False)
        fits = is_row & (counts == len(self.layout.names))
        faults = [
            Rejection(row, self._miscounted(int(counts[row])))
            for row in np.flatnonzero(is_row & ~fits).tolist()
        ]
        firsts = words.offsets.to_numpy()[:-1][fits]
        columns = {path: words.values.take(firsts + place) for path, place in places.items()}
        return pl.DataFrame(columns | {ROW: np.flatnonzero(fits)}), faults, len(lines)

    def _is_remark(self, line: str) -> bool:
        if line.startswith("#fields\t") and line.split("\t")[1:] != self.layout.names:
            raise InputError(
                f"{self._where} joins Zeek logs whose fields differ. Name each as a file of its own"
            )
        is_blank = not line.strip(f" \t{self.layout.separator}")
        return is_blank or bool(self.layout.comments and re.match(self.layout.comments, line))

    def _miscounted(self, count: int) -> str:
        return f"it has {count} field{'s' * (count != 1)}, not {len(self.layout.names)}"


def _or_null(text: pa.Array) -> pa.Array:
    is_empty = pc.equal(pc.binary_length(text), 0)
    return pc.if_else(is_empty, None, text) if pc.any(is_empty).as_py() else text


def _decoded(table: Table, block: str) -> Table:
    """Reject the rows in which a wanted field is not text."""
    if UNDECODED not in block:
        return table
    marks = pl.any_horizontal(False, pl.col(pl.String).str.contains(UNDECODED, literal=True))
    garbled = table.records.select(marks.fill_null(False)).to_series()
    reason = "it is not UTF-8 text (--encoding reads others)"
    rejected = [Rejection(row, reason) for row in table.records.filter(garbled)[ROW]]
    return Table(table.records.filter(~garbled), table.rejected + rejected)
