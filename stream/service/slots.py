"""What a worker's slots share, and each slot's journal, checkpoints and input."""

from collections.abc import Mapping
from contextlib import closing
from dataclasses import dataclass, field

from stream.checkpoint.binding import Binding, current
from stream.checkpoint.journal import Entry, Journal, Place
from stream.checkpoint.keeper import Keeper
from stream.checkpoint.store import Store
from stream.errors import StateError
from stream.ingest.mapping.fields import Fields
from stream.kafka.client import Client, Offsets
from stream.kafka.topics import OwnTopics
from stream.runtime.setup import buffer_bytes, limits
from stream.serve.metrics import Metrics, Tally
from stream.service.guard import Guard
from stream.service.inbox import Inbox, InboxJournal
from stream.service.reader import Reader
from stream.service.sources import Blocks, Events
from stream.settings import Settings


@dataclass(frozen=True, slots=True)
class Service:
    """What the owners in one worker share.

    ``unsure`` has, for each slot, a commit whose outcome is unknown, so that it can be counted
    if the journal turns out to have it.
    """

    settings: Settings
    client: Client
    store: Store
    binding: Binding
    metrics: Metrics
    unsure: dict[int, tuple[Entry, Tally]] = field(default_factory=dict)

    def require_current(self) -> None:
        """Stop if the state or its mapping has been replaced since this worker started."""
        found, ours = current(self.client, self.settings), self.binding
        if not found or (found.id, found.mappings) != (ours.id, ours.mappings):
            raise StateError(
                f"the state of {self.settings.name} has been reset, rebuilt or given another "
                "mapping meanwhile. Start this worker again, with the present settings"
            )

    def journal(self, slot: int) -> Journal:
        """A slot's journal."""
        own = OwnTopics.of(self.settings)
        if self._has_inbox(slot):
            return InboxJournal(self.client, own.journal.name, slot, own.graphs.name)
        return Journal(self.client, own.journal.name, slot)

    def keeper(self, slot: int) -> closing[Keeper]:
        """A slot's checkpoints, for the length of a ``with`` block."""
        return closing(Keeper(self.store, self.binding.id, self.journal(slot)))

    def start(self, slot: int) -> Place:
        """Where a slot stands before its first transaction."""
        offsets = self.binding.start_of(slot)
        return Place(Entry(number=0, at=0, offsets=offsets, limits=limits(self.settings)), 0)

    def routes(self, slot: int) -> bool:
        """Whether a slot only sends edges on to others, and so has no graph."""
        return self.binding.slots > 1 and not slot and not self.settings.shards

    def buffer_bytes(self, slot: int) -> int:
        """A slot's part of the buffers. With several slots, the input has half of them."""
        total, others = buffer_bytes(self.settings), self.binding.slots - 1
        return total // (2 * others if slot else 2 if others else 1)

    def reader(
        self,
        slot: int,
        start: Offsets,
        mappings: Mapping[str, Fields],
        *,
        end: Offsets | None = None,
        replay: bool = False,
        live: bool = False,
    ) -> closing[Reader]:
        """A slot's topic, for the length of a ``with`` block.

        A ``live`` reader is one whose work is committed. Any other stops at the present end.
        """
        settings, binding = self.settings, self.binding
        if self._has_inbox(slot):
            share = self.buffer_bytes(slot)
            return closing(Inbox(self.client, settings, start, buffer_bytes=share))
        reader = Reader(
            self.client,
            Blocks(settings) if slot else Events(settings, binding, mappings, replay=replay),
            start,
            # Only slot 0 knows where the input ends. The worker stops the others.
            follows=live and (bool(slot) or not settings.until_end),
            end=end,
            guard=Guard(settings, binding.lanes) if live and not slot else None,
            buffer_bytes=self.buffer_bytes(slot) * 3 // 4,  # the rest is the open transaction's
            on_lost=self.metrics.lost.inc,
        )
        return closing(reader)

    def _has_inbox(self, slot: int) -> bool:
        return bool(slot and self.settings.shards)
