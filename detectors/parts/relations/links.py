"""A window as a plain undirected graph."""

import warnings
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch_geometric.utils import degree, remove_self_loops, scatter, to_undirected

from detectors.windows.window import Window


def links(window: Window) -> Tensor:
    """Each distinct pair in both directions, sorted, without self-loops, as ``(2, links)``."""
    return window.derived(_links)


def degrees(window: Window) -> Tensor:
    """How many distinct neighbours each node has."""
    return window.derived(_degrees)


def adjacency(window: Window) -> Tensor:
    """The GCN's ``D^-1/2 (A + I) D^-1/2``, sparse. torch_geometric's layers take it as it is."""
    return window.derived(_adjacency)


def averaging(window: Window) -> Tensor:
    """``D^-1 A``, sparse, which gives each node the mean of its neighbours, or zeros."""
    return window.derived(_averaging)


def link_means(values: Tensor, window: Window) -> Tensor:
    """From a value for each of :func:`links`, each node's mean, or zero."""
    found: Tensor = scatter(values, links(window)[0], dim_size=window.num_nodes, reduce="mean")
    return found


def random_neighbours(window: Window, nodes: Tensor, rng: np.random.Generator) -> Tensor:
    """A neighbour of each of these nodes, in their shape. One that has none gives itself."""
    starts, every = averaging(window).crow_indices().numpy(), links(window)[1].numpy()
    if not len(every):
        return nodes
    first, count = starts[nodes.numpy()], np.diff(starts)[nodes.numpy()]
    drawn = every.take(first + (rng.random(first.shape) * count).astype(np.int64), mode="clip")
    return torch.from_numpy(np.where(count > 0, drawn, nodes.numpy()))


def propagate(matrix: Tensor, x: Tensor) -> Tensor:
    """``matrix @ x`` for a sparse matrix of constants, with a quicker gradient than torch's."""
    found: Tensor = _Product.apply(matrix, x)
    return found


def sparse(index: Tensor, weight: Tensor, size: tuple[int, int]) -> Tensor:
    """A matrix in compressed rows, from entries in any order. Repeated ones add up."""
    with warnings.catch_warnings(action="ignore"):  # torch calls the format a beta
        return torch.sparse_coo_tensor(index, weight, size, check_invariants=False).to_sparse_csr()


class _Product(torch.autograd.Function):
    """torch sorts a matrix anew for each gradient. Here the matrix keeps its transpose."""

    @staticmethod
    def forward(context: Any, matrix: Tensor, x: Tensor) -> Tensor:
        context.matrix = matrix
        return matrix @ x.contiguous()

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[None, Tensor]:
        if not hasattr(matrix := context.matrix, "transposed"):
            matrix.transposed = matrix.t().to_sparse_csr()
        return None, matrix.transposed @ gradient.contiguous()


def _links(window: Window) -> Tensor:
    found: Tensor = to_undirected(
        remove_self_loops(window.edge_index)[0], num_nodes=window.num_nodes
    )
    return found


def _degrees(window: Window) -> Tensor:
    found: Tensor = degree(links(window)[0], window.num_nodes)
    return found


def _averaging(window: Window) -> Tensor:
    index, count = links(window), window.num_nodes
    return sparse(index, 1 / degrees(window)[index[0]], (count, count))


def _adjacency(window: Window) -> Tensor:
    count, scale = window.num_nodes, (degrees(window) + 1).rsqrt()
    index = torch.cat([links(window), torch.arange(count).expand(2, -1)], dim=1)
    return sparse(index, scale[index[0]] * scale[index[1]], (count, count))
