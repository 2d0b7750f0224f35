"""Gathering from the peers of each relation, and mixing what the relations bring."""

import torch
from torch import Tensor, nn
from torch.nn.functional import leaky_relu
from torch_geometric.utils import softmax

from detectors.parts.readouts.attention import AttentionPool
from detectors.parts.relations.typed import Relation, Relations


def linears(count: int, before: int, after: int, *, bias: bool = True) -> nn.ModuleList:
    """A dense layer for each of so many relations."""
    return nn.ModuleList(nn.Linear(before, after, bias) for _ in range(count))


class PeerAttention(nn.Module):
    """GAT's weighted mean of a node's peers, with weights of its own for each relation."""

    def __init__(self, count: int, width: int) -> None:
        super().__init__()
        self.gates = nn.Parameter(torch.randn(count, 2, width) / width)
        self.maps = linears(count, width, width, bias=False)

    def forward(self, h: Tensor, relations: Relations) -> list[Tensor]:
        """For each relation, a vector for each node, which is zero if it has no peer there."""
        return [self._heard(h, *each) for each in relations.items()]

    def _heard(self, h: Tensor, number: int, relation: Relation) -> Tensor:
        own, other = self.gates[number] @ h.T
        logits = own.index_select(0, relation.node) + other.index_select(0, relation.peer)
        weights = softmax(leaky_relu(logits, 0.2), relation.node, num_nodes=relation.count)
        found: Tensor = self.maps[number](relation.weighted(h, weights))
        return found


class RelationMixer(nn.Module):
    """Each node attends over its own vector and those of the relations in which it has peers."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.pool = AttentionPool(width)

    def forward(self, own: Tensor, heard: list[Tensor], relations: Relations) -> Tensor:
        sizes = [torch.ones(len(own)), *(each.sizes for each in relations.values())]
        return self.pool.padded(torch.stack([own, *heard], dim=1), torch.stack(sizes, dim=1) > 0)
