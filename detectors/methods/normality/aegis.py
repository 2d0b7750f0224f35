"""AEGIS (Ding et al., Inductive Anomaly Detection on Attributed Networks, IJCAI 2020).

An autoencoder attends to a node's differences from those one and two hops away, and then to the
hops. A critic learns to tell its codes from a generator's. Here both stages train at once, on a
few neighbours drawn for each hop. Half the fakes are wide noise, since a critic that its
generator has caught up with knows nothing of what is rare.
"""

import torch
from torch import Tensor, nn

from detectors.contract import Options
from detectors.parts.encoders.inputs import features
from detectors.parts.encoders.mlp import mlp
from detectors.parts.objectives.adversarial import adversarial_loss, noise
from detectors.parts.objectives.residuals import Decoder
from detectors.parts.readouts.attention import AttentionPool
from detectors.parts.relations.links import random_neighbours
from detectors.windows.contract import Shape
from detectors.windows.method import Method, Rng
from detectors.windows.window import Window

_WIDTH, _HOPS, _DRAWN, _BATCH, _ROUNDS = 16, 2, 4, 1024, 4


class Aegis(Method):
    """Flags nodes whose codes lie where few others do."""

    def __init__(self, shape: Shape, options: Options) -> None:
        super().__init__(shape, options)
        self.project = nn.Linear(shape.node_width, 2 * _WIDTH)
        self.neighbours, self.hops = AttentionPool(_WIDTH), AttentionPool(_WIDTH)
        self.decoder = Decoder(_WIDTH, shape.node_width)
        self.generator, self.critic = mlp(_WIDTH, 32, _WIDTH), mlp(_WIDTH, 64, 1)

    def loss(self, window: Window, rng: Rng) -> Tensor:
        x, nodes = features(window), torch.from_numpy(rng.integers(window.num_nodes, size=_BATCH))
        z = self._encode(self.project(x), nodes, window, rng)
        made, plain = noise(rng, 2, _BATCH // 2, _WIDTH)
        fake = torch.cat([self.generator(made), plain * noise(rng, len(plain), 1).abs().exp()])
        game = adversarial_loss(self.critic, _standardised(z.detach()), fake)
        errors: Tensor = self.decoder(z, x[nodes])
        return errors.mean() + game

    def score(self, window: Window, rng: Rng) -> Tensor:
        projected, nodes = self.project(features(window)), torch.arange(window.num_nodes)
        codes = (self._encode(projected, nodes, window, rng) for _ in range(_ROUNDS))
        return -torch.cat([self.critic(_standardised(z)) for z in codes], dim=1).mean(1)

    def _encode(self, projected: Tensor, nodes: Tensor, window: Window, rng: Rng) -> Tensor:
        (own, compared), reached, hops = projected.chunk(2, dim=1), nodes.repeat(_DRAWN, 1).T, []
        for _ in range(_HOPS):
            reached = random_neighbours(window, reached, rng)
            differences = compared[nodes, None] - compared[reached]
            hops.append(nn.functional.elu(own[nodes] + self.neighbours.padded(differences)))
        return self.hops.padded(torch.stack(hops, dim=1))


def _standardised(z: Tensor) -> Tensor:
    return (z - z.mean(0)) / (z.std(0, correction=0) + 1e-3)
