"""AddGraph's contextual attention over a node's last few states."""

import torch
from torch import nn

from detectors.nn.dense import EXP, TANH, Array, Dense, dense


class WindowAttention(nn.Module):
    """Blend ``(window, nodes, width)`` past states into ``(nodes, width)``.

    Each past state ``h`` is weighted by the softmax of ``r · tanh(Q h)`` over the window.
    """

    def __init__(self, width: int) -> None:
        super().__init__()
        self.q = Dense(width, width, TANH, bias=False)
        self.r = nn.Parameter(torch.empty(width, 1).uniform_(-(width**-0.5), width**-0.5))

    def forward(self, window: Array) -> Array:
        width = window.shape[-1]
        keys = self.q(window.reshape(-1, width))
        # Adding the bias, which is zero, repeats r across the width. That is quicker than to
        # broadcast each weight afterwards.
        weights = dense(keys, self.r + self.q.bias, self.q.bias, EXP).reshape(window.shape)
        blend: Array = (weights * window).sum(0) / weights.sum(0)
        return blend
