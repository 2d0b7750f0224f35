"""AA-HGNN (Ren et al., Adversarial Active Learning based Heterogeneous GNN, 2020).

Attention over the peers of each relation and then over relations feeds a logistic regression. A
selector learns to tell the labelled nodes from the others, and the least convincing of those are
the ones to ask about: the part ``query`` is its log odds that a node is unlike them all. Here it
sees a node's features and vector, and not its label, because the labels may be all of one class.
"""

import torch
from torch import Tensor, nn

from detectors.contract import Options
from detectors.parts.encoders.mlp import mlp
from detectors.parts.encoders.relational import PeerAttention, RelationMixer, linears
from detectors.parts.objectives.adversarial import adversarial_loss
from detectors.parts.objectives.labelled import Classifier, labelled_loss
from detectors.parts.relations.typed import RELATIONS, relations
from detectors.windows.contract import TYPES, Findings, Shape
from detectors.windows.method import Rng
from detectors.windows.window import Window

_WIDTH = 16


class AaHgnn(Classifier):
    """A classifier, and a selector that does not change it."""

    def __init__(self, shape: Shape, options: Options) -> None:
        super().__init__(shape, options)
        self.types = linears(TYPES, shape.node_width, _WIDTH)
        self.peers, self.mixer = PeerAttention(RELATIONS, _WIDTH), RelationMixer(_WIDTH)
        self.head = nn.Linear(2 * _WIDTH, 1)
        self.selector = mlp(shape.node_width + 2 * _WIDTH, _WIDTH, 1)

    def loss(self, window: Window, rng: Rng) -> Tensor:
        (logits, z), unknown = self(window), window.y.isnan()
        loss = labelled_loss(logits, window.y)
        if unknown.any():
            loss = loss + adversarial_loss(self.selector, z[~unknown], z[unknown])
        return loss

    def score(self, window: Window, rng: Rng) -> Findings:
        logits, z = self(window)
        query = -self.selector(z)[:, 0]
        return Findings(logits.double().numpy(), {"query": query.double().numpy()})

    def forward(self, window: Window) -> tuple[Tensor, Tensor]:
        """Each node's log odds, and what the selector sees of it."""
        kinds, graphs = window.node_type, relations(window)
        h = window.x.new_zeros(window.num_nodes, _WIDTH)
        for kind in kinds.unique().tolist():
            h = self.types[kind](window.x).where(kinds[:, None] == kind, h)
        z = torch.cat([h, self.mixer(h, self.peers(h, graphs), graphs)], dim=1).relu()
        return self.head(z)[:, 0], torch.cat([window.x, z.detach()], dim=1)
