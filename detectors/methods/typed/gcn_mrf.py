"""GCNwithMRF (Wu et al., Graph Convolutional Networks with Markov Random Field Reasoning, 2020).

A GCN keeps targets, sources and mutual peers apart, and then a Markov random field lets the
neighbours' verdicts sway each other. With two classes, a relation's table of costs comes down to
two numbers. Here peers are averaged, so that a hub's verdict is not swamped.
"""

import torch
from torch import Tensor, nn

from detectors.contract import Options
from detectors.parts.encoders.relational import linears
from detectors.parts.objectives.labelled import Classifier
from detectors.parts.relations.links import links
from detectors.parts.relations.typed import Relation
from detectors.windows.contract import Shape
from detectors.windows.window import Window

_WIDTH = 16


class GcnMrf(Classifier):
    """Two layers, and then some rounds of mean-field inference, trained end to end."""

    rounds = 5

    def __init__(self, shape: Shape, options: Options) -> None:
        super().__init__(shape, options)
        self.layers = nn.ModuleList([linears(4, shape.node_width, _WIDTH), linears(4, _WIDTH, 1)])
        # For each relation, what odd peers add to the log odds and normal ones take away.
        self.sway = nn.Parameter(torch.ones(3, 2))

    def forward(self, window: Window) -> Tensor:
        graphs, h = window.derived(_directions), window.x
        for number, (own, *maps) in enumerate(self.layers):  # type: ignore[misc]
            h = h.relu() if number else h
            h = sum((each.mean(to(h)) for each, to in zip(graphs, maps, strict=True)), own(h))
        logits = h
        for _ in range(self.rounds):
            beliefs = torch.cat([logits.sigmoid(), -(-logits).sigmoid()], dim=1)
            swayed = zip(graphs, self.sway, strict=True)
            logits = sum((each.mean(beliefs) @ sway[:, None] for each, sway in swayed), h)
        return logits[:, 0]


def _directions(window: Window) -> list[Relation]:
    """The peers that a node only sent to, only received from, and both."""
    (node, peer), (src, dst), count = links(window), window.edge_index, window.num_nodes
    sent, received = (
        torch.isin(node * count + peer, each) for each in (src * count + dst, dst * count + src)
    )
    return [Relation(node[own], peer[own], count) for own in (~received, ~sent, sent & received)]
