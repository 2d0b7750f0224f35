"""One file, from its first bytes to checked records."""

import logging
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

import polars as pl
import pyarrow as pa
from msgspec.structs import replace

from stream.errors import InputError
from stream.ingest.edges import joined
from stream.ingest.files import spellings
from stream.ingest.files.readers import Delimited, JsonLines, Parquet, Part, reader_of
from stream.ingest.files.text import STDIN, opened
from stream.ingest.mapping.choice import choose, listed, require
from stream.ingest.mapping.events import Checked, check, time_field
from stream.ingest.records.table import Table
from stream.settings import Settings

_log = logging.getLogger(__name__)
_GATHERED_RECORDS, _GATHERED_BYTES = 100_000, 16 * 10**6


class Source:
    """An open file, with its fields chosen.

    Attributes
    ----------
    settings
        Those given, and whatever the file adds to them.
    unit
        What its records are numbered by.
    """

    def __init__(self, file: BinaryIO, name: str, settings: Settings) -> None:
        self.name, self._file, self._size = name, file, os.fstat(file.fileno()).st_size
        self._reader = reader = reader_of(file, settings, name)
        implied = reader.layout.implied if isinstance(reader, Delimited) else {}
        given = settings.model_fields_set
        if given & {"bipartite", "undirected", "src_type", "dst_type", "edges"}:
            given = given | {"bipartite", "undirected"}
        self.settings = settings.model_copy(
            update={name: value for name, value in implied.items() if name not in given}
        )
        self.unit = "row" if isinstance(reader, Parquet) else "line"
        is_open = isinstance(reader, JsonLines)
        if not is_open:
            require(self.settings, reader.paths, name)
        self.fields = choose(self.settings, reader.paths, name, closed=not is_open)
        if not (settings.untimed or settings.time) and not {*self.fields.time} & {*reader.paths}:
            is_bare = isinstance(reader, Delimited) and not reader.layout.skipped
            option = "all of them with --columns" if is_bare else "it with --time"
            raise InputError(
                f"{name} has no times. {listed(reader.paths)}. If one is the time, name {option}; "
                "if not, add --untimed, and the order of the rows stands in"
            )

    @property
    def share_read(self) -> float:
        """About how far reading has come, from 0 to 1."""
        return 1.0 if self._file.closed else self._file.tell() / max(self._size, 1)

    def parts(self, before: int) -> Iterator[tuple[Checked, int]]:
        """Its records, checked, and how many were read. ``before`` were read in earlier files."""
        fields, numbers = self.fields, spellings.Numbers(self.settings.decimal, self.name)
        _log.info("Reading %s", fields.told(self.name))
        seen = dict.fromkeys(self._reader.paths)
        compared = (test.field for test in fields.where if test.operator.startswith(("<", ">")))
        numeric = {*fields.time, *fields.attrs.values(), *compared} - {*fields.ends, fields.id}
        is_settled = bool(fields.time_format)
        for (records, rejected), count in _gathered(self._reader.parts(fields.wanted)):
            if isinstance(self._reader, Delimited):
                records = records.with_columns(numbers.plain(records[path]) for path in numeric)
            if not is_settled and (times := time_field(records, fields)).count():
                is_settled = True
                if written_as := spellings.time_format(times, self.name):
                    _log.info("Its dates can only be read as %s", written_as)
                    self.fields = fields = replace(fields, time_format=written_as)
            places = None if fields.time else (before + pl.int_range(len(records), eager=True))
            checked = check(Table(records, rejected), fields, self.settings.pseudonym_key, places)
            # A field of JSON may be rare, so only the whole file shows that it is not there.
            seen |= {path: None for path in fields.wanted if records[path].count()}
            if len(records) and checked.records.is_empty() and checked.rejected:
                require(self.settings, seen, self.name)
            yield checked, count
            before += count
        require(self.settings, seen, self.name)


def _gathered(parts: Iterator[Part]) -> Iterator[Part]:
    """Text is parsed fastest in small blocks, and columns are checked fastest in long ones."""
    for first in parts:
        held, size = [first], first.table.records.estimated_size()
        count = first.records
        while count < _GATHERED_RECORDS and size < _GATHERED_BYTES and (part := next(parts, None)):
            held.append(part)
            count, size = count + part.records, size + part.table.records.estimated_size()
        records = joined([each.table.records for each in held]).rechunk()
        yield Part(Table(records, [fault for each in held for fault in each.table.rejected]), count)


@contextmanager
def source(path: Path, settings: Settings) -> Iterator[Source]:
    """Open a file of events."""
    with readable(path) as (file, name):
        yield Source(file, name, settings)


@contextmanager
def readable(path: Path) -> Iterator[tuple[BinaryIO, str]]:
    """Open and name a file, or for ``-`` standard input, and give its faults one message."""
    name = "standard input" if path == STDIN else str(path)
    try:
        with opened(path) as file:
            yield file, name
    except BrokenPipeError:
        raise
    except (OSError, UnicodeError, pa.ArrowException, pl.exceptions.PolarsError) as error:
        raise InputError(f"cannot read {name}: {str(error).splitlines()[0]}") from None
