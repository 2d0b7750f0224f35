"""A stable sort of more rows than memory holds."""

import math
import tempfile
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import polars as pl

from stream.errors import InputError
from stream.ingest.edges import conformed, joined

_PLACE = "#place"
_BLOCKS_IN_A_RUN, _FEWEST_BLOCKS_AT_ONCE = 128, 32


class _Block(NamedTuple):
    first: tuple[float, int]
    at: int
    size: int


class Sorter:
    """Takes rows, and then gives them in order of one column. Ties keep their order.

    Whenever it holds ``run_bytes``, it sorts them and writes them to a temporary file in blocks.
    Blocks are read back in the order of their first rows, so about one of each run is in memory.

    Attributes
    ----------
    was_sorted
        Whether the rows came in order.
    """

    def __init__(self, by: str, run_bytes: int) -> None:
        self._by, self._run_bytes = by, run_bytes
        self._held: list[pl.DataFrame] = []
        self._blocks: list[_Block] = []
        self._file = tempfile.TemporaryFile()  # noqa: SIM115
        self._held_bytes = self._runs = self._count = 0
        self.empty = pl.DataFrame()
        self.was_sorted, self._last = True, -math.inf

    def __len__(self) -> int:
        return self._count

    def add(self, rows: pl.DataFrame) -> None:
        """Take more rows. Their columns may differ from those before."""
        self.empty = joined([self.empty, rows.clear()])
        if len(keys := rows[self._by]):
            self.was_sorted &= keys[0] >= self._last and keys.is_sorted()
            self._last = keys[-1]
        places = np.arange(self._count, self._count + len(rows))
        self._held.append(rows.with_columns(pl.Series(_PLACE, places)))
        self._count += len(rows)
        self._held_bytes += int(rows.estimated_size()) + 16 * rows.width * len(rows)
        if self._held_bytes >= self._run_bytes:
            self._spill()

    def __iter__(self) -> Iterator[pl.DataFrame]:
        """Every row, in at least one table. All of them have the same columns."""
        if not self._blocks:
            yield conformed(self._sorted([self.empty, *self._held]), self.empty.schema)
            return
        self._spill()
        blocks, step = sorted(self._blocks), max(self._runs, _FEWEST_BLOCKS_AT_ONCE)
        waiting: list[pl.DataFrame] = []
        for start in range(0, len(blocks), step):
            rows = self._sorted([*waiting, *map(self._read, blocks[start : start + step])])
            ready = len(rows)
            if start + step < len(blocks):
                key, place = blocks[start + step].first
                ties = slice(*(rows[self._by].search_sorted(key, s) for s in ("left", "right")))
                ready = ties.start + rows[_PLACE][ties].search_sorted(place)
            # A slice would keep the text of every block before it alive.
            waiting = [pl.read_ipc_stream(_packed(rows[ready:]))]
            yield conformed(rows[:ready], self.empty.schema)

    def close(self) -> None:
        """Free the temporary file."""
        self._file.close()

    def _sorted(self, parts: list[pl.DataFrame]) -> pl.DataFrame:
        rows = joined(parts)
        if rows.is_empty():
            return rows
        if not rows[_PLACE].is_sorted():
            return rows.sort(self._by, _PLACE)
        return rows if rows[self._by].is_sorted() else rows.sort(self._by, maintain_order=True)

    def _spill(self) -> None:
        run = self._sorted([self.empty, *self._held])
        self._held, self._held_bytes, self._runs = [], 0, self._runs + 1
        try:
            for block in run.iter_slices(len(run) // _BLOCKS_IN_A_RUN + 1):
                at, size = self._file.seek(0, 2), self._file.write(_packed(block))
                self._blocks.append(_Block((block[self._by][0], block[_PLACE][0]), at, size))
            self._file.flush()
        except OSError as error:
            raise InputError(
                f"cannot sort the events in {tempfile.gettempdir()}: {error.strerror}. Name "
                "another folder in TMPDIR"
            ) from None

    def _read(self, block: _Block) -> pl.DataFrame:
        self._file.seek(block.at)
        return pl.read_ipc_stream(self._file.read(block.size))


def _packed(rows: pl.DataFrame) -> bytes:
    # Newer layouts of text would write all of a buffer that these rows share with others.
    return rows.write_ipc_stream(None, compat_level=pl.CompatLevel.oldest()).getvalue()
