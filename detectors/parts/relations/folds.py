"""A window with some of its pairs hidden, so that no edge vouches for itself.

An encoder that has seen an edge makes its ends alike, and most of all if they have few others.
"""

from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from detectors.compiled import pair_key
from detectors.windows.window import Window

FOLDS = 4


def fold_of(window: Window, pairs: Tensor) -> Tensor:
    """The fold of each of ``(2, pairs)``, which is the same either way and in every window."""
    keys = pair_key(*np.sort(window.keys[pairs.numpy()], axis=0))
    return torch.from_numpy(np.asarray(keys % FOLDS, np.int64))


def without(window: Window, fold: int) -> Window:
    """The same nodes, and for :mod:`links` to read, the ends of the edges in the other folds."""
    return window.derived(_without, fold)


def _without(window: Window, fold: int) -> Window:
    ends = window.edge_index
    return replace(window, edge_index=ends[:, fold_of(window, ends) != fold])
