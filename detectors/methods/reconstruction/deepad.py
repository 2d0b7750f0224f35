"""DeepAD (Zhu et al., Anomaly Detection with Deep Graph Autoencoders on Attributed Networks, 2020).

A graph autoencoder that also keeps proximity: linked nodes are drawn together, and the ones of an
adjacency row weigh more than its zeros. Here they weigh as much in all, whatever the density, and
the error of a row is taken for each of its links, so a hub is not odd for its size alone.
"""

from torch import Tensor

from detectors.contract import Options
from detectors.parts.encoders.gcn import Gcn
from detectors.parts.encoders.inputs import LENGTH, features
from detectors.parts.objectives.residuals import Decoder, rebuilt_lengths
from detectors.parts.objectives.structure import products, some_links
from detectors.parts.readouts.errors import blended
from detectors.parts.relations.links import adjacency, link_means, links, propagate
from detectors.windows.contract import Findings, Shape
from detectors.windows.method import Method, Rng
from detectors.windows.window import Window

_WIDTH, _PROXIMITY = 32, 0.1


class DeepAd(Method):
    """Flags nodes whose links join unlike parts of the graph, or whose features do not fit."""

    def __init__(self, shape: Shape, options: Options) -> None:
        super().__init__(shape, options)
        self.encoder = Gcn(shape.node_width, _WIDTH, _WIDTH)
        self.decoder = Decoder(_WIDTH, shape.node_width)

    def loss(self, window: Window, rng: Rng) -> Tensor:
        z, zeros, attributes = self._encode(window)
        pairs = some_links(window, rng)
        agreement, lengths = products(z, pairs), z.square().sum(1)
        apart = lengths.index_select(0, pairs.flatten()).view(2, -1).sum(0) - 2 * agreement
        ones = ((1 - agreement).square() + _PROXIMITY * apart).sum() / max(len(apart), 1)
        return ones + zeros.mean() + attributes.mean() / LENGTH**2

    def score(self, window: Window, rng: Rng) -> Findings:
        z, zeros, attributes = self._encode(window)
        ones = link_means((1 - products(z, links(window))).square(), window)
        return blended(structure=(ones + zeros).sqrt(), attributes=attributes.sqrt())

    def _encode(self, window: Window) -> tuple[Tensor, Tensor, Tensor]:
        """The codes, their mean squared products with all others, and the features' errors."""
        x, graph = features(window), adjacency(window)
        z = self.encoder(x, graph)
        return z, rebuilt_lengths(z, z) / len(z), self.decoder(propagate(graph, z), x)
