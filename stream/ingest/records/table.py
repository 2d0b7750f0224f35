"""What every decoder and file reader gives: the wanted fields, with no meaning put on them yet."""

from collections.abc import Mapping, Sequence
from typing import Literal, NamedTuple, Protocol

import polars as pl

ROW = "#row"
"""The column with each record's position among those that were decoded."""

LISTED_DEPTH = 8
"""How many levels of nested fields a decoder lists."""

Wanted = Mapping[str, Literal["node", "time", "value"]]
"""Fields by path, such as ``source.ip``, each with what it is for. A key may itself hold dots."""


class Rejection(NamedTuple):
    """A record's position among those decoded, and why it is no edge. It quotes no value."""

    row: int
    reason: str


class Table(NamedTuple):
    """Records in their order. One that is neither here nor rejected is skipped, as a tombstone is.

    ``records`` has :data:`ROW`, as Int64, and a column for each wanted path, which is null where a
    record lacks it. A time is text, a number or a timestamp. From a topic, all else is text: a
    whole number or a decimal in plain digits, a truth as ``true`` or ``false``.
    """

    records: pl.DataFrame
    rejected: list[Rejection]


class Decoder(Protocol):
    """Reads the records of a topic. A bad one is rejected, and its neighbours are not."""

    def paths(self, values: Sequence[bytes | None]) -> list[list[str]]:
        """For each record that can be read, the paths of its fields, null ones included."""

    def decode(self, values: Sequence[bytes | None], wanted: Wanted) -> Table:
        """Read the wanted fields, and no others."""
