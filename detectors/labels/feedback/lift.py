"""Raising the edges that deviate from the stream as the confirmed ones do."""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from detectors.compiled import Bytes, Doubles, Flags, Floats, Ints, kernel
from detectors.labels.feedback.traits import CLEAR_SCORE, WIDTH, Scale
from detectors.learning.learner import Learner
from detectors.parts.objectives.deviation import MARGIN, deviation_loss
from detectors.state import Stateful

FOLDS = 5

_STEPS, _RATE, _PENALTY = 10, 0.07, 0.1
_CLEARED_IN_TESTS = 0.1
_PER_DEVIATION, _MOST_DEVIATION = 4.0, 4.0
_CLEAR_SLOPE = 2.0
_KNOTS, _TAIL_RANK = 48, 4
_UNIT = 2**16


class Lesson(NamedTuple):
    """Edges with ``y``, which is NaN for the unlabelled, their weights, and their folds."""

    traits: Bytes
    y: Floats
    weight: Doubles
    fold: Ints


class Lift(Stateful):
    """Meta-GDN's deviation score (Ding et al. 2021), added to the detector's own.

    It is linear and has no meta step, since a few verdicts fit no more. It is the mean of five
    scorers, each trained without one fold of the labels, so any label can test it.

    An edge that is clearly odd without feedback counts as fully deviant, so kinds that nobody has
    labelled keep their scores. The sum is mapped back to the scores' own quantiles, so as many
    edges are flagged as before.
    """

    saved = ("_scorers", "_weights", "_bias", "_knots", "_per_deviation")

    def __init__(self) -> None:
        self._scorers = np.zeros((FOLDS, WIDTH), np.float32)
        self._weights, self._bias = np.zeros(WIDTH, np.int64), 0.0
        self._knots, self._per_deviation = np.zeros((2, 0)), 0.0

    @property
    def is_active(self) -> bool:
        """Whether it changes any score."""
        return bool(self._knots.size)

    def deviations(self, traits: Bytes) -> Doubles:
        """How far edges lie towards the confirmed ones, in standard deviations of the stream."""
        return _sums(traits, self._weights) / _UNIT + self._bias

    def __call__(self, traits: Bytes, scores: Doubles) -> Doubles:
        """Give the scores with feedback."""
        if not self.is_active:
            return scores
        lifted, (before, after) = self._lifted(traits, scores), self._knots
        mapped = np.interp(lifted, before, after) + np.minimum(lifted - before[0], 0)
        return np.where(lifted < before[-1], mapped, scores)

    def learn(self, lesson: Lesson, scale: Scale, strength: float) -> tuple[bool, bool]:
        """Train anew, and keep whichever does best on held-back labels: that, the old, or none.

        New scorers act with a strength of up to 1. Says whether the scorers changed, and whether
        new ones were refused.
        """
        choices = [np.zeros_like(self._scorers), self._scorers]
        if is_taught := bool((lesson.y == 1).any()):
            choices.append(_trained(lesson, scale))
        best = int(np.argmin([_held_back_loss(each, lesson) for each in choices]))
        has_changed = not np.array_equal(choices[best], self._scorers)
        self._scorers = choices[best]
        if best == 2:
            self._per_deviation = _PER_DEVIATION * strength
        return has_changed, is_taught and best < 2

    def calibrate(self, traits: Bytes, scores: Doubles) -> None:
        """Fit the deviations' scale, and the map back to scores, on a sample of the stream."""
        scorer, self._knots = self._scorers.sum(axis=0), np.zeros((2, 0))
        if not scorer.any() or not (spread := (traits * scorer).sum(axis=1).std()):
            return
        self._weights = np.rint(_UNIT * scorer / spread).astype(np.int64)
        self._bias = float(-_sums(traits, self._weights).mean() / _UNIT)
        ranks = np.geomspace(len(scores), min(_TAIL_RANK, len(scores)), _KNOTS).astype(np.int64)
        knots = np.sort([self._lifted(traits, scores), scores])[:, -ranks]
        last = np.array([[CLEAR_SCORE + self._per_deviation * _MOST_DEVIATION], [CLEAR_SCORE]])
        knots = np.hstack([knots[:, (knots < last).all(axis=0)], last])
        self._knots = knots[:, np.unique(knots[0], return_index=True)[1]]

    def _lifted(self, traits: Bytes, scores: Doubles) -> Doubles:
        least = _MOST_DEVIATION - _CLEAR_SLOPE * (CLEAR_SCORE - scores)
        deviations = np.maximum(self.deviations(traits), least)
        lifted: Doubles = scores + self._per_deviation * deviations.clip(0, _MOST_DEVIATION)
        return lifted


