"""ARGA (Pan et al., IJCAI 2018): edges that a regularised graph autoencoder finds unlikely.

A critic tells the codes from Gaussian noise, and the encoder must fool it as well as rebuild the
links. The paper gives embeddings only. Here the input has a signature of each node, the noise is
narrower, a link is predicted with it hidden, and a later edge is scored on arrival.
"""

import torch
from torch import Tensor

from detectors.contract import Options
from detectors.parts.encoders.mlp import mlp
from detectors.parts.encoders.pairs import CODE_WIDTH, WIDTH, PairEncoder
from detectors.parts.objectives.adversarial import adversarial_loss
from detectors.parts.objectives.structure import link_loss
from detectors.windows.contract import Findings, Shape
from detectors.windows.method import Method, Rng
from detectors.windows.window import Window

_DRAWN, _SPREAD, _GAME = 512, 0.3, 0.1


class Arga(Method):
    """The critic sees a sample of the nodes at each step."""

    flags, span, code_width, relative = "edges", 6, CODE_WIDTH, False

    def __init__(self, shape: Shape, options: Options) -> None:
        super().__init__(shape, options)
        self.encoder, self.critic = PairEncoder(shape.node_width), mlp(WIDTH, 32, 1)

    def loss(self, window: Window, rng: Rng) -> Tensor:
        real, src, dst = self.encoder.lesson(window, rng)
        codes = src[rng.integers(len(src), size=_DRAWN), :WIDTH]
        noise = torch.from_numpy(rng.normal(0, _SPREAD, codes.shape)).float()
        game = adversarial_loss(self.critic, noise, codes)
        return link_loss(src, window, rng, real, dst) + _GAME * game

    def score(self, window: Window, rng: Rng) -> Findings:
        return self.encoder.findings(window)
