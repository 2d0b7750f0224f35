"""SemiGNN (Wang et al., A Semi-supervised Graph Attentive Network for Financial Fraud, 2019).

Attention within each view and then over the views. Beside the labels, a graph loss makes nodes
that a short walk joins alike, so the unlabelled ones teach too. Here a view is a relation, the
views are summed and not joined, and walks have four steps, so they end on the side they began.
"""

import torch
from torch import Tensor, nn
from torch.nn.functional import softplus

from detectors.contract import Options
from detectors.parts.encoders.relational import PeerAttention, RelationMixer
from detectors.parts.objectives.labelled import Classifier, labelled_loss
from detectors.parts.objectives.structure import products
from detectors.parts.relations.typed import RELATIONS, relations
from detectors.parts.relations.walks import earlier_edges
from detectors.windows.contract import Shape
from detectors.windows.method import Rng
from detectors.windows.window import Window

_WIDTH, _WALKS, _STEPS = 16, 2048, 4


class SemiGnn(Classifier):
    """The labelled loss and the graph loss count equally."""

    def __init__(self, shape: Shape, options: Options) -> None:
        super().__init__(shape, options)
        self.own = nn.Linear(shape.node_width, _WIDTH)
        self.peers, self.mixer = PeerAttention(RELATIONS, _WIDTH), RelationMixer(_WIDTH)
        self.joined, self.head = nn.Linear(2 * _WIDTH, _WIDTH), nn.Linear(_WIDTH, 1)

    def loss(self, window: Window, rng: Rng) -> Tensor:
        z = self.embed(window)
        return labelled_loss(self.head(z)[:, 0], window.y) + self.graph_loss(z, window, rng)

    def forward(self, window: Window) -> Tensor:
        logits: Tensor = self.head(self.embed(window))[:, 0]
        return logits

    def embed(self, window: Window) -> Tensor:
        """A vector for each node."""
        h, views = self.own(window.x), relations(window)
        mixed = self.mixer(h, [each.tanh() for each in self.peers(h, views)], views)
        z: Tensor = self.joined(torch.cat([h.relu(), mixed], dim=1))
        return z

    def graph_loss(self, z: Tensor, window: Window, rng: Rng) -> Tensor:
        """Tell the end of a node's walk from the end of another's."""
        end = start = torch.from_numpy(rng.integers(window.num_nodes, size=_WALKS))
        for _ in range(_STEPS):
            end = earlier_edges(window, end, window.num_edges, rng)[1]
        pairs = torch.stack([start, end])[:, (end >= 0) & (end != start)]
        strangers = torch.stack([pairs[0], pairs[1].roll(1)])
        losses = softplus(-products(z, pairs)) + softplus(products(z, strangers))
        return losses.sum() / max(len(losses), 1)
