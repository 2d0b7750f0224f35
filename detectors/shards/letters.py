"""What the letters hold. Numbers that a shard only reads travel with fewer bits than they have."""

from functools import cache

import msgspec
import numpy as np
from numpy.typing import NDArray

from detectors.compiled import AHEAD, Flags, Floats, Ints, Keys, Records, inlined, kernel
from detectors.features.counts import LIKENESS, NEW_RECEIVED, NEW_SENT, NODE_WIDTH, PAIR
from detectors.features.memory import STATE_WIDTH, STATES, WIDTH, Seen, observe_ends, observe_pair
from detectors.features.pace import STAMP
from detectors.features.pictures import HOPS
from detectors.lanes import LANES, WIDE, load, prefetch, store
from detectors.nn.network import Reader
from detectors.verdict.evidence import Evidence

Addresses = NDArray[np.uint16]

SCALE = 4096
"""A feature travels as a whole number of these parts of one. All lie between -8 and 8."""

_NOTHING = memoryview(b"")
_PICTURE = HOPS * WIDE
_OF_PAIR = PAIR, PAIR + LANES, LIKENESS + LANES
_PEERS = NEW_SENT + LANES - 1, NEW_RECEIVED + LANES - 1

GUEST = np.dtype([("beat", "f8"), ("peers", "f4", 2), ("picture", "i1", _PICTURE)])
"""What a shard knows of another's node: its picture and its peers, as of the last snapshot."""

BOND = np.dtype([("features", "i2", 3 * LANES), ("surge", "f4", 3), ("mutual", "i4")])
"""The pair's part of what is seen of an edge."""

HALF = np.dtype([("features", "i2", NODE_WIDTH + STATE_WIDTH), ("surge", "f4", 3)])
"""A target's part of what is seen of an edge."""

SCORE = np.dtype([("score", "f8"), ("row", "i8")])


@cache
def evidence_type(attrs: int) -> np.dtype[np.void]:
    """All that it takes to give the reasons for one score."""
    return np.dtype(
        [
            ("row", "i8"),
            ("stamps", STAMP),
            ("features", "i2", WIDTH),
            ("surges", "f4", (3, 3)),
            ("runs", "f4"),
            ("surprises", "f4", (attrs, 5)),
        ]
    )


class Run(msgspec.Struct, kw_only=True, array_like=True):
    """Consecutive edges of one snapshot, as the router tells one stage of them.

    Attributes
    ----------
    edges, scorers, attrs
        How many edges there are, how many shards own a source of one, and how many attributes.
    closes
        Whether a snapshot ends with them. Then a shard is cut back to ``limit_bytes``, and
        forgets what it has not seen since ``until_us``, unless that is negative.
    recorded
        Whether they are part of a stretch that is being recorded for a rehearsal.
    lesson
        If that stretch ends here: for the judge its scripts, and for a shard their edges' ends.
    rows, ends, stamps, surprises
        A shard's own edges, which are those with an end that it owns.
    """

    edges: int
    scorers: int
    attrs: int
    beat: float
    closes: bool
    limit_bytes: int
    until_us: int
    recorded: bool
    lesson: bytes | None = None
    rows: memoryview = _NOTHING
    ends: memoryview = _NOTHING
    stamps: memoryview = _NOTHING
    surprises: memoryview = _NOTHING


def owners(keys: Keys, shards: int) -> Addresses:
    """The shard of each node. The tables go by a key's low half, so this goes by the other."""
    return _owners(keys.ravel(), np.uint64(shards)).reshape(keys.shape)


@kernel
def _owners(keys: Keys, shards: np.uint64) -> Addresses:
    found = np.empty(len(keys), np.uint16)
    for i in range(len(keys)):
        found[i] = (keys[i] >> np.uint64(32)) * shards >> np.uint64(32)
    return found


def pack_evidence(evidence: Evidence, places: NDArray[np.int32], rows: Ints) -> Records:
    """Take the evidence of some rows, given every row's place in its run."""
    found, seen = np.empty(len(rows), evidence_type(evidence.surprises.shape[1])), evidence.seen
    found["row"], found["features"] = places[rows], np.rint(seen.features[rows] * SCALE)
    found["stamps"], found["surges"] = seen.stamps.take(rows), seen.surges[rows]
    found["runs"], found["surprises"] = evidence.runs[rows], evidence.surprises[rows]
    return found


