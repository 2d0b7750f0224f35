"""GCAN (Lu and Li, "Graph-aware Co-Attention Networks for Explainable Fake News Detection", 2020).

A post's first sharers form a complete graph, weighted by their likeness, for a GCN; and a sequence,
for a GRU and a CNN. The post attends to the GCN's and the CNN's sharers, and they to it.

Here there are no words: the root's features, with its vector, are projected to a few aspects.
"""

import torch
from torch import Tensor, nn
from torch.nn.functional import normalize

from detectors.contract import Options
from detectors.parts.readouts.groups import GroupMethod, trimmed
from detectors.parts.relations.trees import post_rows, post_width, posts
from detectors.windows.contract import Shape
from detectors.windows.window import Window

_WIDTH, _SHARERS, _ASPECTS = 16, 40, 4


class CoAttention(nn.Module):
    """Pools aspects and sharers, each by its affinity with the other."""

    def __init__(self) -> None:
        super().__init__()
        self.affinity, self.aspect, self.sharer = (nn.Linear(_WIDTH, _WIDTH) for _ in range(3))
        self.gates = nn.ModuleList(nn.Linear(_WIDTH, 1, bias=False) for _ in range(2))

    def forward(self, aspects: Tensor, sharers: Tensor, present: Tensor) -> Tensor:
        affinity = (self.affinity(aspects) @ sharers.mT).tanh() * present.mT
        said, shared = self.aspect(aspects), self.sharer(sharers)
        of_aspects = self.gates[0]((said + affinity @ shared / present.sum(1, True)).tanh())
        of_sharers = self.gates[1]((shared + affinity.mT @ said).tanh()).masked_fill(~present, -1e9)
        pooled = of_aspects.softmax(1).mT @ aspects, of_sharers.softmax(1).mT @ sharers
        return torch.cat(pooled, dim=2)[:, 0]


class Gcan(GroupMethod):
    """Flags posts by who shared them first, and how alike those are."""

    penalty = 1e-4

    def __init__(self, shape: Shape, options: Options) -> None:
        super().__init__(shape, options)
        width = post_width(shape)
        self.aspects, self.entry = nn.Linear(width, _ASPECTS * _WIDTH), nn.Linear(width, _WIDTH)
        self.gcn = nn.ModuleList(nn.Linear(_WIDTH + 1, _WIDTH) for _ in range(2))
        self.gru = nn.GRU(_WIDTH, _WIDTH, batch_first=True)
        self.cnn = nn.Conv1d(_WIDTH, _WIDTH, 3, padding=1)
        self.attention = nn.ModuleList(CoAttention() for _ in range(2))
        self.head = nn.Linear(5 * _WIDTH, 1)

    def likeness(self, profiles: Tensor) -> Tensor:
        """The weights of the complete graph: cosines, where they are positive."""
        unit = normalize(profiles, dim=2)
        return (unit @ unit.mT).relu()

    def logits(self, window: Window, groups: Tensor) -> Tensor:
        tree = posts(window)
        rows, present = trimmed(post_rows(window, _SHARERS + 1, first=True)[groups])
        present = present[..., None]
        count, entered = present.sum(1, True), self.entry(tree.x[rows]) * present
        weights, linked = self.likeness(window.x[tree.author[rows]] * present), entered
        degree = weights.sum(2, True).clamp(min=1)
        weights = weights / (degree * degree.mT).sqrt()
        for layer in self.gcn:  # normalising hides how alike they are, so that is passed on too
            linked = layer(torch.cat([weights @ linked, (degree / count).log()], dim=2)).relu()
        aspects = self.aspects(tree.x[groups]).tanh().unflatten(1, (_ASPECTS, _WIDTH))
        views = zip(self.attention, (linked, self.cnn(entered.mT).relu().mT), strict=True)
        pooled = [attend(aspects, sharers, present) for attend, sharers in views]
        pooled.append((self.gru(entered)[0] * present / count).sum(1))
        found: Tensor = self.head(torch.cat(pooled, dim=1))[:, 0]
        return found
