"""Rebuilding a window's links from dot products of codes, with nothing nodes x nodes."""

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import softplus

from detectors.parts.relations.links import links
from detectors.windows.window import Window

MOST_PAIRS, _AT_ONCE = 20_000, 60_000


def products(z: Tensor, pairs: Tensor, other: Tensor | None = None) -> Tensor:
    """For ``(2, pairs)``, each source's code times its target's, which may be among others."""
    other = z if other is None else other
    runs = pairs.split(_AT_ONCE, dim=1)
    return torch.cat([(z.index_select(0, i) * other.index_select(0, j)).sum(1) for i, j in runs])


def some_links(window: Window, rng: np.random.Generator, most: int = MOST_PAIRS) -> Tensor:
    """The window's links, or so many drawn from them, which bounds a training step's cost."""
    every = links(window)
    return every if every.shape[1] <= most else every[:, rng.integers(every.shape[1], size=most)]


def are_linked(window: Window, pairs: Tensor) -> Tensor:
    """Whether each of ``(2, pairs)`` is a link, in either direction."""
    known, asked = window.derived(_numbers), pairs[0] * window.num_nodes + pairs[1]
    return known[torch.searchsorted(known, asked)] == asked


def non_links(window: Window, sources: Tensor, rng: np.random.Generator) -> Tensor:
    """Pair each source with a random node. Links and self-loops are dropped, not drawn again."""
    strangers = torch.from_numpy(rng.integers(window.num_nodes, size=len(sources)))
    pairs = torch.stack([sources, strangers])
    return pairs[:, (sources != strangers) & ~are_linked(window, pairs)]


def link_loss(
    z: Tensor,
    window: Window,
    rng: np.random.Generator,
    real: Tensor | None = None,
    other: Tensor | None = None,
) -> Tensor:
    """Cross-entropy of ``sigmoid(z_i . z_j)`` on links, or these ``real`` ones, and non-links."""
    real = some_links(window, rng) if real is None else real
    fake = non_links(window, real[0], rng)
    logits = torch.cat([-products(z, real, other), products(z, fake, other)])
    return softplus(logits).sum() / max(len(logits), 1)


def _numbers(window: Window) -> Tensor:
    """Each link as one number, in order, and then one past any pair's."""
    (src, dst), count = links(window), window.num_nodes
    return torch.cat([src * count + dst, torch.tensor([count * count])])
