"""Telling a node's own surroundings from another's, when it is hidden from both."""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import softplus

from detectors.parts.encoders.inputs import features
from detectors.parts.objectives.structure import are_linked
from detectors.parts.relations.links import degrees, random_neighbours
from detectors.windows.window import Window

_SIZE, _RESTART, _BATCH, _ROUNDS = 4, 0.5, 2048, 16


class Subgraphs(NamedTuple):
    """Small subgraphs, each with its target first. The adjacency carries nothing from a target."""

    nodes: Tensor
    adjacency: Tensor


def subgraphs(window: Window, rng: np.random.Generator, most: int | None = _BATCH) -> Subgraphs:
    """Walk with restarts from so many nodes, in random order, and link the nodes visited."""
    visited = [targets := torch.from_numpy(rng.permutation(window.num_nodes)[:most])]
    for restarts in torch.from_numpy(rng.random((_SIZE - 1, len(targets))) < _RESTART):
        visited.append(random_neighbours(window, targets.where(restarts, visited[-1]), rng))
    nodes, (one, other) = torch.stack(visited, 1), torch.triu_indices(_SIZE, _SIZE, 1)
    joined = torch.eye(_SIZE).repeat(len(targets), 1, 1)
    linked = are_linked(window, torch.stack([nodes[:, one], nodes[:, other]])).float()
    joined[:, one, other] = joined[:, other, one] = linked
    scale = joined.sum(2).rsqrt()
    shown = scale * (nodes != targets[:, None])
    return Subgraphs(nodes, scale[:, :, None] * joined * shown[:, None])


class Matcher(nn.Module):
    """One GCN layer, and a bilinear match of a target with the mean output at some places."""

    def __init__(self, node_width: int, width: int, places: slice = slice(None)) -> None:
        super().__init__()
        self.layer, self.places = nn.Linear(node_width, width, bias=False), places
        self.form = nn.Linear(width, width, bias=False)
        self.bias, self.offset = nn.Parameter(torch.zeros(width)), nn.Parameter(torch.zeros(()))

    def project(self, window: Window) -> Tensor:
        """Apply the layer's weights, once for however many subgraphs."""
        found: Tensor = self.layer(features(window))
        return found

    def forward(self, projected: Tensor, drawn: Subgraphs) -> tuple[Tensor, Tensor]:
        """The log odds that each target belongs in its own subgraph, and in the one before."""
        rows = projected.index_select(0, drawn.nodes.flatten()).view(*drawn.nodes.shape, -1)
        around = (drawn.adjacency[:, self.places] @ rows + self.bias).relu().mean(1)
        target = self.form((rows[:, 0] + self.bias).relu())
        own, other = ((target * each).sum(1) + self.offset for each in (around, around.roll(1, 0)))
        return own, other

    def loss(self, window: Window, drawn: Subgraphs) -> Tensor:
        """Cross-entropy of both."""
        own, other = self(self.project(window), drawn)
        return (softplus(-own) + softplus(other)).mean()


def mismatches(window: Window, rng: np.random.Generator, *matchers: Matcher) -> Tensor:
    """How much better each node fits a stranger's subgraph, as ``(matchers, rounds, nodes)``.

    It is NaN for a node with no neighbours.
    """
    projected = [each.project(window) for each in matchers]
    found = torch.empty(len(matchers), _ROUNDS, window.num_nodes)
    for turn in range(_ROUNDS):
        drawn = subgraphs(window, rng, None)
        for number, matcher in enumerate(matchers):
            own, other = matcher(projected[number], drawn)
            found[number, turn, drawn.nodes[:, 0]] = other.sigmoid() - own.sigmoid()
    return found.where(degrees(window) > 0, torch.nan)
