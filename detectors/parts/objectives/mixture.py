"""Energy under a Gaussian mixture that is learned with the codes (Zong et al., DAGMM, 2018)."""

import torch
from torch import Tensor, nn

from detectors.parts.encoders.mlp import mlp

_RIDGE, _PENALTY = 1e-3, 0.005


class Mixture(nn.Module):
    """A small network shares each code among the components, and their moments follow from that.

    Scores use moving averages of the moments, so one odd window does not explain itself away.
    Codes should be narrow: the cost is codes x components x width squared.
    """

    moments: Tensor

    def __init__(self, width: int, components: int = 4, *, pace: float = 0.2) -> None:
        super().__init__()
        self.membership, self.pace = mlp(width, 16, components), pace
        # Each component's sum of [1, z] times itself holds its mass, mean and second moment.
        self.register_buffer("moments", torch.eye(width + 1).double().repeat(components, 1, 1))
        self.moments /= components

    def forward(self, z: Tensor) -> Tensor:
        """Each code's energy, which is its negative log density but for a constant."""
        return _energy(z, self.moments)[0]

    def loss(self, z: Tensor) -> Tensor:
        """Mean energy under these codes' own mixture, and a penalty on thin components.

        It also moves the averages.
        """
        shares = self.membership(z).softmax(1).double() + 1e-6
        rows = nn.functional.pad(z, (1, 0), value=1).double()
        moments = torch.stack([(rows * each[:, None]).T @ rows for each in shares.T]) / len(z)
        if moments.isfinite().all():
            self.moments = self.moments.lerp(moments.detach(), self.pace)
        energy, variances = _energy(z, moments)
        return energy.mean() + _PENALTY * variances.reciprocal().mean().float()


def _energy(z: Tensor, moments: Tensor) -> tuple[Tensor, Tensor]:
    mass, identity = moments[:, 0, 0], torch.eye(z.shape[1]).double()
    mean, second = moments[:, :1, 1:] / mass[:, None, None], moments[:, 1:, 1:]
    covariance = second / mass[:, None, None] - mean.mT @ mean + _RIDGE * identity
    root = torch.linalg.cholesky_ex(covariance).L
    whitening = torch.linalg.solve_triangular(root, identity, upper=False).mT.float()
    distance = ((z - mean.float()) @ whitening).square().sum(2)
    height = (mass.log() - root.diagonal(dim1=1, dim2=2).log().sum(1)).float()
    return -(height[:, None] - distance / 2).logsumexp(0), covariance.diagonal(dim1=1, dim2=2)
