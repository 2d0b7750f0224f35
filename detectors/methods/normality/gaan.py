"""GAAN (Chen et al., Generative Adversarial Attributed Network Anomaly Detection, CIKM 2020).

A generator makes features from noise, and a critic that sees no neighbours tells linked pairs of
real nodes from pairs of made ones. Here unlinked pairs count as fakes too, and a node's features
are compared with the nearest of many made ones, not with one drawn at random.
"""

import torch
from torch import Tensor, nn
from torch.nn.functional import softplus

from detectors.contract import Options
from detectors.parts.encoders.inputs import centred, features
from detectors.parts.encoders.mlp import mlp
from detectors.parts.objectives.adversarial import adversarial_loss, noise
from detectors.parts.objectives.structure import non_links, products, some_links
from detectors.parts.readouts.errors import blended
from detectors.parts.relations.links import degrees, link_means, links
from detectors.windows.contract import Findings, Shape
from detectors.windows.method import Method, Rng
from detectors.windows.window import Window

_NOISE, _WIDTH, _PAIRS, _MADE = 16, 32, 512, 128
_DOUBT = 2.0  # codes drawn independently cannot have a negative product on average


class _Critic(nn.Module):
    """The log odds that a pair of feature rows is a real link."""

    def __init__(self, node_width: int) -> None:
        super().__init__()
        self.encoder = mlp(node_width, _WIDTH, _WIDTH)

    def forward(self, pairs: Tensor) -> Tensor:
        one, other = self.encoder(pairs)
        logits: Tensor = (one * other).sum(1)
        return logits - _DOUBT


class Gaan(Method):
    """Flags nodes whose features look made up, or unlike those of nodes that link."""

    def __init__(self, shape: Shape, options: Options) -> None:
        super().__init__(shape, options)
        self.generator = mlp(_NOISE, _WIDTH, shape.node_width)
        self.critic = _Critic(shape.node_width)

    def loss(self, window: Window, rng: Rng) -> Tensor:
        x, real = features(window), some_links(window, rng, _PAIRS)
        made, unlinked = self._made(rng, _PAIRS), x[non_links(window, real[0], rng)]
        fake = torch.cat([made.view(2, _PAIRS // 2, -1), unlinked], dim=1)
        return adversarial_loss(self.critic, x[real], fake)

    def score(self, window: Window, rng: Rng) -> Findings:
        z = self.critic.encoder(x := features(window))
        doubts = softplus(_DOUBT - products(z, links(window)))
        nearest = torch.cdist(x, self._made(rng, _MADE)).amin(1)
        summed = link_means(doubts, window) * degrees(window)
        return blended(structure=summed.sqrt(), attributes=nearest)

    def _made(self, rng: Rng, count: int) -> Tensor:
        """Made rows have the real ones' scale, or length alone would give them away."""
        return centred(self.generator(noise(rng, count, _NOISE)))
