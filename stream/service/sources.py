"""What a slot reads: the input's events, or the blocks of edges that slot 0 has routed to it."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import polars as pl

from stream.checkpoint.binding import Binding
from stream.ingest.fields import Fields
from stream.ingest.json_records import JsonDecoder
from stream.kafka.client import Records
from stream.kafka.topics import OwnTopics
from stream.settings import Settings

_BLOCK_BYTES = 500_000


class Stray(NamedTuple):
    """A record that is no edge. One with no reason is skipped, and any other is rejected."""

    partition: int
    offset: int
    reason: str | None
    value: bytes


class Events:
    """The input topic. Its edges say where they came from, and whether they are history."""

    def __init__(self, settings: Settings, binding: Binding) -> None:
        self.topic, self.topic_id = binding.input, binding.topic_ids[binding.input]
        self._history_end = binding.history_end
        self._decoder = JsonDecoder(Fields.of(settings))

    def decode(self, records: Records) -> tuple[pl.DataFrame, list[Stray]]:
        """Every record, as an edge or a stray. The column ``read_at`` has an edge's offset."""
        decoded = self._decoder.decode(records.values, records.time)
        rows, reasons = decoded.edges["row"].to_numpy(), dict(decoded.rejected)
        others = np.delete(np.arange(len(records.values)), rows).tolist()
        partition, offsets = records.partition, records.offsets
        strays = [
            Stray(partition, int(offsets[row]), reasons.get(row), records.values[row] or b"")
            for row in others
        ]
        edges = decoded.edges.drop("row").with_columns(
            topic=pl.lit(self.topic),
            partition=pl.lit(partition),
            offset=offsets[rows],
            produced=records.time[rows],
            backfill=offsets[rows] < self._history_end.get(partition, 0),
            read_at=offsets[rows],
        )
        return edges, strays


class Blocks:
    """One partition of the graphs topic, whose records are tables of edges in Arrow's format."""

    def __init__(self, settings: Settings) -> None:
        self.topic = OwnTopics.of(settings).graphs.name
        self._columns = list(Fields.of(settings).names)

    def decode(self, records: Records) -> tuple[pl.DataFrame, list[Stray]]:
        """The edges of all the blocks, each with its block's offset in ``read_at``."""
        tables = [
            pl.read_ipc_stream(value or b"").with_columns(read_at=pl.lit(offset, pl.Int64))
            for offset, value in zip(records.offsets, records.values, strict=True)
        ]
        return pl.concat(map(self._with_present_fields, tables)), []

    def _with_present_fields(self, table: pl.DataFrame) -> pl.DataFrame:
        """A block may have been routed under another --id or --keep."""
        absent = pl.lit(None, pl.String)
        mapped = (name if name in table.columns else absent.alias(name) for name in self._columns)
        return table.select(
            *mapped, "topic", "partition", "offset", "produced", "backfill", "read_at"
        )


Source = Events | Blocks


def source_of(slot: int, settings: Settings, binding: Binding) -> Source:
    """What a slot reads."""
    return Blocks(settings) if slot else Events(settings, binding)


def blocks(edges: pl.DataFrame) -> Iterator[bytes]:
    """Pack edges into records of the graphs topic."""
    # Newer layouts of text would write all of a buffer that these rows share with others.
    packed = edges.drop("read_at").write_ipc_stream(None, compat_level=pl.CompatLevel.oldest())
    parts = min(-(-packed.getbuffer().nbytes // _BLOCK_BYTES), len(edges))
    if parts <= 1:
        yield packed.getvalue()
        return
    for part in edges.iter_slices(-(-len(edges) // parts)):
        yield from blocks(part)
