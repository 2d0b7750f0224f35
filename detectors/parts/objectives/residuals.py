"""Each node's squared error of reconstruction, exactly, without forming the reconstruction.

``|t - z B|^2 = |t|^2 - 2 z . (t B^T) + z (B B^T) . z``, and every term is as narrow as ``z``.
"""

import torch
from torch import Tensor, nn

from detectors.parts.relations.links import averaging, degrees, propagate
from detectors.windows.window import Window


def rebuilt_lengths(z: Tensor, basis: Tensor) -> Tensor:
    """The squared length of each row of ``z @ basis.T``."""
    return ((z @ (basis.T @ basis)) * z).sum(1)


def adjacency_errors(z: Tensor, window: Window) -> Tensor:
    """The squared length of each row of ``A - z @ z.T``."""
    agreement = (z * propagate(averaging(window), z)).sum(1)
    return (degrees(window) * (1 - 2 * agreement) + rebuilt_lengths(z, z)).clamp(min=0)


class Decoder(nn.Module):
    """A decoder's last layer, which is linear. It gives errors in place of centred rows."""

    def __init__(self, width: int, row_width: int) -> None:
        super().__init__()
        self.basis = nn.Parameter(torch.randn(row_width, width) / (row_width * width) ** 0.5)

    def forward(self, z: Tensor, rows: Tensor) -> Tensor:
        agreement = (z * (rows @ self.basis)).sum(1)
        errors: Tensor = rows.norm(dim=1).square() - 2 * agreement + rebuilt_lengths(z, self.basis)
        return errors.clamp(min=0)
