"""Learning from labels that are few, and often all of one class."""

import torch
from torch import Tensor, nn
from torch.nn.functional import binary_cross_entropy_with_logits

from detectors.windows.contract import Findings
from detectors.windows.method import Rng, Supervised
from detectors.windows.window import Window

_UNLABELLED_WORTH = 2.0  # all the items without a label count as at least this many normal ones


def class_weights(y: Tensor) -> Tensor:
    """Weights that give each class half. Items without a label stand in for normal ones.

    They keep a third of that half however many are labelled normal, because those tend to be
    false alerts, which are nothing like the usual item.

    Examples
    --------
    >>> class_weights(torch.tensor([1, torch.nan, torch.nan]))
    tensor([0.5000, 0.2500, 0.2500])
    """
    odd, unknown = (y == 1).float(), y.isnan().float()
    worth = ((y == 0).sum() / 2).clamp(min=_UNLABELLED_WORTH)
    normal = (y == 0) + unknown * worth / unknown.sum().clamp(min=1)
    return (odd / odd.sum().clamp(min=1) + normal / normal.sum().clamp(min=1)) / 2


def labelled_loss(logits: Tensor, y: Tensor) -> Tensor:
    """Cross-entropy of log odds, under those weights."""
    return binary_cross_entropy_with_logits(
        logits, y.nan_to_num(0), class_weights(y), reduction="sum"
    )


def drawn(y: Tensor, count: int, rng: Rng) -> Tensor:
    """Draw items by those weights, with replacement, for a step on a few of them."""
    weights = class_weights(y).double().numpy()
    return torch.from_numpy(rng.choice(len(y), count, p=weights / weights.sum()))


class Odds(nn.Module):
    """A rising line from some other score to log odds (Platt, 1999)."""

    def __init__(self) -> None:
        super().__init__()
        self.line = nn.Parameter(torch.zeros(2))

    def forward(self, scores: Tensor) -> Tensor:
        """The log odds. The factors let two numbers keep up with a whole network."""
        return scores * (3 * self.line[0]).exp() + 10 * self.line[1]

    def loss(self, scores: Tensor, y: Tensor) -> Tensor:
        """Fit the line, and leave the scores as they are."""
        return labelled_loss(self(scores.detach()), y)


class Classifier(Supervised):
    """A method whose ``forward(window)`` gives log odds, which are trained under that loss."""

    rate, penalty = 1e-2, 1e-3

    def loss(self, window: Window, rng: Rng) -> Tensor:
        return labelled_loss(self(window), window.y)

    def score(self, window: Window, rng: Rng) -> Tensor | Findings:
        logits: Tensor = self(window)
        return logits
