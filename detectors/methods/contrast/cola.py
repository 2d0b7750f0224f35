"""CoLA (Liu et al., Anomaly Detection on Attributed Networks via Contrastive Learning, 2021).

A node is hidden from a small subgraph drawn around it, and a network learns to tell that subgraph
from another node's. The score is how badly it does so. Here that is a mean of 16 rounds, not 256,
and a walk may visit a node twice.
"""

from torch import Tensor

from detectors.contract import Options
from detectors.parts.objectives.contrast import Matcher, mismatches, subgraphs
from detectors.windows.contract import Shape
from detectors.windows.method import Method, Rng
from detectors.windows.window import Window


class Cola(Method):
    """Flags nodes whose features do not belong among their neighbours'."""

    def __init__(self, shape: Shape, options: Options) -> None:
        super().__init__(shape, options)
        self.context = Matcher(shape.node_width, 32)

    def loss(self, window: Window, rng: Rng) -> Tensor:
        return self.context.loss(window, subgraphs(window, rng))

    def score(self, window: Window, rng: Rng) -> Tensor:
        return mismatches(window, rng, self.context)[0].mean(0)
