"""Pooling that learns which rows matter."""

from torch import Tensor, nn
from torch_geometric.utils import scatter, softmax


class AttentionPool(nn.Module):
    """A weighted mean of rows, with the weights from a small network."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.gate = nn.Sequential(nn.Linear(width, width), nn.Tanh(), nn.Linear(width, 1, False))

    def forward(self, rows: Tensor, owner: Tensor, count: int) -> Tensor:
        """One vector for each of ``count`` owners. Rows whose owner is -1 are left out."""
        weight = softmax(self.gate(rows), owner + 1, num_nodes=count + 1)
        found: Tensor = scatter(weight * rows, owner + 1, dim_size=count + 1)[1:]
        return found

    def padded(self, rows: Tensor, present: Tensor | None = None) -> Tensor:
        """The same over the last axis but one. With no row ``present``, the result is zero."""
        logits: Tensor = self.gate(rows)
        if present is not None:
            logits, rows = logits.masked_fill(~present[..., None], -1e9), rows * present[..., None]
        return (logits.softmax(-2) * rows).sum(-2)
