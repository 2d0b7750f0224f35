"""Joining the head's odds, surges and attribute surprises into one score.

Each is put on the scale of log odds, and the score is the log of the odds' sum: an edge is as odd
as the strongest case against it.
"""

from typing import Any, NamedTuple

import numpy as np

from detectors.compiled import Doubles, Flags, Floats, Records, inlined, kernel
from detectors.features import counts
from detectors.features.counts import CLIMATE, NODE_WIDTH, PAIR, RECEIVED, SENT
from detectors.features.memory import Seen
from detectors.features.surprises import CONTEXT, SURPRISE
from detectors.lanes import LANES, halved, highest, larger, load, pack, total
from detectors.learning.planting import KINDS
from detectors.nn.network import Reader

LEARNED, SURGE, ATTRIBUTES = range(3)

_NONE, _LOG2_E = -1e4, float(np.log2(np.e))
_STRAY, _FAN_IN, _TAKEOVER = map(KINDS.index, ("stray", "fan-in", "takeover"))
# Real traffic is full of mass mailings and sudden crowds, and seldom looks like a takeover.
_PRIOR_OF = {
    "stray": 0.8,
    "rewire": 0.8,
    "scan": -0.3,
    "fan-in": -2.3,
    "ring": 1.0,
    "takeover": 2.0,
    "chain": -0.5,
    "sweep": -1.5,
    "beacon": -1.0,
    "one-shot": -3.5,
    "flood": _NONE,  # planted so that the head knows them from other kinds; surges score them
}
# The twelve kinds and the four other sorts of evidence fill two rows of lanes.
_PRIORS = np.array([*(_PRIOR_OF.get(kind, 0) for kind in KINDS), *[_NONE] * 4], np.float32)
_ONLY = np.eye(2 * LANES, dtype=np.float32)
_RAPID_STEP, _UNREAD = 1 / 12, -12.0
_USUAL_CROWD = 3.7  # in doublings
_EVEN_SURGE = 7.0  # the surge, in doublings, at which the odds are even
_CERTAIN_SURGE = 0.5  # from this much further on, each doubling counts threefold
_CALM_DOUBLINGS, _BURSTY = 1.75, 0.27
_ANSWERED_DOUBLINGS, _SEVERAL = 3.0, counts.feature_of(8)
_EVEN_SURPRISE, _SURPRISE_SLOPE = 4.5, 1.5
_AGREEMENT = 4.0
_HIGHEST_FLOOR = 3.5


def read(head: Reader, seen: Seen) -> Floats:
    """The head's log odds of each kind. A pair's rapid repeats are left to the surges."""
    fresh = (seen.stamps["step"] > _RAPID_STEP).nonzero()[0]
    if len(fresh) == len(seen.stamps):
        return head(seen.features)
    logits = np.full((len(seen.stamps), 2 * LANES), _UNREAD, np.float32)
    logits[fresh] = head(seen.features.take(fresh, axis=0))
    return logits


class Evidence(NamedTuple):
    """All that was known of some edges on arrival, the head, and what it made of that."""

    head: Reader
    seen: Seen
    logits: Floats
    runs: Floats
    surprises: Floats

    def odds(self, *, in_parts: bool = False) -> Doubles:
        """For each edge, the log odds in all, after those by the three parts if asked for."""
        seen = self.seen.features, self.seen.surges, self.seen.stamps
        return _combine(seen, self.logits, self.runs, self.surprises, in_parts)


def is_surging(seen: Seen) -> Flags:
    """Whether each edge's volume alone makes it odd."""
    surging: Flags = seen.surges[:, :, 0].max(axis=1) > _EVEN_SURGE
    return surging


@inlined
def _sum_of_odds(low: Any, high: Any) -> float:
    top = highest(larger(low, high))
    shares = halved((top - low) * _LOG2_E) + halved((top - high) * _LOG2_E)
    return float(top + np.log(total(shares)))


@inlined
def _doublings(features: Floats, i: int, at: int, least: float) -> float:
    """``log2`` of a count, taken to be no less than ``2 ** least``."""
    return float(max(8 * features[i, at] + counts.LOG_FAINTEST, least))


