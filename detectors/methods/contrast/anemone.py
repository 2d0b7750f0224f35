"""ANEMONE (Jin et al., Graph Anomaly Detection with Multi-Scale Contrastive Learning, CIKM 2021).

A hidden node is matched at two scales, by two networks: with its whole subgraph, and with what
the subgraph puts in its own place. Scores that vary between rounds are odder. Here there are 16
rounds, not 256, and a walk may visit a node twice.
"""

from torch import Tensor

from detectors.contract import Options
from detectors.parts.objectives.contrast import Matcher, mismatches, subgraphs
from detectors.windows.contract import Findings, Shape
from detectors.windows.method import Method, Rng
from detectors.windows.window import Window

_CONTEXT = 0.6


class Anemone(Method):
    """Flags nodes that fit their surroundings badly, or only some of them."""

    def __init__(self, shape: Shape, options: Options) -> None:
        super().__init__(shape, options)
        self.context = Matcher(shape.node_width, 32)
        self.patch = Matcher(shape.node_width, 32, places=slice(1))

    def loss(self, window: Window, rng: Rng) -> Tensor:
        drawn = subgraphs(window, rng)
        return self.patch.loss(window, drawn).lerp(self.context.loss(window, drawn), _CONTEXT)

    def score(self, window: Window, rng: Rng) -> Findings:
        context, patch = mismatches(window, rng, self.context, self.patch).double()
        rounds = patch.lerp(context, _CONTEXT)
        parts = {"context": context.mean(0).numpy(), "patch": patch.mean(0).numpy()}
        return Findings((rounds.mean(0) + rounds.std(0)).numpy(), parts)
