"""What a slot reads: the input's events, or the blocks of events that slot 0 has routed to it."""

import logging
from collections.abc import Iterator, Mapping
from contextlib import suppress
from itertools import chain
from typing import NamedTuple

import numpy as np
import polars as pl

from stream.checkpoint.binding import Binding
from stream.errors import InputError, RegistryError
from stream.ingest.edges import as_arrow, joined
from stream.ingest.mapping.choice import choose, listed, require
from stream.ingest.mapping.events import check, events, time_field
from stream.ingest.mapping.fields import Fields
from stream.ingest.records.table import ROW
from stream.ingest.registry import decoder
from stream.kafka.client import Offsets, Records
from stream.kafka.lanes import Lanes
from stream.kafka.topics import OwnTopics
from stream.settings import Settings

_log = logging.getLogger(__name__)
_BLOCK_BYTES = 500_000
_SAMPLED_RECORDS, _TELLING_RECORDS = 500, 100
_UNMAPPED = "its fields do not show which is the source, the target and the time"


class Stray(NamedTuple):
    """A record that is no event. One with no reason is skipped, and any other is rejected."""

    lane: int
    offset: int
    reason: str | None
    value: bytes


class Events:
    """The input topics. Their events say where they came from, and whether they are history.

    A topic with no mapping gets one from its first records, unless this is a ``replay``.

    Attributes
    ----------
    mappings
        Those that have given an event.
    unmapped
        How far each lane was read before its topic had one, and so gave no event.
    """

    def __init__(
        self, settings: Settings, binding: Binding, mappings: Mapping[str, Fields], *, replay: bool
    ) -> None:
        self.lanes, self.topic_ids = binding.lanes, binding.topic_ids
        self.mappings = dict(mappings)
        self._settings, self._replay, self._history_end = settings, replay, binding.history_end
        self._decoder = decoder(settings)
        self.unmapped: Offsets = {}
        self._warned: set[str] = set()

    def decode(self, records: Records) -> tuple[pl.DataFrame, list[Stray]]:
        """Every record, as an event or a stray. The column ``read_at`` has an event's offset."""
        lane, offsets = records.partition, records.offsets
        topic, partition = self.lanes.place(lane)
        fields = self.mappings.get(topic) or self._choose(topic, records)
        table = self._decoder.decode(records.values, fields.wanted if fields else {})
        if fields:
            stamps = pl.Series(records.time[table.records[ROW].to_numpy()])
            checked = check(table, fields, self._settings.pseudonym_key, stamps)
            found, reasons = events(checked, fields, topic), dict(checked.rejected)
            if len(found) and not self._replay:
                self._adopt(topic, fields, checked.records, records)
        else:
            found = table.records.clear()
            reasons = dict.fromkeys(table.records[ROW], _UNMAPPED) | dict(table.rejected)
        if topic not in self.mappings:
            self.unmapped[lane] = int(offsets[-1]) + 1
        rows = found[ROW].to_numpy()
        strays = [
            Stray(lane, int(offsets[row]), reasons.get(row), records.values[row] or b"")
            for row in np.delete(np.arange(len(offsets)), rows).tolist()
        ]
        origin = {
            "topic": pl.repeat(topic, len(rows), eager=True),
            "partition": np.full(len(rows), partition, np.int32),
            "offset": offsets[rows],
            "produced": records.time[rows],
            "backfill": offsets[rows] < self._history_end.get(lane, 0),
            "read_at": offsets[rows],
        }
        return found.drop(ROW).hstack(pl.DataFrame(origin)), strays

    def fields_of(self, strays: list[Stray]) -> str:
        """A sentence that gives the fields of some rejected records."""
        paths = []
        with suppress(RegistryError):
            paths = self._paths([stray.value for stray in strays if stray.reason])
        return listed(paths) if paths else "None of them can be decoded"

    def _paths(self, values: list[bytes] | list[bytes | None]) -> list[str]:
        return [*dict.fromkeys(chain.from_iterable(self._decoder.paths(values[:_SAMPLED_RECORDS])))]

    def _choose(self, topic: str, records: Records) -> Fields | None:
        own = self._settings.of_topic(topic)
        if self._replay:
            return None
        paths = self._paths(records.values)
        try:
            # Kafka's timestamps would hide a slip in --time.
            require(Settings(time=own.time, format=own.format), paths, topic)
            return choose(own, paths, topic, closed=False)
        except InputError:
            return None

    def _adopt(self, topic: str, fields: Fields, good: pl.DataFrame, records: Records) -> None:
        is_new = topic not in self.mappings
        if is_new:
            self.mappings[topic] = fields
            _log.info("Reading %s", fields.told(topic))
        is_telling = is_new or len(good) >= _TELLING_RECORDS
        is_untimed = fields.time and is_telling and not time_field(good, fields).count()
        if is_untimed and topic not in self._warned:
            self._warned.add(topic)
            _log.warning(
                "Events in %s have no field %r, so Kafka's timestamps stand in. See --time",
                *(topic, fields.time[0]),
            )
        if is_new:
            try:
                require(self._settings.of_topic(topic), self._paths(records.values), topic)
            except InputError as error:
                _log.warning("So far, %s", error)


class Blocks:
    """One partition of the graphs topic, whose records are tables of events in Arrow's format."""

    def __init__(self, settings: Settings) -> None:
        self.lanes = Lanes.of(OwnTopics.of(settings).graphs.name)
        self.mappings: dict[str, Fields] = {}
        self.unmapped: Offsets = {}

    def decode(self, records: Records) -> tuple[pl.DataFrame, list[Stray]]:
        """The events of all the blocks, each with its block's offset in ``read_at``."""
        tables = [
            pl.read_ipc_stream(value or b"").with_columns(read_at=pl.lit(offset, pl.Int64))
            for offset, value in zip(records.offsets, records.values, strict=True)
        ]
        return joined(tables), []


Source = Events | Blocks


def renewed(mappings: Mapping[str, Fields], settings: Settings) -> dict[str, Fields]:
    """What the present settings make of the records that earlier mappings were chosen for."""
    return {
        topic: choose(settings.of_topic(topic), fields.marks, topic, closed=False)
        for topic, fields in mappings.items()
    }


def blocks(events: pl.DataFrame) -> Iterator[bytes]:
    """Pack events into records of the graphs topic."""
    packed = as_arrow(events.drop("read_at"))
    parts = min(-(-len(packed) // _BLOCK_BYTES), len(events))
    if parts <= 1:
        yield packed
        return
    for part in events.iter_slices(-(-len(events) // parts)):
        yield from blocks(part)
