"""A dense layer, which takes tensors for training and plain arrays for scoring.

A BLAS picks its order of summation by the size of the batch, which moves the last bits. Online
learning and thresholds blow such differences up. So on arrays the product is a kernel whose result
for a row does not depend on the other rows. At these widths it is also several times faster.
"""

import math
from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np
import torch
from torch import Tensor, nn

from detectors.compiled import Floats, inlined, kernel
from detectors.lanes import LANES, halved, larger, load, multiply_add, prefetch, store

Array = TypeVar("Array", Tensor, Floats)
"""What a network is given, it gives back. Only tensors carry gradients."""

_LOG2_E = math.log2(math.e)


NOTHING, RELU, SIGMOID, TANH, EXP = range(5)
"""What may be applied to a layer's sums."""

_ON_TENSORS = (torch.positive, torch.relu, torch.sigmoid, torch.tanh, torch.exp)


def dense(rows: Array, weight: Any, bias: Any, then: int = NOTHING) -> Array:
    """``then(rows @ weight + bias)`` in float32. On arrays, the outputs come in eights."""
    if isinstance(rows, np.ndarray):
        return (_narrow if len(bias) % (2 * LANES) else _wide)(rows, weight, bias, then)
    return _ON_TENSORS[then](torch.addmm(bias, rows, weight))


def side_by_side(left: Array, right: Array) -> Array:
    """Join the columns of two matrices of one shape, whose width is a multiple of 8."""
    if isinstance(left, np.ndarray):
        return _side_by_side(left, right)
    return torch.cat([left, right], dim=1)


class Dense(nn.Module):
    """A layer with its own weights.

    Examples
    --------
    >>> from detectors.nn.arrays import on_arrays
    >>> layer, rows = Dense(3, 8, TANH), torch.randn(5, 3)
    >>> np.allclose(on_arrays(layer)(rows.numpy()), layer(rows).detach(), atol=1e-5)
    True
    """

    bias: Tensor

    def __init__(
        self, inputs: int, outputs: int, then: int = NOTHING, *, bias: bool = True
    ) -> None:
        super().__init__()
        self._then, bound = then, inputs**-0.5
        self.weight = nn.Parameter(torch.empty(inputs, outputs).uniform_(-bound, bound))
        if bias:
            self.bias = nn.Parameter(torch.empty(outputs).uniform_(-bound, bound))
        else:
            self.register_buffer("bias", torch.zeros(outputs), persistent=False)

    def forward(self, rows: Array) -> Array:
        return dense(rows, self.weight, self.bias, self._then)


@inlined
def _applied(sums: Any, then: int) -> Any:
    if then <= RELU:
        return larger(sums, 0) if then else sums
    falling = halved(larger(sums * (_LOG2_E * (-1 if then == EXP else then - 1)), -40))
    if then == EXP:
        return falling
    return 1 / (1 + falling) if then == SIGMOID else 2 / (1 + falling) - 1


def _product(width: int) -> Callable[[Floats, Floats, Floats, int], Floats]:
    """It takes six rows and so many outputs at a time, which fills the processor's registers."""

    def product(rows: Floats, weight: Floats, bias: Floats, then: int) -> Floats:
        inputs, outputs = weight.shape
        if outputs % width or rows.shape[1] != inputs:
            raise ValueError("the weight needs a row for each input, and a multiple of 8 columns")
        out = np.empty((len(rows), outputs), np.float32)
        for i in range(0, len(rows) - 5, 6):
            for at in range((i + 6) * inputs, (i + 12) * inputs, 2 * LANES):
                prefetch(rows, at)
            for j in range(0, outputs, width):
                a = b = c = d = e = f = load(bias, j, width)
                for k in range(inputs):
                    w = load(weight, k * outputs + j, width)
                    a, b = multiply_add(rows[i, k], w, a), multiply_add(rows[i + 1, k], w, b)
                    c, d = multiply_add(rows[i + 2, k], w, c), multiply_add(rows[i + 3, k], w, d)
                    e, f = multiply_add(rows[i + 4, k], w, e), multiply_add(rows[i + 5, k], w, f)
                for row, sums in enumerate((a, b, c, d, e, f)):
                    store(out, (i + row) * outputs + j, _applied(sums, then))
        for i in range(len(rows) // 6 * 6, len(rows)):
            for j in range(0, outputs, width):
                sums = load(bias, j, width)
                for k in range(inputs):
                    sums = multiply_add(rows[i, k], load(weight, k * outputs + j, width), sums)
                store(out, i * outputs + j, _applied(sums, then))
        return out

    product.__qualname__ += str(width)  # or numba's cache would mix the two up
    return kernel(product)


_narrow, _wide = _product(LANES), _product(2 * LANES)


@kernel
def _side_by_side(left: Floats, right: Floats) -> Floats:
    width = left.shape[1]
    both = np.empty((len(left), 2 * width), np.float32)
    for i in range(len(left)):
        for at in range(0, width, LANES):
            store(both, 2 * i * width + at, load(left, i * width + at))
            store(both, (2 * i + 1) * width + at, load(right, i * width + at))
    return both
