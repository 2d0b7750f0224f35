"""Learning from labels that are few, and often all of one class."""

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits

_UNLABELLED_WORTH = 2.0  # all the items without a label count as this many that are normal


def class_weights(y: Tensor) -> Tensor:
    """Weights that give each class half. Items without a label stand in for normal ones.

    Examples
    --------
    >>> class_weights(torch.tensor([1, torch.nan, torch.nan]))
    tensor([0.5000, 0.2500, 0.2500])
    """
    odd, unknown = (y == 1).float(), y.isnan().float()
    normal = (y == 0) + unknown * _UNLABELLED_WORTH / unknown.sum().clamp(min=1)
    return (odd / odd.sum().clamp(min=1) + normal / normal.sum().clamp(min=1)) / 2


def labelled_loss(logits: Tensor, y: Tensor) -> Tensor:
    """Cross-entropy of log odds, under those weights."""
    return binary_cross_entropy_with_logits(
        logits, y.nan_to_num(0), class_weights(y), reduction="sum"
    )


def drawn(y: Tensor, count: int, rng: np.random.Generator) -> Tensor:
    """Draw items by those weights, with replacement, for a step on a few of them."""
    weights = class_weights(y).double().numpy()
    return torch.from_numpy(rng.choice(len(y), count, p=weights / weights.sum()))
