"""One score from errors of different kinds."""

import torch
from torch import Tensor

from detectors.windows.contract import Findings


def ratio(errors: Tensor) -> Tensor:
    """Errors as multiples of their mean."""
    return errors / (errors.mean() + 1e-12)


def blended(**errors: Tensor) -> Findings:
    """The log of the mean ratio, so no kind leads by its unit. The ratios are published too."""
    ratios = {name: ratio(each).double() for name, each in errors.items()}
    score = torch.stack([*ratios.values()]).mean(0).log1p()
    return Findings(score.numpy(), {name: each.numpy() for name, each in ratios.items()})
