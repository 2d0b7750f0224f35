"""Choosing the cases to ask about, after AA-HGNN's selector (Ren et al. 2020)."""

from detectors.compiled import Floats
from detectors.labels.feedback.traits import nearness

_NEAR, _LABEL_WORTH, _PRIOR = 14.0, 1.0, 1.0


def least_convincing(unlabelled: Floats, labelled: Floats, count: int) -> list[tuple[int, float]]:
    """The places of the cases that would least pass for labelled ones, each with that doubt.

    The selector tells the two apart by their densities, where the paper trains a network. So it
    can count each case that it picks as labelled, and the next one is unlike it.
    """
    near = nearness(unlabelled, unlabelled, _NEAR)
    against = near.mean(axis=1)
    convincing = nearness(unlabelled, labelled, _NEAR).sum(axis=1) + _PRIOR
    against /= against.max(initial=0)
    chosen = []
    for _ in range(min(count, len(unlabelled))):
        doubts = against / (against + _LABEL_WORTH * convincing)
        chosen.append((at := int(doubts.argmax()), float(doubts[at])))
        convincing += near[at]
        against[at] = 0
    return chosen
