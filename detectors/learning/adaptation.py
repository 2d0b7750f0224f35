"""Adapting the pretrained head to a stream, without learning its attacks as normal."""

import copy

import numpy as np
import torch
from torch.nn.utils import parameters_to_vector

from detectors.compiled import Flags, Floats, Keys
from detectors.features import memory
from detectors.graph.rows import Rows
from detectors.learning.examples import Examples, balanced, incident_loss
from detectors.learning.learner import Learner, repeatable
from detectors.learning.planting import KINDS, ORDINARY, Planted
from detectors.nn.network import EdgeHead
from detectors.state import State, Stateful

_RATE, _STEPS_PER_REPLAY, _BATCH, _KEPT_EXAMPLES = 3e-3, 10, 320, 32_768
_SHARE, _AVERAGING = 0.75, 0.4
_DISTRUSTED_SHARE, _TRUSTED_BELOW, _LEAST_TRUST, _LONG_RUN = 0.055, -2.5, 0.01, 8


class Adaptation(Stateful):
    """Trains a copy of the head on rehearsals.

    The oddest few real edges of a stretch count for a hundredth of an ordinary one, which is just
    enough to learn an oddity that is common here. Those in a surge, or in a long run at one node,
    do not count at all. The head that scores lies between the pretrained and the trained one, and
    moves there by steps, which averages out the noise of training.

    Attributes
    ----------
    head
        The head to score with. Each update puts a new one in its place.
    """

    saved = ("_learner", "_examples", "_weights")

    def __init__(self, pretrained: EdgeHead, device: torch.device) -> None:
        self._pretrained = pretrained
        self._trained, self._device = copy.deepcopy(pretrained).to(device), device
        self._learner = Learner(self._trained, rate=_RATE, penalty=0)
        self._examples = Rows(
            features=(np.float16, (memory.WIDTH,)), kind=(np.int64, ()), weight=(np.float32, ())
        )
        self._weights = _flat(pretrained)
        self._blend()

    @property
    def loss(self) -> float:
        """The latest training loss."""
        return self._learner.loss

    @property
    def weights(self) -> Floats:
        """Those of the head to score with. Assign to score with what another has learned."""
        return self._weights

    @weights.setter
    def weights(self, weights: Floats) -> None:
        self._weights = weights.copy()
        self._blend()

    @repeatable()
    def add(
        self, planted: Planted, seen: memory.Seen, surging: Flags, rng: np.random.Generator
    ) -> None:
        """Keep examples from one replay: the planted edges, and real ones by how hard they are."""
        logits = self._trained.reader()(seen.features)[:, : len(KINDS)]
        odds = torch.from_numpy(logits.T.copy()).logsumexp(dim=0).numpy()
        real, step = planted.kind == ORDINARY, seen.stamps["step"]
        # Rapid repeats count for little here, so that one flood is not most of a stretch.
        oddest = np.quantile(
            odds[real], 1 - _DISTRUSTED_SHARE, weights=step[real], method="inverted_cdf"
        )
        odd = real & (odds > max(oddest, _TRUSTED_BELOW))
        trust = np.where(odd, _LEAST_TRUST, 1) * ~surging * ~_in_long_runs(planted.ends, odd)
        examples = Examples(seen.features, planted.kind, planted.weight)
        weight = balanced(examples, step * trust)
        hardness = 0.6 + np.tanh(odds / 2 + 1) / 2
        chance = np.minimum(np.where(real, hardness * step * np.sqrt(trust), 2 * weight), 1)
        kept = np.flatnonzero(rng.random(len(chance)) < chance)
        features = torch.from_numpy(seen.features.take(kept, axis=0))
        self._examples.append(
            features=self._pretrained.standardised(features).half().numpy(),
            kind=planted.kind[kept],
            weight=weight[kept] / chance[kept],
        )

    def fit(self, limit_bytes: int) -> None:
        """Drop the oldest examples past the limit."""
        most = min(limit_bytes // self._examples.row_bytes, _KEPT_EXAMPLES)
        if self._examples.size > most:
            self._examples.remove_first(self._examples.size - most)

    @repeatable()
    def train(self, replays: int, rng: np.random.Generator) -> None:
        """Take steps on the examples kept, in proportion to the replays just added."""
        if not self._examples.size:
            return
        steps = _STEPS_PER_REPLAY * replays
        rows = rng.integers(self._examples.size, size=steps * _BATCH)
        drawn = (self._examples[name].take(rows, axis=0) for name in Examples._fields)
        moved = (torch.from_numpy(column).to(self._device) for column in drawn)
        batches = zip(*(column.split(_BATCH) for column in moved), strict=True)
        for step, (features, kind, weight) in enumerate(batches):
            loss = incident_loss(self._trained.on_standard(features.float()), kind, weight)
            self._learner.step(loss, pace=1 - step / steps)
        aim = (1 - _SHARE) * _flat(self._pretrained) + _SHARE * _flat(self._trained)
        self._weights += _AVERAGING * (aim - self._weights)
        self._blend()

    def load_state_dict(self, state: State) -> None:
        super().load_state_dict(state)
        self._blend()

    @repeatable()
    def _blend(self) -> None:
        self.head = self._pretrained.reader(torch.from_numpy(self._weights))


def _in_long_runs(ends: Keys, odd: Flags) -> Flags:
    """Which odd edges share their source, or their target, with many others."""
    runs = np.zeros(len(odd), np.bool_)
    for end in range(2):
        _, node, edges = np.unique(ends[odd, end], return_inverse=True, return_counts=True)
        runs[odd] |= edges[node] >= _LONG_RUN
    return runs


def _flat(head: EdgeHead) -> Floats:
    return parameters_to_vector(head.parameters()).numpy(force=True)
