"""GAL (Zhao et al., "Error-Bounded Graph Anomaly Loss for GNNs", 2020).

A node's vector must be more like the least alike of its own class than the most alike of the other,
by a margin that is wider for the smaller class. The classes need not come from labels.

Here a node without a label joins the odd class if an edge detector beside this one flagged an edge
that it sent. The classifier learns from labels alone, at the same time as the encoder.
"""

import torch
from torch import Tensor, nn
from torch.nn.functional import normalize

from detectors.contract import Options
from detectors.parts.objectives.labelled import labelled_loss
from detectors.parts.relations.links import averaging, propagate
from detectors.windows.contract import Shape
from detectors.windows.method import Rng, Supervised
from detectors.windows.window import Window

_WIDTH, _ANCHORS, _RIVALS, _MARGIN = 32, 64, 3, 2.0


class Gal(Supervised):
    """Flags nodes, with an encoder that keeps a rare class well apart."""

    first_steps = 200

    def __init__(self, shape: Shape, options: Options) -> None:
        super().__init__(shape, options)
        self.first = nn.Linear(2 * shape.node_width, _WIDTH)
        self.second, self.head = nn.Linear(2 * _WIDTH, _WIDTH), nn.Linear(_WIDTH, 1)

    def margin_loss(self, codes: Tensor, is_odd: Tensor, rng: Rng) -> Tensor:
        """The paper's loss, on a few nodes of each class with a few rivals each."""
        classes = [each.nonzero()[:, 0] for each in (~is_odd, is_odd)]
        if not all(map(len, classes)):
            return codes.new_zeros(())
        rows = [each[rng.integers(len(each), size=(_ANCHORS, _RIVALS + 1))] for each in classes]
        unit = normalize(codes[torch.stack(rows)], dim=3)
        same, other = ((unit[:, :, :1] * by[:, :, 1:]).sum(3) for by in (unit, unit.flip(0)))
        margins = _MARGIN / torch.tensor([[len(each)] for each in classes]) ** 0.25
        return (other.amax(2) - same.amin(2) + margins).relu().mean()

    def loss(self, window: Window, rng: Rng) -> Tensor:
        codes, y = self._encode(window), window.y
        suspected = window.edge_index[0, window.flagged].bincount(minlength=len(y)) > 0
        apart = self.margin_loss(codes, suspected.where(y.isnan(), y == 1), rng)
        return apart + labelled_loss(self.head(codes)[:, 0], y)

    def score(self, window: Window, rng: Rng) -> Tensor:
        found: Tensor = self.head(self._encode(window))[:, 0]
        return found

    def _encode(self, window: Window) -> Tensor:
        x = window.x
        for number, layer in enumerate((self.first, self.second)):
            x = x.relu() if number else x
            x = layer(torch.cat([x, propagate(averaging(window), x)], dim=1))
        return x
