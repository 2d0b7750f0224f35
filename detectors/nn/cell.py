"""The temporal cell: one snapshot's step from old node states to new ones."""

from typing import Any

from torch import nn

from detectors.nn.convolution import convolved
from detectors.nn.dense import SIGMOID, TANH, Array, Dense, side_by_side


class GcnGruCell(nn.Module):
    """AddGraph's cell: a GCN over the snapshot, then a GRU.

    Any module can take its place if it is built as ``cell(in_channels, out_channels)`` and
    called as ``cell(x, edge_index, edge_weight, h)``, which is the convention of
    torch_geometric_temporal's recurrent cells.

    Examples
    --------
    >>> import torch
    >>> x = h = torch.zeros(3, 8)
    >>> GcnGruCell(8, 8)(x, torch.tensor([[0, 1], [1, 0]]), torch.ones(2), h).shape
    torch.Size([3, 8])
    """

    def __init__(self, in_channels: int, out_channels: int, layers: int = 2) -> None:
        super().__init__()
        widths = [in_channels] + [out_channels] * (layers - 1)
        self.layers = nn.ModuleList(Dense(width, out_channels, bias=False) for width in widths)
        self.update = Dense(2 * out_channels, out_channels, SIGMOID)
        self.reset = Dense(2 * out_channels, out_channels, SIGMOID)
        self.candidate = Dense(2 * out_channels, out_channels, TANH, bias=False)

    def forward(self, x: Array, edge_index: Any, edge_weight: Array, h: Array) -> Array:
        """Give new states from the inputs ``x`` and the short-term states ``h``."""
        for layer in self.layers:
            x = convolved(layer(x), edge_index, edge_weight)
        both = side_by_side(x, h)
        candidate = self.candidate(side_by_side(x, self.reset(both) * h))
        states: Array = h + self.update(both) * (candidate - h)
        return states
