"""MAHINDER (Zhong et al., Financial Defaulter Detection on a Multi-view Attributed HIN, 2020).

An LSTM reads each instance of a meta-path as node, edge, node and so on, so the attributes of
the edges count, and in their order. Attention pools the elements, the instances and the paths.
Here a node has a few instances of each path, and a step trains on a sample of the nodes.
"""

import torch
from torch import Tensor, nn
from torch.nn.functional import binary_cross_entropy_with_logits

from detectors.contract import Options
from detectors.parts.encoders.mlp import mlp
from detectors.parts.objectives.labelled import Classifier, drawn
from detectors.parts.readouts.attention import AttentionPool
from detectors.parts.relations.meta_paths import PATHS, Path, instances, paths
from detectors.parts.relations.sequences import padded
from detectors.windows.contract import Shape
from detectors.windows.method import Rng
from detectors.windows.window import Window

_WIDTH, _INSTANCES, _DRAWN, _CHUNK = 16, 4, 128, 4096


class Mahinder(Classifier):
    """One LSTM serves all the paths, each of which marks its elements with a vector of its own."""

    def __init__(self, shape: Shape, options: Options) -> None:
        super().__init__(shape, options)
        self.given = options.meta_paths
        self.node = nn.Linear(shape.node_width, _WIDTH)
        self.edge = nn.Linear(shape.edge_width, _WIDTH)
        self.marks = nn.Parameter(torch.randn(PATHS, _WIDTH) / 4)
        self.lstm = nn.LSTM(_WIDTH, _WIDTH, batch_first=True)
        self.elements, self.instances, self.paths = (AttentionPool(_WIDTH) for _ in range(3))
        self.head = mlp(2 * _WIDTH, _WIDTH, 1)

    def loss(self, window: Window, rng: Rng) -> Tensor:
        some = drawn(window.y, _DRAWN, rng)
        return binary_cross_entropy_with_logits(self(window, some), window.y[some].nan_to_num(0))

    def score(self, window: Window, rng: Rng) -> Tensor:
        return torch.cat([self(window, some) for some in torch.arange(len(window.x)).split(_CHUNK)])

    def forward(self, window: Window, some: Tensor) -> Tensor:
        """The log odds of some nodes."""
        own = self.node(window.x[some]).relu()
        heard, present = [own], [some >= 0]
        for number, path in paths(window, self.given).items():
            rows = window.derived(_first_instances, path)[some]
            nodes, edges = (each[rows[rows >= 0]] for each in instances(window, path))
            h = self.node(window.x[nodes])
            steps = torch.stack([self.edge(window.edge_x[edges]), h[:, 1:]], dim=2).flatten(1, 2)
            read = self.read(torch.cat([h[:, :1], steps], dim=1) + self.marks[number])
            heard.append(self.instances(read, (rows >= 0).nonzero()[:, 0], len(some)))
            present.append(rows[:, 0] >= 0)
        mixed = self.paths.padded(torch.stack(heard, dim=1), torch.stack(present, dim=1))
        logits: Tensor = self.head(torch.cat([own, mixed], dim=1))[:, 0]
        return logits

    def read(self, sequences: Tensor) -> Tensor:
        """One vector for each of ``(instances, elements, width)``."""
        return self.elements.padded(self.lstm(sequences)[0])


def _first_instances(window: Window, path: Path) -> Tensor:
    return padded(instances(window, path)[0][:, 0], window.num_nodes, _INSTANCES, first=True)
