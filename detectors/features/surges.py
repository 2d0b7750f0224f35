"""How far the recent volume of a pair, a source or a target is above its habit.

A network trained on planted floods says little that is reliable about one a thousand times
larger, so volume is measured directly. A habit is the recent volume that is usual for that pair
or node. It can double only so often, which is why a long attack stays odd and a lasting change,
in the end, does not.
"""

from typing import Any

import numpy as np

from detectors.compiled import Doubles, Floats, inlined
from detectors.features.counts import LOG_FAINTEST, NODE_WIDTH, PAIR, TIMED, feature_of
from detectors.graph.rows import Column

COLUMNS: dict[str, Column] = {"habit": (np.float64, (2, 3))}
"""For each direction: log2 of the habit over a short and a long span, and when it last moved."""

VOLUMES = np.array([PAIR + 6, TIMED + 1, NODE_WIDTH + TIMED + 5])
"""The features with the short-span volume of the pair, source and target. The long one is next."""
SPANS_IN_PULSES = 32 / np.log(2), 512 / np.log(2)

_EXCUSED = 0.75  # below 1, so that of two habitual volumes the larger still ranks higher
_REGULAR, _BYSTANDER = feature_of(2.5), 3.0  # in visits, and in doublings
_MOST_PER_EDGE, _FALL = 0.25, 1 / 16


@inlined
def measure_pair(pair: Any, way: int, now: float, features: Floats, out: Floats) -> None:
    """Fill the first row of ``(3, 3)``: the surge of an edge's pair, and then both its habits.

    All are in doublings. The habits then move towards what they saw.
    """
    _measure_one(pair.habit, way, now, features, out, 0)


@inlined
def measure_ends(ends: tuple[Any, Any], now: float, features: Floats, out: Floats) -> None:
    """After that, the same for its source and its target."""
    for end in range(2):
        _measure_one(ends[end].habit, end, now, features, out, 1 + end)
        # A regular client of a flooded server is no part of the flood.
        if features[PAIR + 4] > _REGULAR:
            out[1 + end, 0] = min(out[1 + end, 0], out[0, 0] + _BYSTANDER)


@inlined
def _measure_one(
    habits: Doubles, side: int, now: float, features: Floats, out: Floats, who: int
) -> None:
    allowed, habits[side, 2] = min(now - habits[side, 2], _MOST_PER_EDGE), now
    short = long = 0.0
    for span in range(2):
        habit = out[who, 1 + span] = habits[side, span]
        volume = max(8 * features[VOLUMES[who] + span] + LOG_FAINTEST, 0)
        short, long = long, volume - _EXCUSED * habit
        habits[side, span] += max(min(volume - habit, allowed), -allowed * _FALL)
    if not who:  # on one pair, a steady flood goes on adding up, until it becomes a habit
        lasting = 8 * features[PAIR + 2] + LOG_FAINTEST - 2 * habit - 1
        long = max(long, min(lasting, long + 2))
    out[who, 0] = max((short + long) / 2, long - 1)  # a burst, or a steady flood
