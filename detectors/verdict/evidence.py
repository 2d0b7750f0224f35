"""Joining the head's odds, surges and attribute surprises into one score.

Each is put on the scale of log odds, and the score is the log of the odds' sum: an edge is as odd
as the strongest case against it.
"""

from dataclasses import dataclass

import numpy as np
import torch

from detectors.compiled import Doubles, Flags, Floats, inlined, kernel
from detectors.features.memory import Seen
from detectors.features.surprises import SURPRISE
from detectors.lanes import LANES, halved, load, splat, total
from detectors.learning.planting import KINDS
from detectors.nn.network import EdgeHead

LEARNED, SURGE, ATTRIBUTES = range(3)

_STRAY, _FLOOD = KINDS.index("stray"), KINDS.index("flood")
# Ordinary traffic often looks like these kinds, so each needs better odds than the rest.
_DISCOUNTS = {
    "stray": 2.0,
    "fan-in": 1.5,
    "beacon": 2.0,
    "one-shot": 2.0,
    "sweep": 2.0,
    "chain": 1.0,
}
_PRIORS = np.array([-_DISCOUNTS.get(kind, 0) for kind in KINDS], np.float32)
_EVEN_SURGE = 7.0  # the surge, in doublings, at which the odds are even
_CERTAIN_SURGE = 0.5  # from this much further on, each doubling counts threefold
_EVEN_SURPRISE, _SURPRISE_SLOPE = 4.5, 1.5
_FLOOR_SLOPE, _FLOOR_LIFT = 0.3, 2.0


@dataclass(frozen=True, slots=True)
class Evidence:
    """All that was known of some edges on arrival, and the head that read it."""

    head: EdgeHead
    seen: Seen
    surprises: Floats

    def score(self) -> Doubles:
        """One score for each edge."""
        return self._odds(in_parts=False)[:, 3]

    def odds(self) -> Doubles:
        """For each edge, the log odds by ``LEARNED``, ``SURGE`` and ``ATTRIBUTES``, and in all."""
        return self._odds(in_parts=True)

    def _odds(self, *, in_parts: bool) -> Doubles:
        with torch.no_grad():
            logits = self.head(torch.from_numpy(self.seen.features)).numpy()
        return _combine(np.asarray(logits), self.seen.surges, self.surprises, in_parts)


def is_surging(seen: Seen) -> Flags:
    """Whether each edge's volume alone makes it odd."""
    surging: Flags = seen.surges[:, :, 0].max(axis=1) > _EVEN_SURGE
    return surging


@inlined
def _sum_of_odds(terms: Floats) -> float:
    top = terms[0]
    for at in range(1, 2 * LANES):
        top = max(top, terms[at])
    scale = splat(1 / np.log(2))
    shares = halved((splat(top) - load(terms, 0)) * scale)
    shares = shares + halved((splat(top) - load(terms, LANES)) * scale)
    return float(top + np.log(total(shares)))


@kernel
def _combine(logits: Floats, surges: Floats, surprises: Floats, in_parts: bool) -> Doubles:
    kinds, attributes = logits.shape[1], surprises.shape[1]
    odds = np.empty((len(logits), 4))
    terms = np.full(2 * LANES, -1e4, np.float32)
    for i in range(len(logits)):
        for kind in range(kinds):
            terms[kind] = logits[i, kind] + _PRIORS[kind]
        # Floods are planted so that the head knows them from other kinds. Surges score them.
        # In their place goes a floor, which ranks by plausibility where nothing is suspected.
        terms[_FLOOD] = _FLOOR_SLOPE * logits[i, _STRAY] + _FLOOR_LIFT
        surge = max(surges[i, 0, 0], surges[i, 1, 0], surges[i, 2, 0]) - _EVEN_SURGE
        terms[kinds] = surge + 2 * max(surge - _CERTAIN_SURGE, 0)
        if attributes:
            most, all_of_them = surprises[i, :, SURPRISE].max(), surprises[i, :, SURPRISE].sum()
            surprise = most + (all_of_them - most) / attributes
            terms[kinds + 1] = _SURPRISE_SLOPE * (surprise - _EVEN_SURPRISE)
        odds[i, SURGE], odds[i, ATTRIBUTES] = terms[kinds], terms[kinds + 1]
        odds[i, 3] = _sum_of_odds(terms)
        if in_parts:
            terms[kinds] = terms[kinds + 1] = -1e4
            odds[i, LEARNED] = _sum_of_odds(terms)
    return odds
