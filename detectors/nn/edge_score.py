"""AddGraph's edge score."""

import torch
from torch import Tensor, nn

from detectors.nn.exact import exact_matmul, exact_sum


class EdgeScore(nn.Module):
    """``beta * (|a * h_src + b * h_dst|² - mu)``: the paper's score before its sigmoid.

    The sigmoid keeps the order of scores, but would round the oddest edges to the same 1.

    A state that moves only when its node is touched cannot show idleness. So ``h`` is the
    state plus a projection of the node's current features, which starts at zero.
    """

    def __init__(self, width: int, features: int, *, beta: float = 1.0, mu: float = 0.3) -> None:
        super().__init__()
        self.beta, self.mu = beta, mu
        self.a = nn.Parameter(torch.ones(width))
        self.b = nn.Parameter(torch.ones(width))
        self.projection = nn.Parameter(torch.zeros(features, width))
        # Around zero, the square would make a feature's rise and its fall look alike.
        self.offset = nn.Parameter(torch.full((width,), 0.25))

    def read(self, states: Tensor, features: Tensor) -> Tensor:
        """Give ``h`` from ``(..., width)`` states and ``(..., features)`` features."""
        projected = exact_matmul(features.flatten(end_dim=-2), self.projection)
        return states + projected.view_as(states) + self.offset

    def forward(self, h_src: Tensor, h_dst: Tensor) -> Tensor:
        joined = self.a * h_src + self.b * h_dst
        return self.beta * (exact_sum(joined * joined) - self.mu)
