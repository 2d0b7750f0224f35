"""The journal: one record for each transaction, with every choice that the data did not make."""

import zlib
from collections.abc import Iterator
from dataclasses import dataclass

import msgspec
import numpy as np
from numpy.typing import NDArray

from detectors.limits import Limits
from stream.errors import StateError
from stream.ingest.mapping.fields import Fields
from stream.kafka.appends import read_notes
from stream.kafka.client import Client, Note, Offsets

Order = NDArray[np.uint16]
"""For each edge in turn, the partition that it came from."""

_WINDOW = 16


class Bookmark(msgspec.Struct, frozen=True):
    """A place in the topic that Kafka knows by an id."""

    topic_id: str
    offsets: Offsets


class Entry(msgspec.Struct, kw_only=True, frozen=True, omit_defaults=True):
    """What one transaction did: it set the limits, took edges and then labels, and maybe idled.

    Attributes
    ----------
    number
        Counts a slot's transactions from 1. Number 0 stands for the start, and is not written.
    at
        The wall clock, in epoch seconds.
    offsets
        Every record below these has been scored, skipped or rejected.
    order
        A packed :data:`Order`. Empty if the edges were all of one partition.
    labels
        The labels themselves, packed, since the feedback topic may lose them.
    feedback
        Every record of the feedback topic before this has been dealt with.
    idle
        Whether quiet graphs were told of the time that had passed.
    mappings
        How each topic's records were read.
    resume
        Where a partition's rejections began, if it has given no event since.
    start
        Where partitions began, if not at the last entry's offsets: mended settings went back to
        their rejections, or their first records came before their topic had a mapping.
    edges, judged
        With shards: how many edges have passed the slot, and how far into the input the
        judge's results reach.
    """

    number: int
    at: float
    offsets: Offsets
    limits: Limits
    order: bytes = b""
    labels: bytes = b""
    feedback: Bookmark | None = None
    idle: bool = False
    mappings: dict[str, Fields] = {}
    resume: Offsets = {}
    start: Offsets = {}
    edges: int = 0
    judged: Offsets = {}


def pack(orders: list[Order]) -> bytes:
    """Pack the orders of a transaction's steps, which takes half a byte an edge or so."""
    order = np.concatenate([np.empty(0, "<u2"), *orders])
    if not len(order) or order.min() == order.max():
        return b""
    # With the high bytes apart, which are mostly zero, they cost nothing.
    return zlib.compress(order.astype("<u2").view(np.uint8).reshape(-1, 2).T.tobytes(), 1)


def unpack(packed: bytes) -> Order | None:
    """The order that an entry gives, if it needed one.

    Examples
    --------
    >>> unpack(pack([np.array([3, 300], np.uint16), np.array([3], np.uint16)])).tolist()
    [3, 300, 3]
    """
    if not packed:
        return None
    planes = np.frombuffer(zlib.decompress(packed), np.uint8).reshape(2, -1)
    return np.ascontiguousarray(planes.T).view("<u2").reshape(-1)


@dataclass(frozen=True, slots=True)
class Place:
    """An entry, and its offset in the journal."""

    entry: Entry
    offset: int


@dataclass(frozen=True, slots=True)
class Journal:
    """One slot's partition of the journal topic."""

    client: Client
    topic: str
    slot: int

    def note(self, entry: Entry) -> Note:
        """An entry as its transaction writes it."""
        return Note(self.topic, self.slot, msgspec.json.encode(entry))

    def after(self, place: Place) -> Iterator[Place]:
        """The committed entries that follow one, all of which must still be there."""
        # The entry itself is read too, to show that this is the journal that it came from.
        expected = max(place.entry.number, 1)
        for found in self._read(place.offset):
            if found.entry.number != expected:
                raise self._broken(expected)
            if expected > place.entry.number:
                yield found
            expected += 1
        if expected == place.entry.number:
            raise self._broken(expected)

    def last(self) -> Place | None:
        """The last committed entry, if there is one."""
        end, window = self.client.offsets(self.topic, [self.slot], "end")[self.slot], _WINDOW
        while not (found := list(self._read(end - window))) and window < end:
            window *= _WINDOW
        return found[-1] if found else None

    def trim(self, place: Place) -> None:
        """Delete the entries before one."""
        self.client.trim(self.topic, {self.slot: place.offset})

    def _read(self, start: int) -> Iterator[Place]:
        for offset, value in read_notes(self.client, self.topic, self.slot, start):
            try:
                yield Place(msgspec.json.decode(value, type=Entry), offset)
            except msgspec.DecodeError:
                raise StateError(
                    f"the record at offset {offset} of {self.topic} is not a journal entry. Only "
                    "oddedge may write there. Start again with `oddedge state reset`"
                ) from None

    def _broken(self, number: int) -> StateError:
        return StateError(
            f"{self.topic} lacks entry {number:,} of slot {self.slot}, so the stored checkpoint "
            "cannot be brought up to date. If --state-dir is an old copy, name the present one. "
            "Otherwise run `oddedge state rebuild`"
        )