@inlined
def _floor(features: Floats, i: int, stray: float, surprise: float) -> float:
    """Ranks the edges against which there is no case, by how unlike the stream's own they are."""
    new, answered = features[i, CLIMATE + 1], features[i, CLIMATE + 2]
    busy = 0.0
    for at in (2, 4, NODE_WIDTH + 2, NODE_WIDTH + 4):
        busy += max(features[i, SENT + at], features[i, RECEIVED + at])
    one_way = _doublings(features, i, SENT + 3, 0.5) - _doublings(features, i, RECEIVED + 4, -1.5)
    floor = 0.6 + 2.1 * new + 0.3 * stray - 0.25 * busy + 1.2 * surprise
    floor += 2.3 * new * answered * one_way  # where new contacts are answered, silence is odd
    floor -= 0.15 * (1 - new) * _doublings(features, i, PAIR + 3, 0)  # where they recur, rarity is
    return float(min(floor, _HIGHEST_FLOOR - 1 + floor / (_HIGHEST_FLOOR + abs(floor))))


@inlined
def _surge(features: Floats, surges: Floats, repeats: float, i: int) -> float:
    # Where pairs seldom repeat rapidly, a smaller burst on one is odd.
    pair = surges[i, 0, 0] + _CALM_DOUBLINGS * min(max((_BURSTY - repeats) / 0.12, 0), 1)
    surge = max(pair, surges[i, 1, 0], surges[i, 2, 0]) - _EVEN_SURGE
    if surge > 0:  # a surge that is answered edge for edge is more often a conversation
        sent, answers = features[i, PAIR + LANES - 1], features[i, PAIR + 2 * LANES - 1]
        answered = max(1 - 4 * max(sent - answers, 0), 0) * (sent > _SEVERAL)
        surge = max(surge - _ANSWERED_DOUBLINGS * answered, surge / 5)
    return float(surge + 2 * max(surge - _CERTAIN_SURGE, 0))


@inlined
def _kinds(logits: Floats, i: int, at: int, run: float, crowd: float) -> Any:
    """Eight of the head's log odds, with their priors and what adds to a takeover and a fan-in."""
    odds = load(logits, 2 * LANES * i + at) + load(_PRIORS, at)
    return (
        odds
        + load(_ONLY, 2 * LANES * _TAKEOVER + at) * run
        + load(_ONLY, 2 * LANES * _FAN_IN + at) * crowd
    )


@kernel
def _combine(
    seen: tuple[Floats, Floats, Records],
    logits: Floats,
    runs: Floats,
    surprises: Floats,
    in_parts: bool,
) -> Doubles:
    features, surges, stamps = seen
    odds = np.empty((len(logits), 4 if in_parts else 1))
    for i in range(len(logits)):
        surge = _surge(features, surges, stamps[i].repeats, i)
        attributes, most, mean, attribute, both = 0, 0.0, 0.0, _NONE, _NONE
        for each in range(surprises.shape[1]):
            attributes += surprises[i, each, CONTEXT] >= 0
            most, mean = (
                max(most, surprises[i, each, SURPRISE]),
                mean + surprises[i, each, SURPRISE],
            )
        if attributes:
            mean /= attributes
            attribute = _SURPRISE_SLOPE * (most + mean - most / attributes - _EVEN_SURPRISE)
            # Volume and attributes are separate witnesses, so where both speak their odds add.
            both = min(surge, _CERTAIN_SURGE) + attribute + _AGREEMENT
        # A crowd's discount is earned back as it comes faster than the target is used to.
        crowd = 3 * min(max(surges[i, 2, 0] - _USUAL_CROWD, 0), 2)
        low, high = _kinds(logits, i, 0, runs[i], crowd), _kinds(logits, i, LANES, runs[i], crowd)
        floor = _floor(features, i, logits[i, _STRAY], mean)
        others = pack((_NONE, _NONE, _NONE, _NONE, floor, surge, attribute, both))
        odds[i, -1] = _sum_of_odds(low, larger(high, others))
        if in_parts:
            odds[i, SURGE] = max(surge, both) if surge > -_AGREEMENT else surge
            odds[i, ATTRIBUTES] = max(attribute, both) if attribute > -_AGREEMENT else attribute
            others = pack((_NONE, _NONE, _NONE, _NONE, floor, _NONE, _NONE, _NONE))
            odds[i, LEARNED] = _sum_of_odds(low, larger(high, others))
    return odds
