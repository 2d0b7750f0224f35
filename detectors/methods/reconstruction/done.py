"""DONE (Bandyopadhyay et al., Outlier Resistant Unsupervised Deep Architectures, WSDM 2020).

One autoencoder reads a node's links and another its features. Each code should be near the
neighbours', and the two near each other. A node with a large share of an error counts less in
training. Here an adjacency row is hashed to 64 numbers, so that nodes may come and go.
"""

from torch import Tensor

from detectors.contract import Options
from detectors.parts.encoders.views import TwoViews, forgiving_loss
from detectors.parts.readouts.errors import blended
from detectors.windows.contract import Findings, Shape
from detectors.windows.method import Method, Rng
from detectors.windows.window import Window


class Done(Method):
    """Flags nodes with odd links, odd features, or links and features that disagree."""

    def __init__(self, shape: Shape, options: Options) -> None:
        super().__init__(shape, options)
        self.views = TwoViews(shape.node_width, 16)

    def loss(self, window: Window, rng: Rng) -> Tensor:
        return forgiving_loss(*self._errors(window).values())

    def score(self, window: Window, rng: Rng) -> Findings:
        return blended(**self._errors(window))

    def _errors(self, window: Window) -> dict[str, Tensor]:
        by_links, by_features, errors = self.views(window)
        return {**errors, "mismatch": (by_links - by_features).square().sum(1)}
