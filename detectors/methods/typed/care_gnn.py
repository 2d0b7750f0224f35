"""CARE-GNN (Dou et al., Enhancing GNN-based Fraud Detectors against Camouflaged Fraudsters, 2020).

Fraudsters hide among honest peers. So in each relation a node hears only from the share of its
peers that a simple predictor finds most like it. That share rises while the kept peers come
closer, and otherwise falls. Here it moves at each training step, and its rest is not final.
"""

import torch
from torch import Tensor, nn

from detectors.contract import Options
from detectors.parts.encoders.relational import linears, summed
from detectors.parts.objectives.labelled import Classifier, labelled_loss
from detectors.parts.relations.typed import RELATIONS, Relation, relations
from detectors.windows.contract import Shape
from detectors.windows.method import Rng
from detectors.windows.window import Window

_WIDTH, _STEP, _LEAST_SHARE, _REWARDS = 16, 0.02, 0.1, 10


class CareGnn(Classifier):
    """``h = relu(W x + sum_r share_r . W_r mean of the kept peers in r)``."""

    shares: Tensor
    distances: Tensor
    rewards: Tensor

    def __init__(self, shape: Shape, options: Options) -> None:
        super().__init__(shape, options)
        self.predictor = nn.Linear(shape.node_width, 1)
        self.own, self.head = nn.Linear(shape.node_width, _WIDTH), nn.Linear(_WIDTH, 1)
        self.maps = linears(RELATIONS, shape.node_width, _WIDTH)
        self.register_buffer("shares", torch.full((RELATIONS,), 0.5))
        self.register_buffer("distances", torch.zeros(RELATIONS))
        self.register_buffer("rewards", torch.zeros(RELATIONS, _REWARDS))

    def loss(self, window: Window, rng: Rng) -> Tensor:
        guesses = self.predictor(window.x)[:, 0]
        return super().loss(window, rng) + 2 * labelled_loss(guesses, window.y)

    def forward(self, window: Window) -> Tensor:
        guesses = self.predictor(window.x)[:, 0].detach().sigmoid()
        graphs, heard = relations(window), []
        for number, each in graphs.items():
            distance = (guesses[each.node] - guesses[each.peer]).abs()
            weights = self.closest(each, distance, share := float(self.shares[number]))
            heard.append(share * self.maps[number](each.weighted(window.x, weights)))
            if self.training:
                self._reinforce(number, (weights * distance).sum() / weights.sum())
        logits: Tensor = self.head(summed(self.own(window.x), heard, graphs).relu())[:, 0]
        return logits

    def closest(self, relation: Relation, distance: Tensor, share: float) -> Tensor:
        """Weights that average the closest share of each node's peers."""
        row, place = relation.row, torch.empty_like(relation.row)
        order = ((row << 20) + (distance * (2**20 - 1)).long()).argsort(stable=True)
        place[order] = torch.arange(len(row)) - relation.starts[row]
        kept = (share * relation.sizes).ceil()[row]
        return (place < kept) / kept

    def _reinforce(self, number: int, distance: Tensor) -> None:
        """Move a share, unless its latest rewards nearly cancel."""
        rewards = self.rewards[number]
        rewards[:] = torch.cat([rewards[1:], (self.distances[number] >= distance)[None] * 2 - 1])
        self.distances[number] = distance
        if rewards[0] == 0 or rewards.sum().abs() > 2:
            self.shares[number] = (self.shares[number] + _STEP * rewards[-1]).clamp(_LEAST_SHARE, 1)
