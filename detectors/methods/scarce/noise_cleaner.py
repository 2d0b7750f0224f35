"""The label-noise cleaner (Zhong et al., "Graph Convolutional Label Noise Cleaner", 2019).

A label on a whole group is a noisy label on each of its segments. A GCN over likeness and one over
order learn from the segments that a rough classifier is surest of, and give cleaner labels to all,
from which a second classifier learns.

Here a group's events are cut into at most 32 runs. There is one round of cleaning, whose three
stages learn in the same step, and no running average of predictions. A group is as odd as its
oddest segments, whose edges its finding names.
"""

import torch
from torch import Tensor, nn
from torch.nn.functional import binary_cross_entropy_with_logits as cross_entropy
from torch.nn.functional import normalize
from torch_geometric.utils import scatter

from detectors.contract import Options
from detectors.parts.encoders.mlp import mlp
from detectors.parts.objectives.labelled import Odds, drawn
from detectors.parts.readouts.groups import trimmed
from detectors.parts.relations.sequences import padded, ranked
from detectors.parts.relations.trees import post_width, posts
from detectors.windows.contract import Findings, Shape
from detectors.windows.method import Rng, Supervised
from detectors.windows.window import Window

_WIDTH, _SEGMENTS, _DRAWN, _SURE, _NAMED = 16, 32, 32, 0.15, 32


class NoiseCleaner(Supervised):
    """Flags groups, and names the part of each that is odd."""

    flags, span, first_steps, penalty = "groups", None, 200, 1e-4

    def __init__(self, shape: Shape, options: Options) -> None:
        super().__init__(shape, options)
        self.rough, self.classifier = (mlp(post_width(shape), _WIDTH, 1) for _ in range(2))
        self.cleaners = nn.ModuleList(mlp(post_width(shape), _WIDTH, 1) for _ in range(2))
        self.odds = Odds()

    def cleaned(
        self, x: Tensor, present: Tensor, y: Tensor, noisy: Tensor
    ) -> tuple[Tensor, Tensor]:
        """Labels for segments, from their groups' and from noisy logits; and the cleaner's loss."""
        unit, place = normalize(x - x.mean(1, True), dim=2), torch.arange(x.shape[1])
        logits = torch.zeros_like(noisy)
        graphs = 10 * unit @ unit.mT, -(place - place[:, None]).abs()
        for cleaner, graph in zip(self.cleaners, graphs, strict=True):
            weights = graph.where(present[:, None], -1e9).softmax(2)
            logits = logits + (weights @ cleaner(weights @ x))[..., 0] / 2
        # All of a normal group is sure, and of an odd one the highest few and the lower half.
        rank = noisy.where(present, -torch.inf).argsort(1, descending=True).argsort(1)
        share = rank / present.sum(1, True)
        is_odd = y * (share < _SURE)
        is_sure = present & ((y == 0) | (share < _SURE) | (share >= 0.5))
        return y * logits.detach().sigmoid(), cross_entropy(logits[is_sure], is_odd[is_sure])

    def loss(self, window: Window, rng: Rng) -> Tensor:
        (x, _, rows), groups = window.derived(_segments), drawn(window.y, _DRAWN, rng)
        rows, present = trimmed(rows[groups])
        x, y = x[rows], window.y[groups, None].nan_to_num(0)
        rough, logits = self.rough(x)[..., 0], self.classifier(x)[..., 0]
        labels, loss = self.cleaned(x, present, y, rough.detach())
        loss = loss + cross_entropy(rough[present], y.expand_as(rough)[present])
        loss = loss + self.odds.loss(_oddest(logits.where(present, -torch.inf)), y[:, 0])
        return loss + cross_entropy(logits[present], labels[present])

    def score(self, window: Window, rng: Rng) -> Findings:
        (x, segment, rows), tree = window.derived(_segments), posts(window)
        logits = self.classifier(x)[:, 0]
        held = logits[rows].where(rows >= 0, -torch.inf)
        score = self.odds(_oddest(held))
        # Those more likely odd than not, or else the oddest, and the oddest first.
        own, order = logits[segment].sort(descending=True, stable=True)
        group = tree.group[order]
        owner = group.where(own >= held.amax(1).clamp(max=0)[group], -1)
        named = padded(owner, window.num_groups, _NAMED, first=True)
        related = tree.edge[order][named].where(named >= 0, -1)
        return Findings(score.double().numpy(), related=related.numpy())


def _oddest(logits: Tensor) -> Tensor:
    """A soft maximum of each row, whose length adds nothing."""
    return logits.logsumexp(1) - logits.isfinite().sum(1).log()


def _segments(window: Window) -> tuple[Tensor, Tensor, Tensor]:
    """Each segment's mean features, each post's segment, and each group's segments."""
    tree = posts(window)
    order, place, sizes = ranked(tree.group, window.num_groups)
    counts, group = sizes.clamp(max=_SEGMENTS), tree.group[order]
    segment = torch.empty_like(order)
    segment[order] = (counts.cumsum(0) - counts)[group] + place * counts[group] // sizes[group]
    rows = padded(torch.repeat_interleave(counts), len(counts), _SEGMENTS)
    return scatter(tree.x, segment, reduce="mean"), segment, rows
