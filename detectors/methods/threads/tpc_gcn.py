"""TPC-GCN (Zhong et al., "Integrating Semantic and Structural Information with GCN for
Controversy Detection", 2020), in its disentangled form.

Comments hang from posts and posts from topics, so a post is read beside the others of its topic.
One GCN sees the topics and one does not, and attention mixes the two.

Here a thread's topic is the node that it starts from, such as a forum or the poster, and has the
threads of one window. The branches differ by their graphs, not by a task of naming the topic.
"""

import torch
from torch import Tensor, nn
from torch_geometric.utils import scatter

from detectors.contract import Options
from detectors.parts.encoders.gcn import Gcn
from detectors.parts.encoders.mlp import mlp
from detectors.parts.objectives.labelled import labelled_loss
from detectors.parts.readouts.attention import AttentionPool
from detectors.parts.relations.links import adjacency
from detectors.parts.relations.trees import post_width, posts
from detectors.windows.contract import Shape
from detectors.windows.method import Rng, Supervised
from detectors.windows.window import Window

_WIDTH = 16


class TpcGcn(Supervised):
    """Flags posts by their comments, and by the other posts of their topic."""

    flags, span, first_steps, penalty = "groups", None, 200, 1e-4

    def __init__(self, shape: Shape, options: Options) -> None:
        super().__init__(shape, options)
        self.branches = nn.ModuleList(Gcn(post_width(shape), _WIDTH, _WIDTH) for _ in range(2))
        self.mixer, self.head = AttentionPool(2 * _WIDTH), mlp(2 * _WIDTH, _WIDTH, 1)

    @staticmethod
    def topics(window: Window) -> Tensor:
        """The number of each thread's topic."""
        found: Tensor = posts(window).author[: window.num_groups].unique(return_inverse=True)[1]
        return found

    def loss(self, window: Window, rng: Rng) -> Tensor:
        return labelled_loss(self.score(window, rng), window.y)

    def score(self, window: Window, rng: Rng) -> Tensor:
        group, count, views = posts(window).group, window.num_groups, []
        for branch, graph in zip(self.branches, window.derived(self._graphs), strict=True):
            hidden = branch(graph.x, adjacency(graph))[: len(group)].relu()
            views.append(torch.cat([hidden[:count], scatter(hidden, group, 0, count, "mean")], 1))
        found: Tensor = self.head(self.mixer.padded(torch.stack(views, dim=1)))[:, 0]
        return found

    @classmethod
    def _graphs(cls, window: Window) -> tuple[Window, Window]:
        """The trees with a node for each topic, which is the mean of its posts, and without."""
        tree, topic = posts(window), cls.topics(window)
        under = torch.stack([topic + len(tree.x), torch.arange(len(topic))])
        x = torch.cat([tree.x, scatter(tree.x[: len(topic)], topic, reduce="mean")])
        aware = Window.of(torch.cat([tree.replies, under], dim=1), x=x)
        return aware, Window.of(tree.replies, x=tree.x)
