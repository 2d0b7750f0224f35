"""A poll whose records need different decoders."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from itertools import repeat
from operator import itemgetter
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from detectors.compiled import Ints
from stream.ingest.records.table import ROW, Decoder, Rejection, Table, Wanted
from stream.ingest.registry.columns import alike, table


class Part(NamedTuple):
    """Some records, and either what reads them after their prefix, or why nothing can."""

    rows: Ints
    reader: Decoder | str
    prefix_bytes: int = 0

    def bodies(self, values: Sequence[Any]) -> list[bytes | None]:
        """Its records, less their prefix."""
        own = values if len(self.rows) == len(values) else map(values.__getitem__, self.rows.data)
        cut = itemgetter(slice(self.prefix_bytes, None))
        return list(map(cut, own) if self.prefix_bytes else own)


class Parted(ABC):
    """A decoder that hands each record to another, and puts the results back in order."""

    @abstractmethod
    def parts(self, values: Sequence[Any]) -> list[Part]:
        """Each record is in one of them."""

    def paths(self, values: Sequence[bytes | None]) -> list[list[str]]:
        """For each record that can be read, the paths of its fields, null ones included."""
        return [
            paths
            for part in sorted(self.parts(values), key=lambda part: int(part.rows[0]))
            if not isinstance(part.reader, str)
            for paths in part.reader.paths(part.bodies(values))
        ]

    def decode(self, values: Sequence[bytes | None], wanted: Wanted) -> Table:
        """Read the wanted fields, and no others."""
        frames: list[pl.DataFrame] = []
        rejected: list[Rejection] = []
        for part in self.parts(values):
            if isinstance(part.reader, str):
                rejected += map(Rejection, part.rows.tolist(), repeat(part.reader))
                continue
            records, bad = part.reader.decode(part.bodies(values), wanted)
            rejected += (Rejection(int(part.rows[row]), reason) for row, reason in bad)
            if len(records):
                rows = pl.Series(ROW, part.rows[records[ROW].to_numpy()])
                frames.append(records.with_columns(rows))
        rejected.sort()
        if not frames:
            return table(np.empty(0, np.int64), [], wanted, rejected)
        if len(frames) == 1:
            return Table(frames[0], rejected)
        columns = (pl.concat(alike([each[name] for each in frames])) for name in (*wanted, ROW))
        return Table(pl.DataFrame(list(columns)).sort(ROW), rejected)


def groups(keys: Ints) -> dict[int, Ints]:
    """The rows that have each key.

    Examples
    --------
    >>> groups(np.array([7, 3, 7]))
    {3: array([1]), 7: array([0, 2])}
    """
    if not len(keys):
        return {}
    order = np.argsort(keys, kind="stable")
    runs = np.split(order, np.flatnonzero(np.diff(keys[order])) + 1)
    return {int(keys[rows[0]]): rows for rows in runs}
