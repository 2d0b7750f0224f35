"""AdONE (Bandyopadhyay et al., Outlier Resistant Unsupervised Deep Architectures, WSDM 2020).

DONE's two autoencoders, aligned by a critic that tries to tell their codes apart, and not by
distance. Here an adjacency row is hashed to 64 numbers, so that nodes may come and go, and
outliers count less in the autoencoders' losses but not in the critic's.
"""

from torch import Tensor
from torch.nn.functional import softplus

from detectors.contract import Options
from detectors.parts.encoders.mlp import mlp
from detectors.parts.encoders.views import TwoViews, forgiving_loss
from detectors.parts.objectives.adversarial import adversarial_loss
from detectors.parts.readouts.errors import blended
from detectors.windows.contract import Findings, Shape
from detectors.windows.method import Method, Rng
from detectors.windows.window import Window

_WIDTH = 16


class AdOne(Method):
    """Flags nodes with odd links or features, or whose two codes are easily told apart."""

    def __init__(self, shape: Shape, options: Options) -> None:
        super().__init__(shape, options)
        self.views, self.critic = TwoViews(shape.node_width, _WIDTH), mlp(_WIDTH, _WIDTH, 1)

    def loss(self, window: Window, rng: Rng) -> Tensor:
        by_links, by_features, errors = self.views(window)
        game = adversarial_loss(self.critic, by_links, by_features)
        return forgiving_loss(*errors.values()) + game

    def score(self, window: Window, rng: Rng) -> Findings:
        by_links, by_features, errors = self.views(window)
        told_apart = softplus(self.critic(by_links)) + softplus(-self.critic(by_features))
        return blended(**errors, mismatch=told_apart[:, 0])
