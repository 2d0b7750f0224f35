"""The few bytes of an edge that feedback learns from.

They are few because months of them are kept, and because a handful of verdicts cannot choose among
two hundred features.
"""

from collections.abc import Mapping
from typing import NamedTuple, Self

import numpy as np
import torch

from detectors.compiled import AHEAD, Bytes, Doubles, Floats, Keys, kernel, mix
from detectors.features import counts
from detectors.graph.attributes import Attribute
from detectors.lanes import LANES, prefetch
from detectors.state import Stateful

# Of each end: edges lately and ever, and then new peers, edges by the clock, strangers and answers.
_OF_A_NODE = [
    *(way + lane for way in (counts.SENT, counts.RECEIVED) for lane in (2, 7)),
    *(way + 5 for way in (counts.NEW_SENT, counts.NEW_RECEIVED)),
    *(block + lane for block in (counts.TIMED, counts.STRANGERS) for lane in (1, 5)),
    *(counts.MUTUAL + lane for lane in (3, 7)),
]
_COUNTS = np.array(
    [
        counts.UNMET - 1,  # how rapid a repeat it is
        *(end + at for end in (0, counts.NODE_WIDTH) for at in _OF_A_NODE),
        *(counts.PAIR + lane for lane in (3, 6, 11)),
        *(counts.LIKENESS + at for at in (0, 4, 11)),
    ],
    np.uint64,
)
_NUMBERS, _SIGNS = len(_COUNTS), 40
WIDTH = 56

CLEAR_SCORE = 4.7
"""From this score on, an edge is odd whatever the labels say, and is no sample of the usual."""

_ZERO, _PER_FEATURE = 24, 56
_MIDDLE, _PER_LEVEL, _PER_SIGN = 128, 6, 16
_LEAST_SPREAD, _LEEWAY = 3.0, 0.5
_PACE = 1 / 5
_NOVELTY: Doubles = 1 / (1 + counts.count_of((np.arange(256) - _ZERO) / _PER_FEATURE))


class Scale(NamedTuple):
    """Each trait's usual value and spread."""

    centre: Floats
    spread: Floats

    @classmethod
    def of(cls, traits: Bytes) -> Self:
        """Measure them on a sample."""
        values = traits.astype(np.float32)
        return cls(values.mean(axis=0), values.std(axis=0) + _LEAST_SPREAD)

    def standard(self, traits: Bytes) -> Floats:
        """Traits in spreads from the usual."""
        return (traits - self.centre) / self.spread


class Traits(Stateful):
    """Gives counts as they differ from the stream's recent mean.

    Counts drift as a stream ages, and late labels would otherwise teach that old edges are odd.
    """

    saved = ("_offsets", "_blocks")

    def __init__(self) -> None:
        self._offsets, self._blocks = np.full(_NUMBERS, _MIDDLE - _ZERO, np.float32), 0
        self._offsets[0] = _ZERO + 0.5  # the first is left as it is

    def of(self, features: Floats, attrs: Mapping[str, Attribute]) -> Bytes:
        """Counts, the logarithms of numbers, and the sum of the categories' random signatures."""
        traits = _from_counts(features, self._offsets)
        for place, each in enumerate(attrs.values()):
            at = _NUMBERS + place % (_SIGNS - _NUMBERS)
            _add_attribute(traits, at, each.number, each.category + np.uint64(place))
        return traits

    def follow(self, ordinary: Bytes, share: float) -> None:
        """Move the mean towards that of a block's ordinary edges, which are a share of it."""
        self._blocks += 1
        if len(ordinary):
            errors = _MIDDLE - ordinary[:, 1:_NUMBERS].mean(axis=0)
            self._offsets[1:] += share * max(1 / self._blocks, _PACE) * errors


def novelty(traits: Bytes) -> Doubles:
    """From 1 for most edges down to 1/32 for a pair's rapid repeats."""
    return _NOVELTY[traits[:, 0]]


def reach(rows: Floats, scale: float) -> Floats:
    """The squared distance within which others are like each row. It is wider for extreme ones."""
    found: Floats = scale + _LEEWAY * np.square(rows).sum(axis=1)
    return found


def nearness(rows: Floats, others: Floats, scale: float) -> Floats:
    """From 1 for equal rows towards 0, as their squared distance passes the others' reach."""
    distances = torch.cdist(torch.from_numpy(rows), torch.from_numpy(others))
    return (-distances.square() / torch.from_numpy(reach(others, scale))).exp().numpy()


@kernel
def _from_counts(features: Floats, offsets: Floats) -> Bytes:
    traits = np.full((len(features), WIDTH), _MIDDLE, np.uint8)
    levels = np.zeros(_NUMBERS + 1, np.float32)
    for i in range(len(features)):
        for line in range(0, counts.WIDTH, 2 * LANES):
            prefetch(features, (i + AHEAD) * features.shape[1] + line)
        for at in range(_NUMBERS):
            levels[at] = features[i, _COUNTS[at]]
        for at in range(_NUMBERS):
            level = np.int32(levels[at] * np.float32(_PER_FEATURE) + offsets[at])
            traits[i, at] = min(max(level, np.int32(0)), np.int32(255))
    return traits


@kernel
def _add_attribute(traits: Bytes, at: int, numbers: Doubles, categories: Keys) -> None:
    for i in range(len(traits)):
        if not np.isnan(numbers[i]):
            level = _PER_LEVEL * np.sign(numbers[i]) * np.log(1 + 2 * abs(numbers[i]))
            traits[i, at] = min(max(np.rint(traits[i, at] + level), 0), 255)
            continue
        bits = np.int64(mix(categories[i]))
        for bit in range(WIDTH - _SIGNS):
            sign = 2 * (bits >> bit & 1) - 1
            traits[i, _SIGNS + bit] = min(max(traits[i, _SIGNS + bit] + _PER_SIGN * sign, 0), 255)
