"""AddGraph's contextual attention over a node's last few states."""

import torch
from torch import Tensor, nn


class WindowAttention(nn.Module):
    """Blend ``(nodes, window, width)`` past states into ``(nodes, width)``.

    Each past state ``h`` is weighted by the softmax of ``r · tanh(Q h)`` over the window.
    """

    def __init__(self, width: int) -> None:
        super().__init__()
        self.q = nn.Linear(width, width, bias=False)
        self.r = nn.Linear(width, 1, bias=False)

    def forward(self, window: Tensor) -> Tensor:
        weights = torch.softmax(self.r(torch.tanh(self.q(window))), dim=1)
        return (weights * window).sum(dim=1)
