"""A window as a plain undirected graph."""

import warnings

import torch
from torch import Tensor
from torch_geometric.utils import degree, remove_self_loops, to_undirected

from detectors.windows.window import Window


def links(window: Window) -> Tensor:
    """Each distinct pair in both directions, sorted, without self-loops, as ``(2, links)``."""
    return window.derived(_links)


def degrees(window: Window) -> Tensor:
    """How many distinct neighbours each node has."""
    found: Tensor = degree(links(window)[0], window.num_nodes)
    return found


def adjacency(window: Window) -> Tensor:
    """The GCN's ``D^-1/2 (A + I) D^-1/2``, sparse. torch_geometric's layers take it as it is."""
    return window.derived(_adjacency)


def sparse(index: Tensor, weight: Tensor, size: tuple[int, int]) -> Tensor:
    """A matrix in compressed rows, from entries in any order. Repeated ones add up."""
    with warnings.catch_warnings(action="ignore"):  # torch calls the format a beta
        return torch.sparse_coo_tensor(index, weight, size, check_invariants=False).to_sparse_csr()


def _links(window: Window) -> Tensor:
    found: Tensor = to_undirected(
        remove_self_loops(window.edge_index)[0], num_nodes=window.num_nodes
    )
    return found


def _adjacency(window: Window) -> Tensor:
    count, scale = window.num_nodes, (degrees(window) + 1).rsqrt()
    index = torch.cat([links(window), torch.arange(count).expand(2, -1)], dim=1)
    return sparse(index, scale[index[0]] * scale[index[1]], (count, count))
