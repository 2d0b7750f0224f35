"""The smallest sphere that holds most codes (Ruff et al., Deep One-Class Classification, 2018)."""

import torch
from torch import Tensor, nn


class Sphere(nn.Module):
    """The centre is the mean of the first codes. The radius leaves a share of them outside.

    The encoder should have no biases, or it can learn to put everything at the centre.
    """

    centre: Tensor
    squared_radius: Tensor
    placed: Tensor

    def __init__(self, width: int, *, outside: float = 0.1, pace: float = 1.0) -> None:
        """With a ``pace`` below 1, the radius moves only so far to each step's quantile."""
        super().__init__()
        self.outside, self.pace = outside, pace
        self.register_buffer("centre", torch.zeros(width))
        self.register_buffer("squared_radius", torch.zeros(()))
        self.register_buffer("placed", torch.tensor(False))

    def forward(self, z: Tensor) -> Tensor:
        """Each code's squared distance from the centre."""
        return (z - self.centre).square().sum(1)

    def loss(self, z: Tensor) -> Tensor:
        """The soft-boundary loss. It also moves the radius."""
        if len(z) and z.isfinite().all():
            with torch.no_grad():
                self.centre = self.centre if self.placed else z.mean(0)
                reach = self(z).quantile(1 - self.outside, interpolation="lower")
                self.squared_radius = self.squared_radius.lerp(
                    reach, self.pace if self.placed else 1.0
                )
                self.placed.fill_(True)
        beyond: Tensor = (self(z) - self.squared_radius).relu()
        return self.squared_radius + beyond.mean() / self.outside
