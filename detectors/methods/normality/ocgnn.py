"""OCGNN (Wang et al., One-Class Graph Neural Networks, 2021).

A GraphSAGE encoder with no biases draws most nodes into a small sphere. The paper trains on nodes
known to be normal. Here it trains on all, and the radius leaves a tenth of each window outside.
"""

from torch import Tensor, nn

from detectors.contract import Options
from detectors.parts.encoders.inputs import features
from detectors.parts.objectives.sphere import Sphere
from detectors.parts.relations.links import averaging, propagate
from detectors.windows.contract import Shape
from detectors.windows.method import Method, Rng
from detectors.windows.window import Window

_WIDTH = 32


class OcGnn(Method):
    """Flags nodes that break a pattern which the rest, with their neighbours, keep."""

    rate = 1e-3

    def __init__(self, shape: Shape, options: Options) -> None:
        super().__init__(shape, options)
        self.first = nn.Linear(shape.node_width, 2 * _WIDTH, bias=False)
        self.second = nn.Linear(_WIDTH, 2 * _WIDTH, bias=False)
        self.sphere = Sphere(_WIDTH)

    def loss(self, window: Window, rng: Rng) -> Tensor:
        return self.sphere.loss(self._encode(window))

    def score(self, window: Window, rng: Rng) -> Tensor:
        distances: Tensor = self.sphere(self._encode(window))
        return (distances + self.sphere.squared_radius + 1e-12).log()

    def _encode(self, window: Window) -> Tensor:
        return _sage(self.second(_sage(self.first(features(window)), window).relu()), window)


def _sage(projected: Tensor, window: Window) -> Tensor:
    """Unlike torch_geometric's layer, this averages after the weights, where rows are narrow."""
    own, passed = projected.chunk(2, dim=1)
    return own + propagate(averaging(window), passed)
