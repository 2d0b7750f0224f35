"""All that the default detector remembers of the graph, and the features that it reads off."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple, Self

import numpy as np

from detectors.compiled import (
    AHEAD,
    Doubles,
    Flags,
    Floats,
    Ints,
    Keys,
    Records,
    inlined,
    kernel,
    mix,
)
from detectors.features import counts, pictures, surges
from detectors.features.pace import Pace
from detectors.graph.rows import Rows
from detectors.graph.snapshots import Snapshot
from detectors.graph.table import Table, row_type
from detectors.lanes import LANES, load, prefetch, store
from detectors.state import Stateful

STATE_WIDTH, WINDOW = LANES, 3
STATES = counts.WIDTH
"""Where the source's learned state, and then the target's, stand among an edge's features."""
WIDTH = STATES + 2 * STATE_WIDTH

Advance = Callable[[Snapshot, Floats, Floats], Floats]
"""Gives new states from a snapshot, its nodes' latest features, and their earlier states.

Those are ``(WINDOW, nodes, STATE_WIDTH)``, the latest first.
"""

_NODE_SHARE = 0.7
_CLIMATE_BEATS = 2000
_REVERSE, _ANSWERED = counts.PAIR + LANES + 3, counts.feature_of(counts.FAINTEST)

NODE = row_type(
    picture=pictures.PICTURE,
    window=(np.float32, (WINDOW, STATE_WIDTH)),
    **counts.NODE_COLUMNS,
    **surges.COLUMNS,
    run=(np.float64, (2,)),
    length=pictures.LENGTHS,
)
PAIR = row_type(**counts.PAIR_COLUMNS, **surges.COLUMNS)


class Seen(NamedTuple):
    """For each edge: its features, its surges, its ends' slots, and its pace's stamp."""

    features: Floats
    surges: Floats
    slots: Ints
    stamps: Records


def stateless(_: Snapshot, counts: Floats, __: Floats) -> Floats:
    """Leave all node states at zero."""
    return np.zeros((len(counts), STATE_WIDTH), np.float32)


class GraphMemory(Stateful):
    """Counts that are up to the event, and pictures and states as of the last closed snapshot."""

    saved = ("nodes", "pairs", "_pace", "_open", "_climate", "_tally")

    def __init__(self) -> None:
        self.nodes, self.pairs = Table(NODE), Table(PAIR)
        self._pace = Pace()
        self._open = Rows(slots=(np.int64, (2,)))
        # The stream's recent character, such as its share of new pairs, and the sums behind it.
        self._climate = np.zeros(LANES, np.float32)
        self._tally = np.zeros(LANES)

    @property
    def beat(self) -> float:
        """The beat of the latest edge."""
        return self._pace.beat

    @property
    def pace(self) -> Pace:
        """The clocks that stamp its edges."""
        return self._pace

    def observe(self, ends: Keys, elapsed_us: Ints) -> Seen:
        """Take in edges, as ``(edges, 2)`` keys. Give what was known just before each."""
        slots, pair_slots = self.meet(ends), self.pairs.slots(pair_keys(ends))
        stamps, tables = self._pace.stamp(ends, elapsed_us), (self.nodes.rows, self.pairs.rows)
        edges = ends, slots, pair_slots, stamps
        features, surged = _observe(tables, (self._climate, self._tally), edges)
        return Seen(features, surged, slots, stamps)

    def meet(self, ends: Keys) -> Ints:
        """Add edges to the open snapshot, and give their ends' slots."""
        self._open.append(slots=(slots := self.nodes.slots(ends)))
        return slots

    def close(self, advance: Advance) -> None:
        """Close the snapshot: move the pictures and the states of the nodes that it touched."""
        if not self._open.size:
            return
        snapshot = self.paint()
        self.push(snapshot.slots, advance(snapshot, *self.inputs(snapshot.slots)))
        self.close_climate(self.beat)

    def paint(self, wanted: Flags | None = None) -> Snapshot:
        """End the open snapshot, and move the pictures of its nodes: all, or those wanted."""
        snapshot = Snapshot.of(self._open["slots"])
        self._open.truncate(0)
        wanted = np.ones(len(snapshot.slots), np.bool_) if wanted is None else wanted
        pictures.repaint(self.nodes.rows, snapshot.slots, snapshot.edge_index, wanted)
        return snapshot

    def inputs(self, slots: Ints) -> tuple[Floats, Floats]:
        """Some nodes' counts as features, as of each one's last edge, and their windows."""
        return _inputs(self.nodes.rows, slots)

    def push(self, slots: Ints, states: Floats) -> None:
        """Give some nodes their next states."""
        _push(self.nodes.rows, slots, states)

    def weather(self, seen: Seen, tally: Doubles) -> None:
        """Put the climate in features that were joined from halves, and add them to a tally."""
        _weather(seen.features, seen.stamps, (self._climate, tally))

    def close_climate(self, beat: float, tally: Doubles | float = 0) -> None:
        """Bring the climate up to a beat, with any tally that was kept elsewhere."""
        self._tally += tally
        self._climate[:] = self._tally / self._tally[0]
        self._climate[0] = np.log2(min(beat, 2**18)) / 16
        self._tally *= min(_CLIMATE_BEATS / self._tally[0], 1)

    def fit(self, limit_bytes: int, beat: float | None = None) -> int:
        """Between snapshots, drop the least active nodes and pairs past the limit. Counts them."""
        worth = partial(counts.worth, beat=beat or self.beat)
        return sum(
            table.fit(int(share * limit_bytes), partial(worth, size=table.size))
            for table, share in ((self.nodes, _NODE_SHARE), (self.pairs, 1 - _NODE_SHARE))
        )

    def erase(self, until_us: int, advance: Advance) -> int:
        """Drop the nodes and pairs not seen since a time, and count them."""
        nodes, pairs = (np.flatnonzero(t["seen_us"] <= until_us) for t in (self.nodes, self.pairs))
        if len(nodes):
            self.close(advance)  # the open snapshot's slots are about to move
        return self.nodes.drop(nodes) + self.pairs.drop(pairs)

    def fork(self) -> Self:
        """Between snapshots, start a copy that holds only the rows that it is told to borrow."""
        fork = type(self)()
        fork.pace.load_state_dict(self.pace.state_dict())
        fork._climate, fork._tally = self._climate.copy(), self._tally.copy()
        return fork

    def borrow(self, other: Self, ends: Keys) -> None:
        """Copy the rows that these edges will touch, unless they are here already."""
        self.nodes.borrow(other.nodes, ends)
        self.pairs.borrow(other.pairs, pair_keys(ends))


