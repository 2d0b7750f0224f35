"""GraphRfi (Zhang et al., GCN-Based User Representation Learning for Robust Recommendation, 2020).

A recommender predicts each rating, and a forest of soft trees judges a user by their vector and
their rating error. Suspects count for less in training the recommender. Here either end may be
the suspect, and each rating is predicted from its ends' other ratings, so none predicts itself.
The part ``rating_error`` is a node's mean squared error, in variances of the window's ratings.
"""

import torch
from torch import Tensor, nn
from torch_geometric.utils import scatter

from detectors.contract import Options
from detectors.parts.encoders.mlp import mlp
from detectors.parts.objectives.labelled import Classifier, labelled_loss
from detectors.windows.contract import Findings, Shape
from detectors.windows.method import Rng
from detectors.windows.window import Window

_WIDTH, _TREES, _DEPTH, _MOST_DEVIATIONS = 8, 5, 3, 5
_SUREST = 7.0  # no log odds can pass the leaves, which move slowly


class GraphRfi(Classifier):
    """The recommender and the forest are trained together."""

    def __init__(self, shape: Shape, options: Options) -> None:
        super().__init__(shape, options)
        self.node, self.rating = nn.Linear(shape.node_width, _WIDTH), nn.Linear(1, _WIDTH)
        self.gate, self.recommender = nn.Linear(_WIDTH, 1), mlp(2 * _WIDTH, _WIDTH, 1)
        self.splits = nn.Linear(3 * _WIDTH + 2, _TREES * (2**_DEPTH - 1))
        self.leaves = nn.Parameter(torch.linspace(-_SUREST, _SUREST, 2**_DEPTH).repeat(_TREES, 1))

    def loss(self, window: Window, rng: Rng) -> Tensor:
        logits, errors = self(window)
        trust = (-logits.detach()).sigmoid()[window.derived(_ratings)[0]].prod(0)
        error: Tensor = (trust * errors).sum() / (trust.sum() + 1e-6)
        return labelled_loss(logits, window.y) + error

    def score(self, window: Window, rng: Rng) -> Findings:
        (logits, errors), ends = self(window), window.derived(_ratings)[0]
        error = scatter(errors.repeat(2), ends.ravel(), dim_size=len(logits), reduce="mean")
        return Findings(logits.double().numpy(), {"rating_error": error.double().numpy()})

    def forward(self, window: Window) -> tuple[Tensor, Tensor]:
        """Each node's log odds, and the squared error of each rating."""
        (ends, rating), count = window.derived(_ratings), window.num_nodes
        h, rated = self.node(window.x).relu(), self.rating(rating)
        own, others = [h], []
        for near, far in (ends, ends.flip(0)):
            rows = (h.index_select(0, far) + rated).relu()
            rows = torch.cat([rows, torch.ones_like(rating)], dim=1) * self.gate(rows).tanh().exp()
            sums = scatter(rows, near, dim_size=count)
            own.append(_mean(sums))
            others.append(_mean(sums.index_select(0, near) - rows))
        errors = (self.recommender(torch.cat(others, dim=1)) - rating).square()
        own += [scatter(errors.detach(), each, 0, count, "mean").log1p() for each in ends]
        return self.forest(torch.cat(own, dim=1)), errors[:, 0]

    def forest(self, z: Tensor) -> Tensor:
        """The log odds of the leaves, weighed by the chance of reaching each."""
        turns = self.splits(z).T.sigmoid().view(_TREES, -1, len(z))
        reach = z.new_ones(_TREES, 1, len(z))
        for turn in turns.split([2**level for level in range(_DEPTH)], dim=1):
            reach = torch.cat([reach * (1 - turn), reach * turn], dim=1)
        return self.leaves.ravel() @ reach.flatten(0, 1) / _TREES


def _mean(sums: Tensor) -> Tensor:
    """Weighted sums over the weights in their last column, drawn to zero where those are few."""
    return sums[:, :-1] / (sums[:, -1:] + 1)


def _ratings(window: Window) -> tuple[Tensor, Tensor]:
    """The ends of the edges that have a rating, and the ratings, standardised."""
    value = window.value[known := window.value.isfinite()].asinh()
    off = value - value.mean()
    rating = (off / (off.square().mean().sqrt() + 1e-6)).clamp(-_MOST_DEVIATIONS, _MOST_DEVIATIONS)
    return window.edge_index[:, known], rating.float()[:, None]
