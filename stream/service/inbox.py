"""A stage's partition of the graphs topic, whose records are letters."""

from dataclasses import dataclass
from threading import Event

import numpy as np
import polars as pl

from stream.checkpoint.journal import Entry, Journal, Place
from stream.errors import StateError
from stream.kafka.client import Client, Offsets
from stream.service.reader import POLL_S, STEP_EDGES, Intake, Reader
from stream.service.sources import Blocks
from stream.settings import Settings


class Inbox(Reader):
    """Hands letters on as they come, uncopied, since there is nothing to decode or to merge."""

    def __init__(
        self, client: Client, settings: Settings, start: Offsets, *, buffer_bytes: int
    ) -> None:
        source = Blocks(settings)
        super().__init__(
            client, source, start, follows=True, buffer_bytes=buffer_bytes, on_lost=_refuse_gap
        )
        self._arrived: list[tuple[int, bytes | None]] = []

    def read(self, timeout_s: float = POLL_S, most: int = STEP_EDGES) -> Intake:
        self._poll(timeout_s)
        count = len(self._arrived)
        return Intake(self._give(count), np.zeros(count, np.uint16), [])

    def repeat(self, entry: Entry, stop: Event) -> pl.DataFrame | None:
        while self._short_of(entry.offsets) and not stop.is_set():
            self._poll(POLL_S)
        (end,) = entry.offsets.values()
        return self._give(sum(offset < end for offset, _ in self._arrived))

    def _decode(self) -> bool:
        while self._undecoded:
            records = self._undecoded.popleft()
            self._arrived += zip(records.offsets.tolist(), records.values, strict=True)
            self._positions[records.partition] = self._arrived[-1][0] + 1
        return True

    def _give(self, count: int) -> pl.DataFrame | None:
        letters, self._arrived = [each for _, each in self._arrived[:count]], self._arrived[count:]
        return pl.Series("letter", letters, pl.Object).to_frame() if letters else None


def _refuse_gap(count: int) -> None:
    """With a letter missing, every stage would wait for ever."""
    raise StateError(
        f"Kafka has deleted {count:,} records that the shards had sent each other. Their topic "
        "must keep records for ever, since oddedge trims it. Run `oddedge state rebuild`"
    )


@dataclass(frozen=True, slots=True)
class InboxJournal(Journal):
    """Letters that the older checkpoint has taken in are of no more use than its entries."""

    inbox: str

    def trim(self, place: Place) -> None:
        Journal.trim(self, place)
        self.client.trim(self.inbox, place.entry.offsets)
