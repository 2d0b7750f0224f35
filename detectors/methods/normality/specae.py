"""SpecAE (Li et al., Spectral AutoEncoder for Anomaly Detection in Attributed Networks, CIKM 2019).

One autoencoder sees a node alone. Another smooths it with its neighbours and sharpens it back.
The score is the energy of both codes and both errors under a Gaussian mixture. Here nothing is
variational, each error is one log distance, and the mixture is a moving average over windows.
"""

import torch
from torch import Tensor, nn

from detectors.compiled import Ints
from detectors.contract import Options
from detectors.parts.encoders.autoencoder import Autoencoder
from detectors.parts.encoders.inputs import features
from detectors.parts.objectives.mixture import Mixture
from detectors.parts.objectives.residuals import Decoder
from detectors.parts.relations.links import adjacency, propagate
from detectors.windows.contract import Shape
from detectors.windows.method import Method, Rng
from detectors.windows.window import Window

_HIDDEN, _WIDTH, _MIXING, _BATCH = 32, 8, 0.7, 10_000
_ENERGY = 0.01  # much more, and the codes shrink to a point


class SpecAe(Method):
    """Flags nodes that are rare in the whole graph, or for their community."""

    def __init__(self, shape: Shape, options: Options) -> None:
        super().__init__(shape, options)
        self.alone = Autoencoder(shape.node_width, _HIDDEN, _WIDTH)
        self.first, self.second = nn.Linear(shape.node_width, _HIDDEN), nn.Linear(_HIDDEN, _WIDTH)
        self.widen, self.decoder = nn.Linear(_WIDTH, _HIDDEN), Decoder(_HIDDEN, shape.node_width)
        self.mixture = Mixture(2 * _WIDTH + 2)

    def loss(self, window: Window, rng: Rng) -> Tensor:
        z, errors = self._encode(window, rng.permutation(window.num_nodes)[:_BATCH])
        return errors.mean() + _ENERGY * self.mixture.loss(z)

    def score(self, window: Window, rng: Rng) -> Tensor:
        energy: Tensor = self.mixture(self._encode(window, slice(None))[0])
        return (energy - energy.min()).log1p()

    def _encode(self, window: Window, nodes: Ints | slice) -> tuple[Tensor, Tensor]:
        x, graph = features(window), adjacency(window)

        def mixed(h: Tensor, share: float) -> Tensor:
            """A positive share smooths, and a negative one sharpens."""
            return h.lerp(propagate(graph, h), share)

        smooth = mixed(self.second(mixed(self.first(x), _MIXING).relu()), _MIXING)
        sharp = mixed(self.widen(mixed(smooth, -_MIXING)).relu(), -_MIXING)
        alone, own_errors = self.alone(rows := x[nodes])
        errors = torch.stack([own_errors, self.decoder(sharp[nodes], rows)], dim=1)
        return torch.cat([alone, smooth[nodes], errors.log1p()], dim=1), errors