@kernel
def pair_keys(ends: Keys) -> Keys:
    """One key for both directions. Plain sums would be equal where typed ends swap their ids."""
    keys = np.empty(len(ends), np.uint64)
    for i in range(len(ends)):
        keys[i] = mix(ends[i, 0]) + mix(ends[i, 1])
    return keys


@kernel
def _observe(
    tables: tuple[Records, Records],
    climate: tuple[Floats, Doubles],
    edges: tuple[Keys, Ints, Ints, Records],
) -> tuple[Floats, Floats]:
    (nodes, pairs), (keys, slots, pair_slots, stamps) = tables, edges
    features = np.empty((len(slots), WIDTH), np.float32)
    surged = np.empty((len(slots), 3, 3), np.float32)
    for i in range(len(slots)):
        prefetch(pairs, pair_slots[min(i + AHEAD, len(slots) - 1)])
        mutual = observe_pair(pairs[pair_slots[i]], keys[i], stamps[i], features[i], surged[i])
        observe_ends((nodes, slots, i), mutual, stamps[i], features[i], surged[i])
        counts.observe_climate(climate, mutual, stamps[i], features[i])
    return features, surged


@inlined
def observe_pair(pair: Any, keys: Keys, stamp: Any, features: Floats, surged: Floats) -> bool:
    """The part of observing an edge that needs its pair's row. Says whether it was answered."""
    is_loop, way = keys[0] == keys[1], int(keys[0] > keys[1])
    mutual = counts.observe_pair(pair, (way, is_loop), stamp, features)
    surges.measure_pair(pair, way, stamp.doublings, features, surged)
    return mutual


@inlined
def observe_ends(
    edge: tuple[Records, Ints, int], mutual: bool, stamp: Any, features: Floats, surged: Floats
) -> None:
    """The part after it, which needs the nodes' rows, all edges' slots, and this edge's place."""
    nodes, slots, i = edge
    for end in range(2):
        prefetch(nodes, slots[min(i + AHEAD, len(slots) - 1), end])
        store(features, STATES + end * LANES, load(nodes[slots[i, end]].window, 0))
    ends = nodes[slots[i, 0]], nodes[slots[i, 1]]
    counts.observe_ends(ends, mutual, stamp, features)
    surges.measure_ends(ends, stamp.doublings, features, surged)


@kernel
def _weather(features: Floats, stamps: Records, climate: tuple[Floats, Doubles]) -> None:
    for i in range(len(stamps)):
        counts.observe_climate(climate, features[i, _REVERSE] >= _ANSWERED, stamps[i], features[i])


@kernel
def _inputs(nodes: Records, slots: Ints) -> tuple[Floats, Floats]:
    features = np.empty((len(slots), counts.NODE_COUNTS), np.float32)
    windows = np.empty((WINDOW, len(slots), STATE_WIDTH), np.float32)
    for i in range(len(slots)):
        prefetch(nodes, slots[min(i + AHEAD, len(slots) - 1)])
        node = nodes[slots[i]]
        for at in range(0, counts.NODE_COUNTS, LANES):
            store(features, i * counts.NODE_COUNTS + at, counts.squash(load(node.counts, at)))
        for step in range(WINDOW):
            store(windows, (step * len(slots) + i) * LANES, load(node.window, step * LANES))
    return features, windows


@kernel
def _push(nodes: Records, slots: Ints, states: Floats) -> None:
    for i in range(len(slots)):
        window = nodes[slots[i]].window
        for step in range(WINDOW - 1, 0, -1):
            store(window, step * LANES, load(window, (step - 1) * LANES))
        store(window, 0, load(states, i * LANES))
