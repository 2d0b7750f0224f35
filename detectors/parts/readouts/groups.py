"""Scoring groups from rows of a fixed length, within which every pair may meet."""

from abc import abstractmethod

import torch
from torch import Tensor

from detectors.parts.objectives.labelled import drawn, labelled_loss
from detectors.windows.contract import Findings
from detectors.windows.method import Rng, Supervised
from detectors.windows.window import Window

_DRAWN, _CHUNK = 32, 512


class GroupMethod(Supervised):
    """Trains on a few groups a step and scores a chunk at a time, so that pairs stay few."""

    flags, span, first_steps = "groups", None, 200

    @abstractmethod
    def logits(self, window: Window, groups: Tensor) -> Tensor:
        """The log odds of some groups."""

    def loss(self, window: Window, rng: Rng) -> Tensor:
        groups = drawn(window.y, _DRAWN, rng)
        return labelled_loss(self.logits(window, groups), window.y[groups].nan_to_num(0))

    def score(self, window: Window, rng: Rng) -> Tensor | Findings:
        chunks = torch.arange(window.num_groups).split(_CHUNK)
        return torch.cat([self.logits(window, each) for each in chunks])


def trimmed(rows: Tensor) -> tuple[Tensor, Tensor]:
    """Padded rows less the columns that are all padding, and which places are filled."""
    rows = rows[:, : int((rows >= 0).sum(1).max())]
    return rows, rows >= 0
