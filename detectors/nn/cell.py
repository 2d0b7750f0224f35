"""The temporal cell: one snapshot's step from old node states to new ones."""

import warnings

import torch
from torch import Tensor, nn

with warnings.catch_warnings():
    # torch_geometric's own use of torch.jit is nothing that our users can act on.
    warnings.filterwarnings("ignore", message=".*torch.jit.script")
    from torch_geometric.nn import GCNConv
    from torch_geometric.nn.conv.gcn_conv import gcn_norm


class GcnGruCell(nn.Module):
    """AddGraph's cell: a GCN over the snapshot, then a GRU.

    Any module can take its place if it is built as ``cell(in_channels, out_channels)`` and
    called as ``cell(x, edge_index, edge_weight, h)``, which is the convention of
    torch_geometric_temporal's recurrent cells.

    Examples
    --------
    >>> x = h = torch.zeros(3, 4)
    >>> GcnGruCell(4, 4)(x, torch.tensor([[0, 1], [1, 0]]), torch.ones(2), h).shape
    torch.Size([3, 4])
    """

    def __init__(self, in_channels: int, out_channels: int, layers: int = 2) -> None:
        super().__init__()
        self.convolutions = nn.ModuleList(
            GCNConv(width, out_channels, normalize=False, bias=False)
            for width in [in_channels] + [out_channels] * (layers - 1)
        )
        self.gates = nn.Linear(2 * out_channels, 2 * out_channels)
        self.candidate = nn.Linear(2 * out_channels, out_channels, bias=False)

    def forward(self, x: Tensor, edge_index: Tensor, edge_weight: Tensor, h: Tensor) -> Tensor:
        """Give new states from the inputs ``x`` and the short-term states ``h``."""
        # A snapshot has no self-loops, so adding them needs none of gcn_norm's searching.
        edge_index = torch.cat([edge_index, torch.arange(len(x)).expand(2, -1)], dim=1)
        edge_weight = torch.cat([edge_weight, torch.ones(len(x))])
        edge_index, edge_weight = gcn_norm(edge_index, edge_weight, len(x), add_self_loops=False)
        for convolution in self.convolutions:
            x = torch.relu(convolution(x, edge_index, edge_weight))
        update, reset = torch.sigmoid(self.gates(torch.cat([x, h], dim=1))).chunk(2, dim=1)
        candidate = torch.tanh(self.candidate(torch.cat([x, reset * h], dim=1)))
        return torch.lerp(h, candidate, update)
