"""GEPC (Markovitz et al., CVPR 2020): short sequences of poses that fit no usual movement.

An autoencoder passes messages between the joints of each frame, on a learned graph and on one
that attention infers, and then convolves in time. Its codes are softly clustered, and a sequence
is as odd as its shares of the clusters are unlikely. Here a frame is one of a group's last events,
and the joints are learned mixtures of its vector. The mixture over the shares has a fixed size,
and also sees the reconstruction error.
"""

import torch
from torch import Tensor, nn

from detectors.contract import Options
from detectors.parts.encoders.mlp import mlp
from detectors.parts.objectives.mixture import Mixture
from detectors.parts.relations.sequences import gaps, sequences
from detectors.windows.contract import Shape
from detectors.windows.method import Method, Rng
from detectors.windows.window import Window

_FRAMES, _JOINTS, _WIDTH, _CODE, _CLUSTERS, _BATCH, _CHUNK = 12, 4, 8, 8, 6, 64, 4096


class Gepc(Method):
    """A frame also has the wait since the one before."""

    flags, span, rate = "groups", None, 1e-2

    def __init__(self, shape: Shape, options: Options) -> None:
        super().__init__(shape, options)
        self.joints = nn.Linear(shape.edge_width + 1, _JOINTS * _WIDTH)
        self.skeleton, self.ask = nn.Parameter(torch.eye(_JOINTS)), nn.Linear(_WIDTH, _WIDTH)
        self.space = nn.Linear(2 * _WIDTH, _WIDTH)
        self.time = nn.Conv1d(_JOINTS * _WIDTH, 2 * _WIDTH, 3, stride=2, padding=1)
        self.code = nn.Linear(_FRAMES * _WIDTH, _CODE)
        self.decoder = mlp(_CODE, 4 * _WIDTH, _FRAMES * (shape.edge_width + 1))
        self.centres, self.mixture = nn.Linear(_CODE, _CLUSTERS), Mixture(_CLUSTERS + 1)

    def forward(self, window: Window, rows: Tensor) -> tuple[Tensor, Tensor]:
        """Some sequences' shares of the clusters, and their errors in reconstruction."""
        present = (rows >= 0)[..., None]
        x = torch.cat([window.edge_x[rows], gaps(window)[rows, None]], 2) * present
        h = self.joints(x).unflatten(2, (_JOINTS, _WIDTH)).transpose(1, 2)
        inferred = (self.ask(h).flatten(2) @ h.flatten(2).mT / _FRAMES).softmax(2)
        heard = [(each @ h.flatten(2)).view_as(h) for each in (self.skeleton, inferred)]
        h = self.space(torch.cat(heard, 3)).relu()
        z = self.code(self.time(h.mT.flatten(1, 2)).relu().flatten(1))
        missed = (self.decoder(z).view_as(x) - x).square() * present
        return self.centres(z).softmax(1), missed.mean(2).sum(1, True) / present.sum(1)

    def loss(self, window: Window, rng: Rng) -> Tensor:
        if not window.num_groups:
            return torch.zeros(())
        rows = sequences(window, _FRAMES)[rng.permutation(window.num_groups)[:_BATCH]]
        shares, error = self(window, rows)
        target = nn.functional.normalize(shares.square() / (shares.sum(0) + 1e-6), 1).detach()
        sharpness = nn.functional.kl_div((shares + 1e-6).log(), target, reduction="batchmean")
        rebuilding: Tensor = error.mean()
        return rebuilding + 0.1 * sharpness + self.mixture.loss(_joined(shares, error).detach())

    def score(self, window: Window, rng: Rng) -> Tensor:
        if not window.num_groups:
            return torch.zeros(0)
        chunks = sequences(window, _FRAMES).split(_CHUNK)
        return torch.cat([self.mixture(_joined(*self(window, each))) for each in chunks]).arcsinh()


def _joined(shares: Tensor, error: Tensor) -> Tensor:
    return torch.cat([shares, error.log1p()], 1)
