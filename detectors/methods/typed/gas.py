"""GAS (Li et al., Spam Review Detection with Graph Convolutional Networks, 2019).

An edge is judged by its own features, by what its two ends gather from their other edges, and by
the edges whose text is most like its own, wherever they are. Here there is one layer, an end
attends over all its edges in the window, and without text vectors there is no graph of texts.
"""

import torch
from torch import Tensor, nn

from detectors.contract import Options
from detectors.parts.encoders.mlp import mlp
from detectors.parts.encoders.relational import linears
from detectors.parts.objectives.labelled import Classifier
from detectors.parts.readouts.attention import AttentionPool
from detectors.parts.relations.nearest import nearest
from detectors.windows.contract import Shape
from detectors.windows.window import Window

_WIDTH, _ALIKE = 16, 8


class Gas(Classifier):
    """Log odds from ``z_source || z_target || z_edge || p_edge``."""

    flags = "edges"

    def __init__(self, shape: Shape, options: Options) -> None:
        super().__init__(shape, options)
        self.text_width = shape.vector_width
        self.node = nn.Linear(shape.node_width, _WIDTH)
        self.edge = nn.Linear(shape.edge_width, _WIDTH)
        self.pools = nn.ModuleList(AttentionPool(_WIDTH) for _ in range(2))
        self.ends = linears(2, 2 * _WIDTH, _WIDTH)
        self.texts = nn.Linear(shape.edge_width + 1, _WIDTH)
        self.head = mlp(_WIDTH, _WIDTH, 1)

    def forward(self, window: Window) -> Tensor:
        h, joined = self.node(window.x), self.edge(window.edge_x)
        edge, ends = joined, window.edge_index
        # Vectors are joined by adding their projections, which keeps a row for each edge narrow.
        for own, other, pool, mix in zip(ends, ends.flip(0), self.pools, self.ends, strict=True):
            heard = pool((h.index_select(0, other) + edge).relu(), own, window.num_nodes)
            joined = joined + mix(torch.cat([h.relu(), heard], dim=1)).index_select(0, own)
        if self.text_width:
            joined = joined + self.texts(window.derived(_alike, self.text_width))
        logits: Tensor = self.head(joined.relu())[:, 0]
        return logits


def _alike(window: Window, text_width: int) -> Tensor:
    """The mean features of the edges with the closest text, and how far that is from each's own."""
    mean = nearest(window.edge_x[:, -text_width:], _ALIKE).mean(window.edge_x)
    distance = (mean - window.edge_x)[:, -text_width:].square().mean(1, keepdim=True).sqrt()
    return torch.cat([mean, distance], dim=1)
