"""Autoencoders that see one node at a time."""

from torch import Tensor, nn

from detectors.parts.encoders.mlp import mlp
from detectors.parts.objectives.residuals import Decoder


class Autoencoder(nn.Module):
    """One hidden layer on each side of the code. It gives the codes and the squared errors."""

    def __init__(self, row_width: int, hidden: int, width: int) -> None:
        super().__init__()
        self.encoder, self.widen = mlp(row_width, hidden, width), nn.Linear(width, hidden)
        self.decoder = Decoder(hidden, row_width)

    def forward(self, rows: Tensor) -> tuple[Tensor, Tensor]:
        z = self.encoder(rows)
        return z, self.decoder(self.widen(z).relu(), rows)
