"""Labelled examples from a stretch of edges with incidents planted in it, and their loss."""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import softplus

from detectors.compiled import Doubles, Floats, Ints
from detectors.features import counts
from detectors.learning.planting import KINDS, ORDINARY

_PLANTED_SHARE = 0.1
_KIND_SHARE = 0.3
# An edge of these kinds is odd only if its ends had never met.
_FIRST_CONTACTS = [KINDS.index(name) for name in ("stray", "rewire", "takeover")]


class Examples(NamedTuple):
    """Edges' features, their kinds (or ``ORDINARY``), and their weights."""

    features: Floats
    kind: Ints
    weight: Floats


def balanced(examples: Examples, ordinary_weight: Doubles) -> Floats:
    """Weights under which planted edges are the same share of every stretch."""
    features, kind, weight = examples
    weight = weight * ~(np.isin(kind, _FIRST_CONTACTS) & (features[:, counts.UNMET] == 0))
    real = kind == ORDINARY
    scale = _PLANTED_SHARE * ordinary_weight[real].sum() / max(weight[~real].sum(), 1)
    return np.where(real, ordinary_weight, weight * scale).astype(np.float32)


def incident_loss(logits: Tensor, kind: Tensor, weight: Tensor) -> Tensor:
    """Cross-entropy for telling planted from ordinary and, to a lesser degree, kind from kind."""
    odd = logits.logsumexp(dim=1)
    own = logits.gather(1, kind.clamp(min=0)[:, None])[:, 0]
    return (
        (softplus(odd) - (kind != ORDINARY) * torch.lerp(odd, own, _KIND_SHARE)) * weight
    ).mean()
