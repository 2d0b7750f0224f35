"""AddGraph's edge score."""

from typing import Any

import torch
from torch import nn

from detectors.nn.dense import Array, dense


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

    def read(self, states: Array, features: Array) -> Array:
        """Give ``h`` from ``(..., width)`` states and ``(..., features)`` features."""
        rows = features.reshape(-1, features.shape[-1])
        projected = dense(rows, self.projection, self.offset)
        return states + projected.reshape(states.shape)

    def forward(self, h_src: Array, h_dst: Array) -> Array:
        joined: Any = self.a * h_src + self.b * h_dst
        score: Array = self.beta * ((joined * joined).sum(-1) - self.mu)
        return score
