"""HACUD (Hu et al., Cash-Out User Detection with a Hierarchical Attention Mechanism, 2019).

For each meta-path, a node's features are fused with the mean of its neighbours'. One attention
weighs the features within a path, and a second weighs the paths. Here the second sees each path
alone, and not all joined, because a window may lack some.
"""

from torch import Tensor, nn

from detectors.contract import Options
from detectors.parts.encoders.mlp import mlp
from detectors.parts.encoders.relational import RelationMixer, linears
from detectors.parts.objectives.labelled import Classifier
from detectors.parts.relations.meta_paths import PATHS, meta_paths
from detectors.windows.contract import Shape
from detectors.windows.window import Window

_WIDTH = 16


class Hacud(Classifier):
    """Feature attention, then path attention, then a small network."""

    def __init__(self, shape: Shape, options: Options) -> None:
        super().__init__(shape, options)
        self.given = options.meta_paths
        self.own = nn.Linear(shape.node_width, _WIDTH)
        self.maps = linears(PATHS, shape.node_width, _WIDTH)
        self.features = mlp(_WIDTH, _WIDTH // 2, _WIDTH)
        self.mixer, self.head = RelationMixer(_WIDTH), mlp(_WIDTH, _WIDTH, 1)

    def forward(self, window: Window) -> Tensor:
        own, graphs, heard = self.own(window.x), meta_paths(window, self.given), []
        for number, each in graphs.items():
            mean = each.mean(self.maps[number](window.x))
            fused = (own.index_select(0, each.owners) + mean).relu()
            heard.append(fused * self.features(fused).softmax(1) * _WIDTH)
        logits: Tensor = self.head(self.mixer(own.relu(), heard, graphs))[:, 0]
        return logits
