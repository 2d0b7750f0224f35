"""Each source's run of unlikely first contacts.

One such contact says little, and the head sees one edge at a time. This adds up what the head
said of a source's earlier ones, so that a slow takeover shows, while a source whose new contacts
were all plausible is trusted the more.
"""

import numpy as np

from detectors.compiled import AHEAD, Floats, Ints, Records, kernel
from detectors.features.counts import UNMET
from detectors.features.memory import GraphMemory, Seen
from detectors.lanes import prefetch
from detectors.learning.planting import KINDS

_REWIRE = KINDS.index("rewire")
_HALF_LIFE_BEATS = 512.0
_USUAL_ODDS = -3.0  # the head's log odds that a first contact is rewired, where it cannot tell
_WEIGHT, _LEAST_STEP, _MOST_STEP, _MOST = 0.22, -0.7, 1.1, 3.5
_MET_BEFORE = -2.0  # a takeover shows in first contacts


def follow(graph: GraphMemory, seen: Seen, logits: Floats) -> Floats:
    """Give the log odds that each edge's source had earned before it, and then add the edge."""
    return _follow(graph.nodes.rows, seen.features, seen.slots, seen.stamps, logits)


@kernel
def _follow(
    nodes: Records, features: Floats, slots: Ints, stamps: Records, logits: Floats
) -> Floats:
    earned = np.full(len(logits), _MET_BEFORE, np.float32)
    for i in range(len(logits)):
        prefetch(nodes[slots[min(i + 4 * AHEAD, len(slots) - 1), 0]].run, 0)
        if features[i, UNMET]:
            own, beat = nodes[slots[i, 0]].run, stamps[i].beat
            run = own[0] * np.exp2(np.float32((own[1] - beat) / _HALF_LIFE_BEATS))
            earned[i] = min(max(run, -_MOST), _MOST)
            step = _WEIGHT * (logits[i, _REWIRE] - _USUAL_ODDS)
            own[0], own[1] = run + min(max(step, _LEAST_STEP), _MOST_STEP), beat
    return earned
