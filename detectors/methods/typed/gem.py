"""GEM (Liu et al., Heterogeneous Graph Neural Networks for Malicious Account Detection, 2018).

Bad accounts share devices, and act at the same times. So activity by time slot is spread over
several hops, with a learned share for each relation. Here any relation may stand for a type of
device, peers are averaged and not summed, and the slots are eight equal parts of the window.
"""

import torch
from torch import Tensor, nn

from detectors.contract import Options
from detectors.parts.encoders.relational import linears, summed
from detectors.parts.objectives.labelled import Classifier
from detectors.parts.relations.typed import RELATIONS, relations
from detectors.windows.contract import Shape
from detectors.windows.window import Window

_WIDTH, _SLOTS = 16, 8


class Gem(Classifier):
    """``H = relu(X W + sum_d softmax(alpha)_d A_d H V_d)``, repeated with the same weights."""

    hops = 4

    def __init__(self, shape: Shape, options: Options) -> None:
        super().__init__(shape, options)
        self.own = nn.Linear(shape.node_width + _SLOTS, _WIDTH)
        self.maps = linears(RELATIONS, _WIDTH, _WIDTH, bias=False)
        self.shares = nn.Parameter(torch.zeros(RELATIONS))
        self.head = nn.Linear(_WIDTH, 1)

    def forward(self, window: Window) -> Tensor:
        graphs = relations(window)
        shares = self.shares[list(graphs)].softmax(0) * len(graphs)
        own = self.own(torch.cat([window.x, window.derived(_activity)], dim=1))
        h = own.relu()
        for _ in range(self.hops):
            heard = (
                each.mean(h) @ (share * self.maps[number].weight)
                for share, (number, each) in zip(shares, graphs.items(), strict=True)
            )
            h = summed(own, heard, graphs).relu()
        logits: Tensor = self.head(h)[:, 0]
        return logits


def _activity(window: Window) -> Tensor:
    """The log of each node's count of edges in each slot."""
    slot = (window.time / window.time.max() * _SLOTS).nan_to_num(0).long().clamp(0, _SLOTS - 1)
    cells = (window.edge_index * _SLOTS + slot).ravel()
    return cells.bincount(minlength=window.num_nodes * _SLOTS).view(-1, _SLOTS).log1p()
