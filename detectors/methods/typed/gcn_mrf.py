"""GCNwithMRF (Wu et al., Graph Convolutional Networks with Markov Random Field Reasoning, 2020).

A GCN keeps targets, sources and mutual peers apart, and then a Markov random field lets the
neighbours' verdicts sway each other. With two classes, a relation's table of costs comes down to
two numbers. Here peers are averaged, so that a hub's verdict is not swamped.
"""

import torch
from torch import Tensor, nn

from detectors.contract import Options
from detectors.parts.encoders.relational import linears, summed
from detectors.parts.objectives.labelled import Classifier
from detectors.parts.relations.links import links
from detectors.parts.relations.typed import Relation, Relations
from detectors.windows.contract import Shape
from detectors.windows.window import Window

_WIDTH = 16


class GcnMrf(Classifier):
    """Two layers, and then some rounds of mean-field inference, trained end to end."""

    rounds = 5

    def __init__(self, shape: Shape, options: Options) -> None:
        super().__init__(shape, options)
        self.first, self.second = linears(4, shape.node_width, _WIDTH), linears(4, _WIDTH, 1)
        # For each relation, what odd peers add to the log odds and normal ones take away.
        self.sway = nn.Parameter(torch.ones(3, 2, 1))

    def forward(self, window: Window) -> Tensor:
        graphs = window.derived(_directions)
        logits = h = _layer(self.second, _layer(self.first, window.x, graphs).relu(), graphs)
        for _ in range(self.rounds):
            beliefs = torch.cat([logits.sigmoid(), -(-logits).sigmoid()], dim=1)
            swayed = (each.mean(beliefs) @ self.sway[number] for number, each in graphs.items())
            logits = summed(h, swayed, graphs)
        return logits[:, 0]


def _layer(maps: nn.ModuleList, h: Tensor, graphs: Relations) -> Tensor:
    heard = (each.mean(maps[number](h)) for number, each in graphs.items())
    return summed(maps[-1](h), heard, graphs)


def _directions(window: Window) -> Relations:
    """The peers that a node only sent to, only received from, and both."""
    (node, peer), (src, dst), count = links(window), window.edge_index, window.num_nodes
    sent, received = (
        torch.isin(node * count + peer, each) for each in (src * count + dst, dst * count + src)
    )
    kinds = enumerate((~received, ~sent, sent & received))
    return {number: Relation(node[own], peer[own], count) for number, own in kinds if own.any()}
