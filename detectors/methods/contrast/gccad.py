"""GCCAD (Chen et al., Graph Contrastive Coding for Anomaly Detection, 2022).

A link predictor weakens suspect links before neighbours are averaged. Ordinary nodes are then
drawn towards one vector for the whole graph, which attends to them and is carried between
windows. Here there is one layer, links are weakened and not cut, and the stand-ins for anomalies
are nodes given another's features, often stretched, rather than nodes from another cluster.
"""

import math

import torch
from torch import Tensor, nn
from torch.nn.functional import normalize, softplus

from detectors.contract import Options
from detectors.parts.encoders.inputs import features
from detectors.parts.encoders.mlp import mlp
from detectors.parts.objectives.adversarial import noise
from detectors.parts.objectives.structure import link_loss, some_links
from detectors.parts.relations.links import random_neighbours
from detectors.windows.contract import Shape
from detectors.windows.method import Method, Rng
from detectors.windows.window import Window

_WIDTH, _DRAWN, _BATCH, _TEMPERATURE = 32, 8, 1024, 0.1


class Gccad(Method):
    """Flags nodes that are far from the context of the whole graph."""

    context: Tensor

    def __init__(self, shape: Shape, options: Options) -> None:
        super().__init__(shape, options)
        self.project = nn.Linear(shape.node_width, _WIDTH, bias=False)
        self.update = mlp(2 * _WIDTH, _WIDTH, _WIDTH)
        self.register_buffer("context", torch.zeros(_WIDTH))

    def loss(self, window: Window, rng: Rng) -> Tensor:
        h = self.project(features(window))
        nodes, donors = torch.from_numpy(rng.integers(len(h), size=(2, _BATCH)))
        around = _around(h, nodes, window, rng)
        moved = h[donors] * (noise(rng, _BATCH, 1).abs() / 2).exp()
        real, fake = self._encode(h[nodes], around), self._encode(moved, around)
        context = self._attend(real)
        self.context = context.detach().nan_to_num()
        odd = (fake @ context / _TEMPERATURE).logsumexp(0) - math.log(_BATCH)
        contrast = softplus(odd - real @ context / _TEMPERATURE).mean()
        return contrast + link_loss(h, window, rng, some_links(window, rng, 4 * _BATCH))

    def score(self, window: Window, rng: Rng) -> Tensor:
        h = self.project(features(window))
        runs = torch.arange(len(h)).split(_BATCH)
        z = torch.cat([self._encode(h[each], _around(h, each, window, rng)) for each in runs])
        return -(z @ self._attend(z))

    def _encode(self, own: Tensor, around: Tensor) -> Tensor:
        kept = (own[:, None] * around).sum(2, keepdim=True).sigmoid()
        return normalize(self.update(torch.cat([own, (kept * around).mean(1)], dim=1)))

    def _attend(self, z: Tensor) -> Tensor:
        return normalize((z @ self.context).softmax(0) @ z, dim=0)


def _around(h: Tensor, nodes: Tensor, window: Window, rng: Rng) -> Tensor:
    drawn = random_neighbours(window, nodes.repeat_interleave(_DRAWN), rng)
    return h.index_select(0, drawn).view(len(nodes), _DRAWN, -1)
