"""mHGNN (Fan et al., Metagraph Aggregated Heterogeneous GNN for Illicit Traded Products, 2020).

A metagraph is several meta-paths that hold at once, such as sharing both a device and a card,
which says more than either. A node attends over its neighbours under each, and the results are
joined. Here there is one layer, on features as they are, with no embedding of text or pictures.
"""

from torch import Tensor, nn

from detectors.contract import Options
from detectors.parts.encoders.relational import PeerAttention, summed
from detectors.parts.objectives.labelled import Classifier
from detectors.parts.relations.meta_paths import PATHS, metagraphs
from detectors.windows.contract import Shape
from detectors.windows.window import Window

_WIDTH = 16


class MHgnn(Classifier):
    """Each metagraph has its own map, so their sum is a dense layer on the results joined."""

    def __init__(self, shape: Shape, options: Options) -> None:
        super().__init__(shape, options)
        self.given = options.meta_paths
        self.node, self.own = nn.Linear(shape.node_width, _WIDTH), nn.Linear(_WIDTH, _WIDTH)
        self.peers, self.head = PeerAttention(PATHS, _WIDTH), nn.Linear(_WIDTH, 1)

    def forward(self, window: Window) -> Tensor:
        h, graphs = self.node(window.x).relu(), metagraphs(window, self.given)
        joined = summed(self.own(h), self.peers(h, graphs), graphs)
        logits: Tensor = self.head(joined.relu())[:, 0]
        return logits
