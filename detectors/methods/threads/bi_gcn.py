"""Bi-GCN (Bian et al., "Rumor Detection on Social Media with Bi-Directional GCNs", 2020).

One network carries a post down its tree, and another gathers the replies up it. The root's vector
is joined to every post after each layer.

Here a post's features stand in for its words, each layer weighs a post apart from what it hears,
and no edges are dropped in training.
"""

import torch
from torch import Tensor, nn
from torch_geometric.utils import scatter

from detectors.contract import Options
from detectors.parts.objectives.labelled import labelled_loss
from detectors.parts.relations.links import propagate, sparse
from detectors.parts.relations.trees import Posts, post_width, posts
from detectors.windows.contract import Shape
from detectors.windows.method import Rng, Supervised
from detectors.windows.window import Window

_WIDTH = 16


class _Branch(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.first, self.root = nn.Linear(width, 2 * _WIDTH), nn.Linear(width, 2 * _WIDTH)
        self.second = nn.Linear(_WIDTH, 2 * _WIDTH)

    def forward(self, tree: Posts, matrix: Tensor, count: int) -> Tensor:
        def convolved(both: Tensor) -> Tensor:
            return (both[:, :_WIDTH] + propagate(matrix, both[:, _WIDTH:])).relu()

        first = convolved(self.first(tree.x))
        second = convolved(self.second(first) + self.root(tree.x[:count])[tree.group])
        return torch.cat([scatter(second, tree.group, 0, count, "mean"), first[:count]], dim=1)


class BiGcn(Supervised):
    """Flags threads by how they spread down a tree and disperse across it."""

    flags, span, first_steps, penalty = "groups", None, 200, 1e-4

    def __init__(self, shape: Shape, options: Options) -> None:
        super().__init__(shape, options)
        self.branches = nn.ModuleList(_Branch(post_width(shape)) for _ in range(2))
        self.head = nn.Linear(4 * _WIDTH, 1)

    @staticmethod
    def directions(replies: Tensor) -> tuple[Tensor, Tensor]:
        """Who hears whom, going down and going up."""
        return replies.flip(0), replies

    def loss(self, window: Window, rng: Rng) -> Tensor:
        return labelled_loss(self.score(window, rng), window.y)

    def score(self, window: Window, rng: Rng) -> Tensor:
        ways = zip(self.branches, window.derived(self._matrices), strict=True)
        pooled = [branch(posts(window), matrix, window.num_groups) for branch, matrix in ways]
        found: Tensor = self.head(torch.cat(pooled, dim=1))[:, 0]
        return found

    @classmethod
    def _matrices(cls, window: Window) -> list[Tensor]:
        count, ways = len(posts(window).x), cls.directions(posts(window).replies)
        return [sparse(way, 1 / way[0].bincount()[way[0]], (count, count)) for way in ways]
