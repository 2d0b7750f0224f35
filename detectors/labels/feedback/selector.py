"""Choosing the cases to ask about, after AA-HGNN's selector (Ren et al. 2020)."""

import numpy as np

from detectors.compiled import Floats, Records
from detectors.labels.feedback.traits import Scale, nearness

_NEAR, _UNLABELLED_DENSITY, _HALVED_AT_RANK = 14.0, 0.25, 50


def least_convincing(
    unlabelled: Records, labelled: Records, scale: Scale, count: int
) -> list[tuple[int, float]]:
    """The places of the cases that would least pass for labelled ones, each with its worth.

    The selector tells the two apart by the density of labels near a case, where the paper trains
    a network. So it can count each pick as labelled, and the next one is unlike it. Give the
    oddest cases first: they are worth more, because a confirmed case teaches the most.
    """
    near = _nearness(unlabelled, unlabelled, scale)
    density = _nearness(unlabelled, labelled, scale).sum(axis=1)
    promise = 1 / (1 + np.arange(len(unlabelled)) / _HALVED_AT_RANK)
    chosen = []
    for _ in range(min(count, len(unlabelled))):
        worth = promise * _UNLABELLED_DENSITY / (_UNLABELLED_DENSITY + density)
        chosen.append((at := int(worth.argmax()), float(worth[at])))
        density += near[:, at]
        promise[at] = 0
    return chosen


def _nearness(rows: Records, others: Records, scale: Scale) -> Floats:
    """Cases are near if they look alike, and if they share a source or a target."""
    shared = (rows["src"][:, None] == others["src"]) | (rows["dst"][:, None] == others["dst"])
    alike = nearness(scale.standard(rows["traits"]), scale.standard(others["traits"]), _NEAR)
    found: Floats = alike + shared
    return found
