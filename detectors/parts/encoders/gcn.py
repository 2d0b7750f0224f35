"""The plain graph convolutional encoder."""

from itertools import pairwise

from torch import Tensor, nn
from torch_geometric.nn import GCNConv

from detectors.parts.relations.links import propagate


class Convolution(GCNConv):  # type: ignore[misc]
    """torch_geometric's layer on a normalised sparse matrix, propagating on its narrower side."""

    def __init__(self, before: int, after: int, *, bias: bool = True) -> None:
        super().__init__(before, after, normalize=False, bias=bias)

    def forward(self, x: Tensor, adjacency: Tensor) -> Tensor:
        widens = self.in_channels < self.out_channels
        x = self.lin(propagate(adjacency, x)) if widens else propagate(adjacency, self.lin(x))
        return x if self.bias is None else x + self.bias


class Gcn(nn.Module):
    """Layers of these widths on a normalised sparse adjacency, with a ReLU between each two."""

    def __init__(self, *widths: int, bias: bool = True) -> None:
        super().__init__()
        self.layers = nn.ModuleList(Convolution(*each, bias=bias) for each in pairwise(widths))

    def forward(self, x: Tensor, adjacency: Tensor) -> Tensor:
        for number, layer in enumerate(self.layers):
            x = layer(x.relu() if number else x, adjacency)
        return x
