"""HMGNN (Zhu et al., Heterogeneous Mini-Graph Neural Network, 2020).

In a graph of many small components, each gets a hypernode, which is linked to its members and to
the hypernodes most like it. Here a hypernode's vector is its members' mean at every layer.
"""

import numpy as np
import torch
from torch import Tensor, nn
from torch_geometric.utils import scatter

from detectors.compiled import Ints, kernel
from detectors.contract import Options
from detectors.parts.encoders.relational import RelationMixer, linears
from detectors.parts.objectives.labelled import Classifier
from detectors.parts.relations.nearest import nearest
from detectors.parts.relations.typed import RELATIONS, Relation, relations
from detectors.windows.contract import Shape
from detectors.windows.window import Window

_WIDTH, _LAYERS, _ALIKE = 16, 2, 5


class Hmgnn(Classifier):
    """Attention over relations and hypernodes, with the features fed in again at each layer."""

    def __init__(self, shape: Shape, options: Options) -> None:
        super().__init__(shape, options)
        self.inputs = linears(1 + _LAYERS, shape.node_width, _WIDTH)
        self.maps = linears(_LAYERS * RELATIONS, _WIDTH, _WIDTH)
        self.hyper = linears(_LAYERS, 2 * _WIDTH, _WIDTH)
        self.mixer, self.head = RelationMixer(_WIDTH), nn.Linear(_WIDTH, 1)

    def forward(self, window: Window) -> Tensor:
        graphs, (h, *again) = relations(window), (each(window.x) for each in self.inputs)
        for layer, (own, hyper) in enumerate(zip(again, self.hyper, strict=True)):
            heard = [self.maps[n * _LAYERS + layer](each.mean(h)) for n, each in graphs.items()]
            h = (own + self.mixer(self.from_hypernodes(window, h, hyper), heard, graphs)).relu()
        logits: Tensor = self.head(h)[:, 0]
        return logits

    def from_hypernodes(self, window: Window, h: Tensor, layer: nn.Module) -> Tensor:
        """What each node hears from its hypernode, and through it from those alike."""
        component, alike = window.derived(_hypernodes)
        own = scatter(h, component, reduce="mean")
        mixed: Tensor = layer(torch.cat([own, alike.mean(own)], dim=1))
        return mixed.index_select(0, component)


def _hypernodes(window: Window) -> tuple[Tensor, Relation]:
    roots = _roots(window.edge_index.contiguous().numpy(), np.arange(window.num_nodes))
    component = torch.from_numpy(roots).unique(return_inverse=True)[1]
    return component, nearest(scatter(window.x, component, reduce="mean"), _ALIKE)


@kernel
def _roots(ends: Ints, parent: Ints) -> Ints:
    """Union and find: the lowest node of each node's component."""
    for edge in range(ends.shape[1]):
        one, other = ends[0, edge], ends[1, edge]
        while parent[one] != parent[other]:
            if parent[one] < parent[other]:
                one, other = other, one
            parent[one], one = parent[other], parent[one]
    for node in range(len(parent)):
        parent[node] = parent[parent[node]]
    return parent
