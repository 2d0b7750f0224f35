"""A matrix product whose result for a row does not depend on the other rows.

A BLAS picks its order of summation by the size of the batch, which moves the last bits. Online
learning and thresholds blow such differences up, so layers that score edges on arrival use this
product. Gradients are taken on blocks that the data cuts, where the ordinary one is safe.
"""

import numpy as np
import torch
from torch import Tensor

from detectors.compiled import Floats, kernel
from detectors.lanes import LANES, larger, load, multiply_add, splat, store


def exact_matmul(rows: Tensor, weight: Tensor) -> Tensor:
    """``rows @ weight`` for float32 matrices on the CPU, with a multiple of 16 outputs."""
    if torch.is_grad_enabled():
        return rows @ weight
    left, right = (np.ascontiguousarray(each.numpy(force=True)) for each in (rows, weight))
    return torch.from_numpy(exact_layer(left, right, np.zeros(right.shape[1], np.float32), False))


def exact_sum(rows: Tensor) -> Tensor:
    """The sum of each row, whose length is a power of two, always added in the same order."""
    while rows.shape[-1] > 1:
        left, right = rows.chunk(2, dim=-1)
        rows = left + right
    return rows[..., 0]


@kernel
def exact_layer(rows: Floats, weight: Floats, bias: Floats, rectify: bool) -> Floats:
    """``rows @ weight + bias`` on arrays, and then perhaps a ReLU.

    It takes four rows and sixteen outputs at a time, which fills the processor's registers.
    """
    inputs, outputs = weight.shape
    if outputs % (2 * LANES) or rows.shape[1] != inputs:
        raise ValueError("the weight needs a row for each input, and a multiple of 16 columns")
    product = np.empty((len(rows), outputs), np.float32)
    last, least = len(rows) - 1, splat(0 if rectify else -np.inf)
    for i in range(0, len(rows), 4):
        a, b, c, d = i, min(i + 1, last), min(i + 2, last), min(i + 3, last)
        for j in range(0, outputs, 2 * LANES):
            a0 = b0 = c0 = d0 = load(bias, j)
            a1 = b1 = c1 = d1 = load(bias, j + LANES)
            for k in range(inputs):
                w0, w1 = load(weight, k * outputs + j), load(weight, k * outputs + j + LANES)
                x = splat(rows[np.uint64(a), k])
                a0, a1 = multiply_add(x, w0, a0), multiply_add(x, w1, a1)
                x = splat(rows[np.uint64(b), k])
                b0, b1 = multiply_add(x, w0, b0), multiply_add(x, w1, b1)
                x = splat(rows[np.uint64(c), k])
                c0, c1 = multiply_add(x, w0, c0), multiply_add(x, w1, c1)
                x = splat(rows[np.uint64(d), k])
                d0, d1 = multiply_add(x, w0, d0), multiply_add(x, w1, d1)
            for row, low, high in ((a, a0, a1), (b, b0, b1), (c, c0, c1), (d, d0, d1)):
                store(product, row * outputs + j, larger(low, least))
                store(product, row * outputs + j + LANES, larger(high, least))
    return product
