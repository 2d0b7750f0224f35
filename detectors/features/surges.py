"""How far the recent volume of a pair, a source or a target is above its habit.

A network trained on planted floods says little that is reliable about one a thousand times
larger, so volume is measured directly. A habit is the recent volume that is usual for that pair
or node. It can double only so often, which is why a long attack stays odd and a lasting change,
in the end, does not.
"""

from typing import Any

import numpy as np

from detectors.compiled import Doubles, Floats, Ints, Keys, inlined, kernel
from detectors.features.counts import FAINTEST, NODE_WIDTH, PAIR, TIMED, feature_of
from detectors.graph.rows import Column

COLUMNS: dict[str, Column] = {"habit": (np.float64, (2, 3))}
"""For each direction: log2 of the habit over a short and a long span, and when it last moved."""

VOLUMES = np.array([PAIR + 6, TIMED + 1, NODE_WIDTH + TIMED + 5])
"""The features with the short-span volume of the pair, source and target. The long one is next."""
SPANS_IN_PULSES = 32 / np.log(2), 512 / np.log(2)

_EXCUSED = 0.75  # below 1, so that of two habitual volumes the larger still ranks higher
_REGULAR, _BYSTANDER = feature_of(2.5), 3.0  # in visits, and in doublings
_MOST_PER_EDGE, _FALL = 0.25, 1 / 16


@kernel
def measure(
    habits: tuple[Doubles, Doubles],
    edges: tuple[Keys, Ints, Ints, Doubles],
    features: Floats,
) -> Floats:
    """Give ``(edges, 3, 3)``: for the pair, source and target, the surge and then both habits.

    All are in doublings. The habits then move towards what they saw.
    """
    (nodes, pairs), (keys, slots, pair_slots, stamps) = habits, edges
    surges = np.empty((len(slots), 3, 3), np.float32)
    for i in range(len(slots)):
        way = np.int64(keys[i, 0] > keys[i, 1])
        _measure_one(pairs, pair_slots[i], way, stamps[i, 4], features, surges, i, 0)
        for end in range(2):
            _measure_one(nodes, slots[i, end], end, stamps[i, 4], features, surges, i, 1 + end)
        # A regular client of a flooded server is no part of the flood.
        if features[i, PAIR + 4] > _REGULAR:
            for end in range(1, 3):
                surges[i, end, 0] = min(surges[i, end, 0], surges[i, 0, 0] + _BYSTANDER)
    return surges


@inlined
def _measure_one(
    habits: Doubles,
    slot: int,
    side: Any,
    now: float,
    features: Floats,
    out: Floats,
    i: int,
    who: int,
) -> None:
    allowed, habits[slot, side, 2] = min(now - habits[slot, side, 2], _MOST_PER_EDGE), now
    short = long = 0.0
    for span in range(2):
        habit = out[i, who, 1 + span] = habits[slot, side, span]
        volume = max(8 * features[i, VOLUMES[who] + span] + np.log2(FAINTEST), 0)
        short, long = long, volume - _EXCUSED * habit
        habits[slot, side, span] += max(min(volume - habit, allowed), -allowed * _FALL)
    if not who:  # on one pair, a steady flood goes on adding up, until it becomes a habit
        lasting = 8 * features[i, PAIR + 2] + np.log2(FAINTEST) - 2 * habit - 1
        long = max(long, min(lasting, long + 2))
    out[i, who, 0] = max((short + long) / 2, long - 1)  # a burst, or a steady flood
