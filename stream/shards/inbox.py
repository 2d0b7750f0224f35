"""A stage's partition of the graphs topic."""

from collections.abc import Sequence
from dataclasses import dataclass

import polars as pl

from stream.checkpoint.journal import Journal, Place
from stream.errors import StateError


def as_events(letters: Sequence[bytes | None]) -> pl.DataFrame:
    """Letters as a reader hands them to a slot."""
    return pl.Series("letter", letters, pl.Binary).to_frame()


def refuse_gap(count: int) -> None:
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
