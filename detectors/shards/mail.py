"""Letters between stages, and the box in which they wait for their turn."""

import struct
from collections import defaultdict
from enum import IntEnum
from operator import itemgetter
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from detectors.state import State, Stateful

# Before a piece of a letter: its run, its length, its kind, its sender, and whether it is the last.
_HEADER = struct.Struct("<qIBH?")
_PARCEL_BYTES = 900_000
_PIECE_BYTES = _PARCEL_BYTES - _HEADER.size


class Kind(IntEnum):
    """What a letter holds."""

    RUN = 0
    CARGO = 1
    GUESTS = 2
    BONDS = 3
    HALVES = 4
    MESSAGES = 5
    SCORES = 6
    EVIDENCE = 7
    TALLY = 8
    NODES = 9
    PAIRS = 10
    WEIGHTS = 11
    # A shard's notes to itself, between the steps of a run.
    SEEN = 12
    SNAPSHOT = 13


class Mail(Stateful):
    """A stage's letters, by run and kind. Those of one sender must arrive in order.

    Attributes
    ----------
    outbox
        The pieces that have been posted and not collected: each one's receiver, header and body.
    """

    def __init__(self, address: int) -> None:
        self.outbox: list[tuple[int, bytes, memoryview]] = []
        self._address = address
        self._pieces: dict[tuple[int, int], dict[int, list[memoryview]]] = defaultdict(dict)
        self._whole: dict[tuple[int, int], int] = {}
        self._kept: dict[tuple[int, int], list[NDArray[Any]]] = {}

    @property
    def nbytes(self) -> int:
        kept = sum(array.nbytes for arrays in self._kept.values() for array in arrays)
        return kept + sum(map(len, self._all()))

    def post(self, to: int, kind: Kind, run: int, body: bytes | NDArray[Any]) -> None:
        """Write a letter. Its body must stay as it is until it has been collected."""
        data = np.frombuffer(body, np.uint8).data
        for start in range(0, len(data) or 1, _PIECE_BYTES):
            piece = data[start : (stop := start + _PIECE_BYTES)]
            header = _HEADER.pack(run, len(piece), kind, self._address, stop >= len(data))
            self.outbox.append((to, header, piece))

    def collect(self) -> list[tuple[int, bytes]]:
        """Empty the outbox into parcels of under 1 MB, each with its receiver's address."""
        parcels: list[tuple[int, list[bytes | memoryview]]] = []
        room = 0
        for to, header, piece in sorted(self.outbox, key=itemgetter(0)):
            if (size := len(header) + len(piece)) > room or to != parcels[-1][0]:
                parcels.append((to, []))
                room = _PARCEL_BYTES
            parcels[-1][1].extend((header, piece))
            room -= size
        self.outbox = []
        return [(to, b"".join(parts)) for to, parts in parcels]

    def receive(self, parcel: bytes) -> None:
        """Take a parcel that was collected from another stage."""
        rest = memoryview(parcel)
        while rest:
            run, length, kind, sender, is_last = _HEADER.unpack_from(rest)
            piece, rest = rest[: _HEADER.size + length], rest[_HEADER.size + length :]
            self._pieces[run, kind].setdefault(sender, []).append(piece)
            self._whole[run, kind] = self._whole.get((run, kind), 0) + is_last

    def has(self, kind: Kind, run: int, senders: int = 1) -> bool:
        """Whether so many senders' letters are here, whole."""
        return self._whole.get((run, kind), 0) >= senders

    def read(self, kind: Kind, run: int, row: DTypeLike = np.uint8) -> NDArray[Any]:
        """The letters' rows, one sender's after another's by their addresses."""
        senders = sorted(self._pieces.get((run, kind), {}).items())
        bodies = [each[_HEADER.size :] for _, pieces in senders for each in pieces]
        return np.frombuffer(bytearray().join(bodies), row)

    def take(self, kind: Kind, run: int, row: DTypeLike = np.uint8) -> NDArray[Any]:
        """The same, and let go of them."""
        rows = self.read(kind, run, row)
        self.discard(kind, run)
        return rows

    def discard(self, kind: Kind, run: int) -> None:
        """Let go of letters."""
        self._pieces.pop((run, kind), None)
        self._whole.pop((run, kind), None)

    def keep(self, kind: Kind, run: int, *arrays: NDArray[Any]) -> None:
        """Hold some plain arrays for a later step, uncopied."""
        self._kept[run, kind] = list(arrays)

    def kept(self, kind: Kind, run: int) -> list[NDArray[Any]]:
        """Give back what was held."""
        return self._kept.pop((run, kind))

    def state_views(self) -> State:
        state = {
            f"{run}.{kind:d}.{place}": array
            for (run, kind), arrays in self._kept.items()
            for place, array in enumerate(arrays)
        }
        return state | {"pieces": np.frombuffer(b"".join(self._all()), np.uint8)}

    def load_state_dict(self, state: State) -> None:
        for held in (self._pieces, self._whole, self._kept):
            held.clear()
        self.receive(state["pieces"].tobytes())
        names = state.keys() - {"pieces"}
        for run, kind, place in sorted(tuple(map(int, name.split("."))) for name in names):
            self._kept.setdefault((run, kind), []).append(state[f"{run}.{kind}.{place}"].copy())

    def _all(self) -> list[memoryview]:
        return [each for run in self._pieces.values() for own in run.values() for each in own]
