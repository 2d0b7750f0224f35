"""Linking each row to the rows most like it, with nothing rows x rows."""

import math

import torch
from torch import Tensor

from detectors.parts.relations.typed import Relation

_LEAF = 256


@torch.no_grad()
def nearest(rows: Tensor, most: int) -> Relation:
    """Each row's closest others by Euclidean distance: exact up to 256 rows, then approximate.

    The rows are halved along their main axis until few are left, and searched only there.
    A lone row is its own peer, so every row has one.

    Examples
    --------
    >>> nearest(torch.tensor([[0.0], [5.0], [1.0], [7.0]]), 1).peer
    tensor([2, 3, 0, 1])
    """
    if (count := len(rows)) < 2:
        return Relation(torch.arange(count), torch.arange(count), count)
    depth = max(math.ceil(math.log2(count / _LEAF)), 0)
    size = math.ceil(count / 2**depth)
    leaves = torch.arange(size << depth)[None]  # numbers from count up are repeats, to fill them
    for _ in range(depth):
        order = _along_main_axis(rows[leaves % count]).argsort(dim=1, stable=True)
        leaves = leaves.gather(1, order).view(2 * len(leaves), -1)
    pairs = [_closest(rows, each, min(most, size - 1)) for each in leaves.split(64)]
    node, peer = torch.cat(pairs, dim=1)
    return Relation.of(node, peer, count)


def _along_main_axis(points: Tensor) -> Tensor:
    points = points - points.mean(1, keepdim=True)
    axis = points.take_along_dim(points.norm(dim=2, keepdim=True).argmax(1, keepdim=True), 1).mT
    for _ in range(2):
        axis = torch.nn.functional.normalize(points.mT @ (points @ axis), dim=1)
    return (points @ axis)[..., 0]


def _closest(rows: Tensor, leaves: Tensor, most: int) -> Tensor:
    own = leaves % len(rows)
    distance = torch.cdist(rows[own], rows[own])
    distance.masked_fill_(own[:, :, None] == own[:, None], math.inf)
    peer = own.gather(1, distance.topk(most, largest=False).indices.flatten(1))
    node = leaves.repeat_interleave(most, dim=1)
    return torch.stack([node, peer])[:, node < len(rows)]
