"""All that the default detector remembers of the graph, and the features that it reads off."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple, Self

import numpy as np

from detectors.compiled import Doubles, Floats, Ints, Keys, kernel, mix
from detectors.features import counts, pictures, surges
from detectors.features.pace import Pace
from detectors.graph.rows import Rows
from detectors.graph.snapshots import Snapshot
from detectors.graph.table import Table
from detectors.lanes import LANES, load, store
from detectors.state import Stateful

STATE_WIDTH, WINDOW = 8, 3
STATES = counts.WIDTH
"""Where the source's learned state, and then the target's, stand among an edge's features."""
WIDTH = STATES + 2 * STATE_WIDTH

Advance = Callable[[Snapshot, Floats, Floats], Floats]
"""Gives new states from a snapshot, its nodes' latest features, and their windows of states."""

_NODE_SHARE = 0.7
_CLIMATE_BEATS = 2000


class Seen(NamedTuple):
    """For each edge: its features, its surges, its ends' slots, and some of its pace's stamps."""

    features: Floats
    surges: Floats
    slots: Ints
    beat: Doubles
    step: Doubles
    beat_s: Doubles
    repeats: Doubles


def stateless(_: Snapshot, counts: Floats, __: Floats) -> Floats:
    """Leave all node states at zero."""
    return np.zeros((len(counts), STATE_WIDTH), np.float32)


class GraphMemory(Stateful):
    """Counts that are up to the event, and pictures and states as of the last closed snapshot."""

    saved = ("nodes", "pairs", "_pace", "_open", "_climate", "_tally")

    def __init__(self) -> None:
        window = np.float32, (WINDOW, STATE_WIDTH)
        self.nodes = Table(
            **counts.NODE_COLUMNS,
            **pictures.COLUMNS,
            **surges.COLUMNS,
            window=window,
            run=(np.float64, (2,)),
        )
        self.pairs = Table(**counts.PAIR_COLUMNS, **surges.COLUMNS)
        self._pace = Pace()
        self._open = Rows(slots=(np.int64, (2,)))
        # The stream's recent character, such as its share of new pairs, and the sums behind it.
        self._climate = np.zeros(LANES, np.float32)
        self._tally = np.zeros(LANES)

    @property
    def beat(self) -> float:
        """The beat of the latest edge."""
        return self._pace.beat

    def observe(self, ends: Keys, elapsed_us: Ints) -> Seen:
        """Take in edges, as ``(edges, 2)`` keys. Give what was known just before each."""
        nodes, pairs = self.nodes, self.pairs
        slots, pair_slots = nodes.slots(ends), pairs.slots(_pair_keys(ends))
        stamps = self._pace.stamp(ends, elapsed_us)
        edges = ends, slots, pair_slots, stamps
        features = np.empty((len(ends), WIDTH), np.float32)
        counts.observe(
            (nodes["counts"], nodes["marks"], nodes["company"], nodes["picture"]),
            (pairs["counts"], pairs["marks"]),
            edges,
            (self._climate, self._tally),
            features,
        )
        _copy_states(nodes["window"], slots, features)
        self._open.append(slots=slots)
        surge = surges.measure((nodes["habit"], pairs["habit"]), edges, features)
        return Seen(features, surge, slots, *stamps.T[[0, 2, 5, 7]])

    def close(self, advance: Advance) -> None:
        """Close the snapshot: move the pictures and the states of the nodes that it touched."""
        nodes, slots = self.nodes, self._open["slots"]
        if not len(slots):
            return
        snapshot = Snapshot.of(slots[:, 0], slots[:, 1])
        self._open.truncate(0)
        pictures.repaint(nodes, snapshot)
        window = nodes["window"].take(snapshot.slots, axis=0)
        states = advance(snapshot, counts.squashed(nodes["counts"], snapshot.slots), window)
        nodes["window"][snapshot.slots] = np.concatenate([states[:, None], window[:, :-1]], axis=1)
        self._climate[:] = self._tally / self._tally[0]
        self._climate[0] = np.log2(min(self.beat, 2**18)) / 16
        self._tally *= min(_CLIMATE_BEATS / self._tally[0], 1)

    def fit(self, limit_bytes: int) -> int:
        """Between snapshots, drop the least active nodes and pairs past the limit. Counts them."""
        return sum(
            table.fit(int(share * limit_bytes), partial(counts.worth, table, self.beat))
            for table, share in ((self.nodes, _NODE_SHARE), (self.pairs, 1 - _NODE_SHARE))
        )

    def erase(self, until_us: int, advance: Advance) -> int:
        """Drop the nodes and pairs not seen since a time, and count them."""
        nodes, pairs = (t["marks"][:, counts.SEEN_US] <= until_us for t in (self.nodes, self.pairs))
        if nodes.any():
            self.close(advance)  # the open snapshot's slots are about to move
        return self.nodes.drop(nodes) + self.pairs.drop(pairs)

    def fork(self) -> Self:
        """Between snapshots, start a copy that holds only the rows that it is told to borrow."""
        fork = type(self)()
        fork._pace.load_state_dict(self._pace.state_dict())
        fork._climate, fork._tally = self._climate.copy(), self._tally.copy()
        return fork

    def borrow(self, other: Self, ends: Keys) -> None:
        """Copy the rows that these edges will touch, unless they are here already."""
        self.nodes.borrow(other.nodes, ends)
        self.pairs.borrow(other.pairs, _pair_keys(ends))


@kernel
def _pair_keys(ends: Keys) -> Keys:
    """One key for both directions, which share a row."""
    keys = np.empty(len(ends), np.uint64)
    for i in range(len(ends)):
        keys[i] = mix(ends[i, 0] + ends[i, 1])
    return keys


@kernel
def _copy_states(windows: Floats, slots: Ints, features: Floats) -> None:
    for i in range(len(slots)):
        for end in range(2):
            for lane in range(0, STATE_WIDTH, LANES):
                state = load(windows, slots[i, end] * WINDOW * STATE_WIDTH + lane)
                store(features, i * WIDTH + STATES + end * STATE_WIDTH + lane, state)
