"""DOMINANT (Ding et al., Deep Anomaly Detection on Attributed Networks, SDM 2019).

One GCN code must rebuild both a node's links, by dot products, and its features, by a further
GCN layer. Here the dot products have no sigmoid, so that the error over all pairs is exact with
no dense matrix, and each error is set against its mean in place of a tuned weight.
"""

from torch import Tensor

from detectors.contract import Options
from detectors.parts.encoders.gcn import Gcn
from detectors.parts.encoders.inputs import LENGTH, features
from detectors.parts.objectives.residuals import Decoder, adjacency_errors
from detectors.parts.readouts.errors import blended
from detectors.parts.relations.links import adjacency, degrees, propagate
from detectors.windows.contract import Findings, Shape
from detectors.windows.method import Method, Rng
from detectors.windows.window import Window

_WIDTH = 32


class Dominant(Method):
    """Flags nodes whose links or features their neighbourhood does not explain."""

    def __init__(self, shape: Shape, options: Options) -> None:
        super().__init__(shape, options)
        self.encoder = Gcn(shape.node_width, _WIDTH, _WIDTH)
        self.decoder = Decoder(_WIDTH, shape.node_width)

    def loss(self, window: Window, rng: Rng) -> Tensor:
        structure, attributes = self._errors(window)
        return structure.mean() / (degrees(window).mean() + 1) + attributes.mean() / LENGTH**2

    def score(self, window: Window, rng: Rng) -> Findings:
        structure, attributes = self._errors(window)
        return blended(structure=structure.sqrt(), attributes=attributes.sqrt())

    def _errors(self, window: Window) -> tuple[Tensor, Tensor]:
        x, graph = features(window), adjacency(window)
        z = self.encoder(x, graph)
        # A product of 1 means a link as likely as any, so one network fits windows of every size.
        density = degrees(window).mean() / window.num_nodes
        return adjacency_errors(z * density.sqrt(), window), self.decoder(propagate(graph, z), x)
