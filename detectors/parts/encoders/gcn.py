"""The plain graph convolutional encoder."""

from itertools import pairwise

from torch import Tensor, nn
from torch_geometric.nn import GCNConv


class Gcn(nn.Module):
    """Layers of these widths on a normalised sparse adjacency, with a ReLU between each two."""

    def __init__(self, *widths: int, bias: bool = True) -> None:
        super().__init__()
        self.layers = nn.ModuleList(
            GCNConv(*each, normalize=False, bias=bias) for each in pairwise(widths)
        )

    def forward(self, x: Tensor, adjacency: Tensor) -> Tensor:
        for number, layer in enumerate(self.layers):
            x = layer(x.relu() if number else x, adjacency)
        return x