@kernel
def _sums(traits: Bytes, weights: Ints) -> Ints:
    """In whole numbers, so that vector instructions cannot change them."""
    sums = np.zeros(len(traits), np.int64)
    for i in range(len(traits)):
        total = 0
        for at in range(WIDTH):
            total += np.int32(weights[at]) * np.int64(traits[i, at])
        sums[i] = total
    return sums


def _weights(lesson: Lesson, chosen: Flags, cleared: float) -> Tensor:
    """Weights for each row of ``chosen``, in which the confirmed edges weigh 1 in all.

    So do the normal ones, of which the cleared have the given share and the unlabelled the rest.
    """
    y, weights = lesson.y, np.zeros(chosen.shape, np.float32)
    for own, total in ((y == 1, 1), (y == 0, cleared), (np.isnan(y), 1 - cleared)):
        shares = chosen * (own * lesson.weight)
        weights += total * shares / shares.sum(axis=1, keepdims=True).clip(1e-9)
    return torch.from_numpy(weights)


def _discriminants(usual: Tensor, confirmed: Tensor) -> Tensor:
    """Fisher's direction to each mean of confirmed edges. From zero, training takes 50 steps."""
    covariance = usual @ usual.T / usual.shape[1] + _PENALTY * torch.eye(WIDTH)
    found: Tensor = torch.linalg.solve(covariance, confirmed.T).T.contiguous()
    return found * MARGIN / (found * confirmed).sum(dim=1, keepdim=True).clamp(min=MARGIN)


def _trained(lesson: Lesson, scale: Scale) -> Floats:
    # False alerts are much like true ones, so to push them down here would undo the lesson.
    lesson = Lesson._make(column[lesson.y != 0] for column in lesson)
    rows, y = torch.from_numpy(scale.standard(lesson.traits).T.copy()), torch.from_numpy(lesson.y)
    weights = _weights(lesson, lesson.fold != np.arange(FOLDS)[:, None], cleared=0)
    scorers = nn.Parameter(_discriminants(rows[:, y.isnan()], (weights * (y == 1)) @ rows.T))
    learner = Learner(nn.ParameterList([scorers]), rate=_RATE, penalty=_PENALTY)
    for step in range(_STEPS):
        learner.step(deviation_loss(scorers @ rows, y, weights), pace=1 - step / _STEPS)
    found: Floats = scorers.detach().numpy() / scale.spread
    return found


def _held_back_loss(scorers: Floats, lesson: Lesson) -> float:
    """The deviation loss, with each label scored by the scorer that was not trained on it."""
    raw, y = torch.tensor(scorers) @ torch.tensor(lesson.traits).float().T, torch.tensor(lesson.y)
    spread, centre = torch.std_mean(raw[:, y.isnan()], dim=1, keepdim=True)
    deviations = (raw - centre) / spread.clamp(min=1e-6)
    held_back = deviations[torch.from_numpy(lesson.fold), torch.arange(len(y))]
    weights = _weights(lesson, np.ones((1, len(y)), np.bool_), _CLEARED_IN_TESTS)
    return float(deviation_loss(held_back, y, weights))
