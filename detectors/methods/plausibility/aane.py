"""AANE (Duan et al., ICDM 2020): edges that the rest of the graph makes unlikely.

A graph autoencoder marks each link that is far less likely than its node's others. It does not
learn to rebuild those, and pushes them further down, so odd edges do not shape the codes. Here the
input has a signature of each node, a link is predicted with it hidden, and a later edge is scored
on arrival from its ends' codes.
"""

from torch import Tensor
from torch_geometric.utils import scatter

from detectors.contract import Options
from detectors.parts.encoders.pairs import CODE_WIDTH, PairEncoder
from detectors.parts.objectives.structure import link_loss, products
from detectors.windows.contract import Findings, Shape
from detectors.windows.method import Method, Rng
from detectors.windows.window import Window

_SPREADS, _MARGIN = 1.5, 0.5


class Aane(Method):
    """The marks are made anew at each step."""

    flags, span, code_width, relative = "edges", 6, CODE_WIDTH, False

    def __init__(self, shape: Shape, options: Options) -> None:
        super().__init__(shape, options)
        self.encoder = PairEncoder(shape.node_width)

    def loss(self, window: Window, rng: Rng) -> Tensor:
        real, src, dst = self.encoder.lesson(window, rng)
        chance = products(src, real, dst).sigmoid()
        below = _usual(chance.detach(), real[0]) - chance
        marked = below > _SPREADS * _usual(below.square(), real[0]).sqrt() + 0.05
        push = ((_MARGIN - below).relu() * marked).mean()
        return link_loss(src, window, rng, real[:, ~marked], dst) + push

    def score(self, window: Window, rng: Rng) -> Findings:
        return self.encoder.findings(window)


def _usual(values: Tensor, node: Tensor) -> Tensor:
    """For each link, the mean over its node's links."""
    found: Tensor = scatter(values, node, reduce="mean")[node]
    return found
