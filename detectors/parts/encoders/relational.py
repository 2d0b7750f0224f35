"""Gathering from the peers of each relation, and mixing what the relations bring."""

from collections.abc import Iterable

import torch
from torch import Tensor, nn
from torch.nn.functional import leaky_relu
from torch_geometric.utils import softmax

from detectors.parts.readouts.attention import AttentionPool
from detectors.parts.relations.typed import Relation, Relations


def linears(count: int, before: int, after: int, *, bias: bool = True) -> nn.ModuleList:
    """A dense layer for each of so many relations."""
    return nn.ModuleList(nn.Linear(before, after, bias) for _ in range(count))


def summed(own: Tensor, heard: Iterable[Tensor], relations: Relations) -> Tensor:
    """Each node's own vector, plus what each relation gathered for it."""
    total = own.clone()
    for rows, relation in zip(heard, relations.values(), strict=True):
        total.index_add_(0, relation.owners, rows)
    return total


class PeerAttention(nn.Module):
    """GAT's weighted mean of a node's peers, with weights of its own for each relation."""

    def __init__(self, count: int, width: int) -> None:
        super().__init__()
        self.gates = nn.Parameter(torch.randn(count, 2, width) / width)
        self.maps = linears(count, width, width, bias=False)

    def forward(self, h: Tensor, relations: Relations) -> list[Tensor]:
        """For each relation, a vector for each of its owners."""
        return [self._heard(h, *each) for each in relations.items()]

    def _heard(self, h: Tensor, number: int, relation: Relation) -> Tensor:
        own, other = self.gates[number] @ h.T
        logits = own.index_select(0, relation.node) + other.index_select(0, relation.peer)
        weights = softmax(leaky_relu(logits, 0.2), relation.row, num_nodes=len(relation.owners))
        found: Tensor = self.maps[number](relation.weighted(h, weights))
        return found


class RelationMixer(nn.Module):
    """Each node attends over its own vector and those of the relations in which it has peers."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.pool = AttentionPool(width)

    def forward(self, own: Tensor, heard: list[Tensor], relations: Relations) -> Tensor:
        owners = torch.cat([torch.arange(len(own)), *(each.owners for each in relations.values())])
        mixed: Tensor = self.pool(torch.cat([own, *heard]), owners, len(own))
        return mixed
