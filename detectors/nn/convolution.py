"""A GCN's propagation, on tensors for training and on plain arrays for scoring."""

import warnings
from functools import cache
from typing import Any

import numpy as np
from torch import Tensor

from detectors.compiled import Floats, Ints, kernel
from detectors.lanes import LANES, larger, load, multiply_add, store
from detectors.nn.dense import Array


def convolved(x: Array, edge_index: Any, edge_weight: Array) -> Array:
    """``relu(Â x)``, where ``Â`` is the adjacency with self-loops, scaled by both ends' degrees.

    The graph is undirected and has no self-loops, as a :class:`~.Snapshot`'s.
    """
    if isinstance(x, Tensor):
        normalise, propagate = _from_geometric()
        moved: Tensor = propagate(x, *normalise(edge_index, edge_weight, len(x)))
        return moved.relu()
    return _convolved(x, edge_index, edge_weight)


@cache
def _from_geometric() -> tuple[Any, Any]:
    """Importing it takes seconds, which a detector that only scores with its cell is spared."""
    with warnings.catch_warnings():
        # torch_geometric's own use of torch.jit is nothing that our users can act on.
        warnings.filterwarnings("ignore", message=".*torch.jit.script")
        from torch_geometric.nn import SimpleConv
        from torch_geometric.nn.conv.gcn_conv import gcn_norm
    return gcn_norm, SimpleConv()


@kernel
def _convolved(x: Floats, links: Ints, weights: Floats) -> Floats:
    nodes, width = x.shape
    scale, moved = np.ones(nodes, np.float32), np.empty((nodes, width), np.float32)
    for link in range(len(weights)):
        scale[links[0, link]] += weights[link]
    for node in range(nodes):
        scale[node] = np.float32(1) / np.sqrt(scale[node])
    for at in range(0, width, LANES):
        link = 0
        for node in range(nodes):
            sums = load(x, node * width + at) * scale[node]
            while link < len(weights) and links[0, link] == node:
                other = links[1, link]
                sums = multiply_add(load(x, other * width + at), scale[other] * weights[link], sums)
                link += 1
            store(moved, node * width + at, larger(sums * scale[node], 0))
    return moved
