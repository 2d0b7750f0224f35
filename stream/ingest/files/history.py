"""Several files as one stream of events, with an account of the rows that are not events."""

import logging
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import BinaryIO

import msgspec
import numpy as np
import polars as pl

from stream.errors import InputError
from stream.ingest.duplicates import Duplicates
from stream.ingest.edges import fan_out
from stream.ingest.files.progress import Progress
from stream.ingest.files.sorting import Sorter
from stream.ingest.files.source import Source, source
from stream.ingest.mapping.events import Checked, events
from stream.ingest.mapping.fields import Fields
from stream.ingest.records.table import ROW, Rejection
from stream.settings import Settings
from stream.settings.events import Condition
from stream.settings.values import size_bytes

_log = logging.getLogger(__name__)
_REJECTIONS_SHOWN = 20
_HOPELESS_ROWS = 100_000
_MOST_RUN_BYTES, _CHUNK_EVENTS = 128 * 10**6, 200_000


def run_bytes(settings: Settings) -> int:
    """How much a sort holds in memory."""
    return min(size_bytes(settings.memory) // 16, _MOST_RUN_BYTES)


class History:
    """Making one reads the files, so that any fault in them shows before other work begins.

    Parameters
    ----------
    in_time_order
        If not, events come in the files' order.
    rejected
        Takes a line of JSON for each rejected row.
    id_bytes
        The memory for event ids, if duplicates are to be skipped.
    shape
        Gives the rows to keep for some checked records. They must have ``time``.

    Attributes
    ----------
    settings
        Those given, and whatever the files add to them.
    """

    def __init__(
        self,
        paths: Sequence[Path],
        settings: Settings,
        *,
        id_bytes: int,
        in_time_order: bool = True,
        rejected: BinaryIO | None = None,
        shape: Callable[[Checked, Fields], pl.DataFrame] = events,
    ) -> None:
        self.settings, self._report, self._shape = settings, rejected, shape
        self._sorter = Sorter("time" if in_time_order else ROW, run_bytes(settings))
        self._id_bytes = id_bytes
        self._where: tuple[Condition, ...] = ()
        self._read = self._rejected = 0
        try:
            for path in paths:
                with source(path, settings) as file:
                    self._take(file)
            self._sum_up(paths)
        except BaseException:
            self.close()
            raise

    def __len__(self) -> int:
        return len(self._sorter)

    @property
    def keeps_order(self) -> bool:
        """Whether the events will come in the files' own order."""
        return self._sorter.was_sorted

    def events(self, doing: str) -> Iterator[pl.DataFrame]:
        """The events, less duplicates, in at least one table. :data:`ROW` has their first order."""
        seen, progress, done, kept = Duplicates(), Progress(doing), 0, 0
        for rows in self._sorter:
            for chunk in rows.iter_slices(_CHUNK_EVENTS) if len(rows) else [rows]:
                yield (fresh := seen.remove(chunk, self._id_bytes))
                done, kept = done + len(chunk), kept + len(fresh)
                progress.show(done, done / max(len(self), 1))
        if kept < done:
            _log.info("Duplicates skipped: %s", f"{done - kept:,}")

    def edges(self, doing: str) -> Iterator[pl.DataFrame]:
        """The same, with a row for each edge."""
        return map(fan_out, self.events(doing))

    def close(self) -> None:
        """Free the temporary file."""
        self._sorter.close()

    def _take(self, file: Source) -> None:
        progress, before, read = Progress(f"Reading {file.name}"), len(self), 0
        self.settings, self._where = file.settings, file.fields.where
        first: Rejection | None = None
        for checked, count in file.parts(self._read):
            places = pl.Series(ROW, np.arange(len(checked.records)) + len(self))
            self._sorter.add(self._shape(checked, file.fields).with_columns(places))
            first, read = first or next(iter(checked.rejected), None), read + count
            is_hopeless = first and len(self) == before
            if is_hopeless and self._rejected + len(checked.rejected) >= _HOPELESS_ROWS:
                break
            self._reject(file, checked.rejected, shown=not is_hopeless)
            progress.show(read, file.share_read)
        self._read += read
        if first and len(self) == before:
            raise InputError(
                f"none of the first {read:,} rows of {file.name} is an edge. "
                f"{file.unit.capitalize()} {first.row}: {first.reason}"
            )

    def _reject(self, file: Source, rejected: list[Rejection], *, shown: bool) -> None:
        for row, reason in rejected[: max(_REJECTIONS_SHOWN - self._rejected, 0) * shown]:
            _log.warning("Rejected %s %d of %s: %s", file.unit, row, file.name, reason)
        self._rejected += len(rejected)
        if self._report:
            lines = ({"file": file.name, file.unit: row, "reason": why} for row, why in rejected)
            self._report.write(msgspec.json.Encoder().encode_lines(lines))

    def _sum_up(self, paths: Sequence[Path]) -> None:
        skipped = self._read - self._rejected - len(self)
        if skipped and not len(self):
            tests = " and ".join(map(str, self._where))
            why = f"fail the test {tests}" if tests else "have no source or target"
            raise InputError(
                f"there are no edges in {paths[0] if len(paths) == 1 else 'these files'}: all "
                f"{skipped:,} records {why}"
            )
        if self._rejected > _REJECTIONS_SHOWN and not self._report:
            _log.warning("More rows were rejected; --rejected FILE lists them all")
        if self._rejected or skipped:
            level = logging.WARNING if self._rejected else logging.INFO
            counts = (f"{count:,}" for count in (self._read, self._rejected, skipped))
            _log.log(level, "Of %s records, %s were rejected and %s skipped", *counts)
