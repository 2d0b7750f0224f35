"""Meta-GDN (Ding et al., "Few-shot Network Anomaly Detection via Cross-network Meta-learning",
2021).

A small network on propagated features learns by the deviation loss. Its weights are a start, from
which a few steps on one graph's few labels fit that graph.

Here the auxiliary graphs are past windows, and the target is the newest with a label. A node's own
features are kept beside the propagated ones. A fitted line turns deviations into log odds.
"""

import torch
from torch import Tensor
from torch.func import functional_call
from torch.nn.utils import parameters_to_vector

from detectors.contract import Options
from detectors.parts.encoders.mlp import mlp
from detectors.parts.objectives.deviation import deviation_loss
from detectors.parts.objectives.labelled import Odds, drawn
from detectors.parts.relations.links import adjacency
from detectors.windows.contract import Shape
from detectors.windows.method import Rng, Supervised
from detectors.windows.window import Window

_WIDTH, _BATCH, _INNER_RATE = 32, 64, 0.2


class MetaGdn(Supervised):
    """Flags nodes after a few labels, having learned from earlier windows how to use so few."""

    first_steps, inner_steps = 200, 3
    shift: Tensor
    """What the newest window's labels added to the start."""
    target: Tensor
    """That window's number."""

    def __init__(self, shape: Shape, options: Options) -> None:
        super().__init__(shape, options)
        self.valuator, self.odds = mlp(2 * shape.node_width, _WIDTH, 1), Odds()
        self.register_buffer("shift", torch.zeros_like(self._start()))
        self.register_buffer("target", torch.tensor(0))

    def loss(self, window: Window, rng: Rng) -> Tensor:
        x, y = window.derived(_features), window.y
        support, query = (drawn(y, _BATCH, rng) for _ in range(2))
        weights = start = self._start()
        for _ in range(self.inner_steps):
            loss = deviation_loss(self._value(x[support], weights), y[support])
            weights = weights - _INNER_RATE * torch.autograd.grad(loss, weights)[0]
        if window.number >= self.target and weights.isfinite().all():
            self.target.fill_(window.number)
            self.shift.copy_((weights - start).detach())
        deviations, y = self._value(x[query], weights), y[query]
        return deviation_loss(deviations, y) + self.odds.loss(deviations, y)

    def score(self, window: Window, rng: Rng) -> Tensor:
        return self.odds.forward(self._value(window.derived(_features), self._start() + self.shift))

    def _start(self) -> Tensor:
        return parameters_to_vector(self.valuator.parameters())

    def _value(self, x: Tensor, weights: Tensor) -> Tensor:
        own = dict(self.valuator.named_parameters())
        pieces = zip(own, weights.split([each.numel() for each in own.values()]), strict=True)
        named = {name: piece.view_as(own[name]) for name, piece in pieces}
        found: Tensor = functional_call(self.valuator, named, x)[:, 0]
        return found


def _features(window: Window) -> Tensor:
    return torch.cat([window.x, adjacency(window) @ (adjacency(window) @ window.x)], dim=1)