def unpack_evidence(found: Records, head: Reader) -> Evidence:
    """The reverse."""
    features = found["features"] / np.float32(SCALE)
    seen = Seen(features, found["surges"].copy(), found["row"], found["stamps"].copy())
    return Evidence(head, seen, head(features), found["runs"], found["surprises"].copy())


@kernel
def pack_guests(nodes: Records, slots: Ints, guests: Records) -> None:
    """Describe some nodes. One with no slot is left at zero."""
    for i in range(len(slots)):
        prefetch(nodes, slots[min(i + AHEAD, len(slots) - 1)])
        if slots[i] >= 0:
            node, guest = nodes[slots[i]], guests[i]
            guest.beat = node.beat
            for end in range(2):
                guest.peers[end] = node.counts[_PEERS[end]]
            _narrow(node.picture, guest.picture)


@kernel
def seat_guests(nodes: Records, slots: Ints, guests: Records) -> None:
    """The reverse, into new rows."""
    for i in range(len(slots)):
        node, guest = nodes[slots[i]], guests[i]
        node.beat = guest.beat
        for end in range(2):
            node.counts[_PEERS[end]] = guest.peers[end]
        _widen(guest.picture, node.picture)


@inlined
def _narrow(picture: NDArray[np.int16], short: NDArray[np.int8]) -> None:
    for hop in range(HOPS):
        for at in range(WIDE):
            short[hop * WIDE + at] = (picture[hop, at] + 128) >> 8


@inlined
def _widen(short: NDArray[np.int8], picture: NDArray[np.int16]) -> None:
    for hop in range(HOPS):
        for at in range(WIDE):
            picture[hop, at] = short[hop * WIDE + at] << 8


@kernel
def observe_bonds(pairs: Records, slots: Ints, keys: Keys, stamps: Records, bonds: Records) -> None:
    """Observe edges at their pairs."""
    features, surged = np.empty(WIDTH, np.float32), np.empty((3, 3), np.float32)
    for i in range(len(slots)):
        prefetch(pairs, slots[min(i + AHEAD, len(slots) - 1)])
        bonds[i].mutual = observe_pair(pairs[slots[i]], keys[i], stamps[i], features, surged)
        for at in range(3):
            store(bonds[i].features, at * LANES, load(features, _OF_PAIR[at]) * SCALE)
            bonds[i].surge[at] = surged[0, at]


@kernel
def observe_halves(
    nodes: Records,
    edges: tuple[Ints, Records, Records],
    places: tuple[Ints, Ints, Flags],
    out: tuple[Floats, Floats, Records],
) -> None:
    """Then observe them at their ends.

    Parameters
    ----------
    edges
        Their ends' slots, their stamps, and their bonds.
    places
        For each, where its bond is, where it goes in ``out``, and whether its source is here.
    out
        The features and surges of those whose source is here, and the others' targets' halves.
    """
    (slots, stamps, bonds), (bond_at, out_at, sends), (kept, surges, halves) = edges, places, out
    spare, spare_surges = np.empty(WIDTH, np.float32), np.empty((3, 3), np.float32)
    for i in range(len(slots)):
        bond, to = bonds[bond_at[i]], out_at[i]
        features, surged = (kept[to], surges[to]) if sends[i] else (spare, spare_surges)
        for at in range(3):
            store(features, _OF_PAIR[at], load(bond.features, at * LANES) / SCALE)
            surged[0, at] = bond.surge[at]
        observe_ends((nodes, slots, i), bond.mutual > 0, stamps[i], features, surged)
        if not sends[i]:
            for at in range(0, NODE_WIDTH + STATE_WIDTH, LANES):
                store(halves[to].features, at, load(features, _in_features(at)) * SCALE)
            for at in range(3):
                halves[to].surge[at] = surged[2, at]


@inlined
def _in_features(at: int) -> int:
    """Where a place in a target's half stands among an edge's features."""
    return NODE_WIDTH + at if at < NODE_WIDTH else STATES + STATE_WIDTH


@kernel
def join_halves(features: Floats, surges: Floats, rows: Ints, halves: Records) -> None:
    """Put targets' halves in some rows, in place of what was seen of their guests."""
    for i in range(len(rows)):
        for at in range(0, NODE_WIDTH + STATE_WIDTH, LANES):
            store(
                features, rows[i] * WIDTH + _in_features(at), load(halves[i].features, at) / SCALE
            )
        for at in range(3):
            surges[rows[i], 2, at] = halves[i].surge[at]
