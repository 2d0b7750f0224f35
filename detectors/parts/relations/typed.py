"""A window as one graph for each relation and direction."""

from dataclasses import dataclass
from functools import cached_property

import torch
from torch import Tensor

from detectors.parts.relations.links import propagate, sparse
from detectors.parts.relations.sequences import padded
from detectors.windows.contract import TYPES
from detectors.windows.window import Window

RELATIONS = 2 * TYPES
"""Relations are numbered below this: each type of edge as sent, and then as received."""

_MOST_PEERS = 32


@dataclass(frozen=True)
class Relation:
    """Pairs of a node and a peer that it hears from, sorted by node, among ``count`` nodes.

    What it gathers has a row only for each node with a peer, so many relations cost little more
    than one.
    """

    node: Tensor
    peer: Tensor
    count: int

    @classmethod
    def of(cls, node: Tensor, peer: Tensor, count: int) -> "Relation":
        """From pairs in any order, with repeats."""
        numbers = (node * count + peer).unique()
        return cls(numbers // count, numbers % count, count)

    @cached_property
    def owners(self) -> Tensor:
        """The nodes that have a peer."""
        found: Tensor = torch.unique_consecutive(self.node)
        return found

    @cached_property
    def row(self) -> Tensor:
        """Each pair's place among the owners."""
        return torch.searchsorted(self.owners, self.node)

    @cached_property
    def sizes(self) -> Tensor:
        """How many peers each owner has."""
        return self.row.bincount()

    @cached_property
    def starts(self) -> Tensor:
        """Where each owner's pairs begin."""
        return self.sizes.cumsum(0) - self.sizes

    def mean(self, h: Tensor) -> Tensor:
        """For each owner, the mean of its peers' rows."""
        return propagate(self._averaging, h)

    def weighted(self, h: Tensor, weights: Tensor) -> Tensor:
        """For each owner, the sum of its peers' rows, under a weight for each pair."""
        return torch.nn.functional.embedding_bag(
            self.peer, h, self.starts, mode="sum", per_sample_weights=weights
        )

    @cached_property
    def _averaging(self) -> Tensor:
        index = torch.stack([self.row, self.peer])
        return sparse(index, 1 / self.sizes[self.row], (len(self.owners), self.count))


Relations = dict[int, Relation]
"""Those that a window has, each under a number that means the same in every window."""


def relations(window: Window) -> Relations:
    """Each node's latest few distinct peers, by type of edge and direction.

    Examples
    --------
    >>> {number: each.peer for number, each in relations(Window.of([[0, 0], [1, 2]])).items()}
    {0: tensor([1, 2]), 1: tensor([0, 0])}
    """
    return window.derived(_relations)


def contacts(window: Window) -> Tensor:
    """Every edge as each of its ends sees it, in order, without self-loops.

    The four rows are the node, its peer, the edge, and whether the node received it.
    """
    return window.derived(_contacts)


def latest(node: Tensor, peer: Tensor, count: int, most: int) -> Tensor:
    """The rows at which nodes last met their latest peers, as ``(count, most)`` padded with -1."""
    numbers, order = (node * count + peer).sort(stable=True)
    is_last = torch.zeros(len(node), dtype=torch.bool)
    is_last[order] = numbers.diff(append=torch.tensor([-1])) != 0
    return padded(node.where(is_last, -1), count, most)


def _contacts(window: Window) -> Tensor:
    ends, place = window.edge_index.T, torch.arange(2 * window.num_edges)
    found = torch.stack([ends.ravel(), ends.flip(1).ravel(), place // 2, place % 2])
    return found[:, found[0] != found[1]]


def _relations(window: Window) -> Relations:
    (node, peer, edge, received), count = contacts(window), window.num_nodes
    numbers, found = 2 * window.edge_type[edge] + received, {}
    for number in numbers.unique().tolist():
        own, other = node[numbers == number], peer[numbers == number]
        rows = latest(own, other, count, _MOST_PEERS)
        found[number] = Relation(own[rows := rows[rows >= 0]], other[rows], count)
    return found
