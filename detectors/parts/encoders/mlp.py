"""The encoder that looks at no neighbours."""

from itertools import pairwise

from torch import nn


def mlp(*widths: int, bias: bool = True) -> nn.Sequential:
    """Dense layers of these widths, with a ReLU between each two.

    Examples
    --------
    >>> [type(layer).__name__ for layer in mlp(8, 4, 1)]
    ['Linear', 'ReLU', 'Linear']
    """
    pairs = [(nn.ReLU(), nn.Linear(*each, bias=bias)) for each in pairwise(widths)]
    return nn.Sequential(*[layer for pair in pairs for layer in pair][1:])
