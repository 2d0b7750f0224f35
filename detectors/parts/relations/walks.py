"""Paths that keep to the order of time, drawn from each node's recent edges."""

import numpy as np
import torch
from torch import Tensor

from detectors.windows.window import Window


def earlier_edges(
    window: Window, nodes: Tensor, before: Tensor | int, rng: np.random.Generator, recent: int = 32
) -> tuple[Tensor, Tensor]:
    """For each node, draw one of its last ``recent`` edges before a row, in either direction.

    Gives those edges and their other ends. Where there is none, or the node is -1, both are -1.

    Examples
    --------
    >>> window, rng = Window.of([[0, 1], [1, 2]]), np.random.default_rng(0)
    >>> earlier_edges(window, torch.tensor([1, 2]), 1, rng)
    (tensor([ 0, -1]), tensor([ 0, -1]))
    """
    (met, starts), edges = window.derived(_met), window.num_edges
    stop = torch.searchsorted(met, (nodes * edges + before).contiguous())
    choices = (stop - starts[nodes]).clamp(0, recent)
    back = (torch.from_numpy(rng.random(nodes.shape)) * choices).long()
    edge = met[(stop - 1 - back).clamp(min=0)] % edges
    other = window.edge_index[0, edge] + window.edge_index[1, edge] - nodes
    return edge.where(choices > 0, -1), other.where(choices > 0, -1)


def walks(
    window: Window, nodes: Tensor, before: Tensor | int, length: int, rng: np.random.Generator
) -> tuple[Tensor, Tensor]:
    """From each node, walk back in time. Gives the edges taken and the nodes that they reached.

    Both have the shape of ``nodes``, and then ``length``. A walk that ends early is padded with -1.
    """
    steps = []
    for _ in range(length):
        steps.append(step := earlier_edges(window, nodes, before, rng))
        before, nodes = step
    edges, reached = (torch.stack(each, dim=-1) for each in zip(*steps, strict=True))
    return edges, reached


def _met(window: Window) -> tuple[Tensor, Tensor]:
    """Every end of an edge as ``node * edges + row``, sorted, and where each node's begin."""
    edges = window.num_edges
    met = (window.edge_index * edges + torch.arange(edges)).ravel().sort().values
    return met, torch.searchsorted(met, torch.arange(window.num_nodes) * edges)
