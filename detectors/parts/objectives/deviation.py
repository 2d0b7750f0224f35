"""Meta-GDN's deviation loss (Ding et al. 2021)."""

from torch import Tensor

MARGIN = 5.0
"""How many standard deviations above the normal ones an odd item's score should be."""


def deviation_loss(scores: Tensor, y: Tensor, weights: Tensor | None = None) -> Tensor:
    """Hold normal scores at 0, and push odd ones up to the margin and no further.

    An item without a label, whose ``y`` is NaN, counts as normal. The losses are summed under
    ``weights``, or else averaged. The paper estimates the reference mean and deviation from
    standard normal draws, and here they are exactly 0 and 1.

    Examples
    --------
    >>> import torch
    >>> deviation_loss(torch.tensor([9.0, 3.0, -1.0, 1.0]), torch.tensor([1, 1, 0, torch.nan]))
    tensor(1.)
    """
    losses = (MARGIN - scores).relu().where(y == 1, scores.abs())
    return losses.mean() if weights is None else (weights * losses).sum()
