"""TGBully (Ge et al., "Improving Cyberbullying Detection with User Interaction", 2021).

Every pair of a thread's comments is weighed by what they say and by the time between them. A gate
mixes each comment with what it hears, and attention pools them.

Here a comment's features stand in for its words and its author's history, and the time between two
is on a logarithmic scale. A thread is read by its last 48 comments.
"""

import torch
from torch import Tensor, nn

from detectors.contract import Options
from detectors.parts.readouts.attention import AttentionPool
from detectors.parts.readouts.groups import GroupMethod, trimmed
from detectors.parts.relations.trees import post_rows, post_width, posts
from detectors.windows.contract import Shape
from detectors.windows.window import Window

_WIDTH, _COMMENTS = 16, 48


class TgBully(GroupMethod):
    """Flags threads in which like comments come close together."""

    penalty = 1e-4

    def __init__(self, shape: Shape, options: Options) -> None:
        super().__init__(shape, options)
        self.entry, self.match = nn.Linear(post_width(shape), _WIDTH), nn.Linear(_WIDTH, _WIDTH)
        self.timing, self.gate = nn.Parameter(torch.ones(())), nn.Linear(2 * _WIDTH, _WIDTH)
        self.pool, self.head = AttentionPool(_WIDTH), nn.Linear(_WIDTH, 1)

    def weights(self, comments: Tensor, apart: Tensor) -> Tensor:
        """How much each comment hears each other, which is so far ``apart`` from it."""
        alike: Tensor = self.match(comments) @ comments.mT / _WIDTH**0.5
        return (alike - self.timing * apart).tanh()

    def logits(self, window: Window, groups: Tensor) -> Tensor:
        tree = posts(window)
        rows, present = trimmed(post_rows(window, _COMMENTS)[groups])
        comments, delay = self.entry(tree.x[rows]).relu(), tree.delay[rows]
        others = present[:, None] & ~torch.eye(rows.shape[1], dtype=torch.bool)
        count = others.sum(2, True).clamp(min=1)
        apart = (delay[:, None] - delay[..., None]).abs().add(1e-3).log()
        apart = apart - (apart * others).sum(2, True) / count  # so no unit of time is assumed
        heard = (self.weights(comments, apart) * others) @ comments / count.sqrt()
        mixed = comments.lerp(heard, self.gate(torch.cat([comments, heard], dim=2)).sigmoid())
        found: Tensor = self.head(self.pool.padded(mixed, present))[:, 0]
        return found
