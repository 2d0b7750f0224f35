"""AEHE (Fan et al., CIKM 2018): paths of three nodes that do not belong together.

A node's code joins one of its features and an autoencoder's of its neighbours at one and two
steps. A path is as usual as its nodes' codes agree, pair by pair, with a weight for each pair of
types, and training ranks it above a copy with one node swapped. The paper lists the instances of
given meta-paths. Here an edge is drawn out by a recent edge of either end, a few times over, and
the rows of neighbours are hashed, with the edge itself hidden.
"""

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import mse_loss, normalize, softplus

from detectors.contract import Options
from detectors.parts.encoders.mlp import mlp
from detectors.parts.encoders.pairs import SIGNS, signs
from detectors.parts.objectives.structure import products
from detectors.parts.relations.folds import FOLDS, fold_of, without
from detectors.parts.relations.links import adjacency, propagate
from detectors.parts.relations.walks import earlier_edges
from detectors.windows.contract import TYPES, Findings, Shape
from detectors.windows.method import Method, Rng
from detectors.windows.window import Window

_WIDTH, _DRAWS, _BATCH = 16, 4, 4096


class Aehe(Method):
    """A path is scored at its last edge, and its oddest draw is the one that an alert quotes."""

    flags, span = "paths", 6

    def __init__(self, shape: Shape, options: Options) -> None:
        super().__init__(shape, options)
        self.features, self.readiness = (mlp(shape.node_width, _WIDTH, n) for n in (_WIDTH, 1))
        self.encoder, self.decoder = nn.Linear(2 * SIGNS, _WIDTH), nn.Linear(_WIDTH, 2 * SIGNS)
        self.weight = nn.Parameter(torch.ones(2, TYPES, TYPES))

    def forward(self, window: Window, rows: Tensor, paths: Tensor) -> Tensor:
        """How usual each of ``(3, paths)`` is. A first node of -1 leaves only the last edge.

        The first two nodes were judged when they met, so only the last is set against the others.
        """
        codes = torch.cat([self.features(window.x), self.encoder(rows.float())], 1)
        readiness, found = self.readiness(window.x)[:, 0], []
        for weight, places in zip(self.weight, ([1, 2], [0, 2]), strict=True):
            one, other = pairs = paths[places].clamp(min=0)
            agreement = weight[window.node_type[one], window.node_type[other]]
            found.append(agreement * products(codes, pairs))
        usual: Tensor = readiness[paths[1:]].sum(0) + found[0] + found[1] * (paths[0] >= 0)
        return usual

    def loss(self, window: Window, rng: Rng) -> Tensor:
        drawn = torch.from_numpy(rng.integers(window.num_edges, size=_BATCH))
        folds = fold_of(window, window.edge_index[:, drawn])
        paths, _ = _paths(window, drawn[folds == folds[0]], rng)
        swapped, rows = paths.clone(), without(window, int(folds[0])).derived(_rows)
        place = rng.integers((paths[0] < 0).numpy(), 3)
        swapped[place, np.arange(len(place))] = torch.tensor(
            rng.integers(len(rows), size=len(place))
        )
        real, fake = self(window, rows, torch.cat([paths, swapped], 1)).chunk(2)
        rebuilt = self.decoder(self.encoder(rows := rows[paths[2]].float()))
        return (softplus(-real) + softplus(fake)).mean() + mse_loss(rebuilt, rows)

    def score(self, window: Window, rng: Rng) -> Findings:
        last, folds = torch.arange(window.num_edges), fold_of(window, window.edge_index)
        paths, earlier = _paths(window, last.expand(_DRAWS, -1), rng)
        odd = torch.zeros(earlier.shape)
        for fold in range(FOLDS):
            rows, own = without(window, fold).derived(_rows), paths[:, :, folds == fold]
            odd[:, folds == fold] = -self(window, rows, own.flatten(1)).view(own.shape[1:])
        related = torch.stack([earlier[odd.argmax(0), last], last], 1)
        return Findings(odd.mean(0).double().numpy(), related=related.numpy())


def _paths(window: Window, last: Tensor, rng: Rng) -> tuple[Tensor, Tensor]:
    """Paths that end in these edges, and their first edges."""
    end = torch.from_numpy(rng.integers(2, size=last.shape))
    middle, far = window.edge_index[end, last], window.edge_index[1 - end, last]
    earlier, first = earlier_edges(window, middle, last, rng)
    return torch.stack([first, middle, far]), earlier


def _rows(window: Window) -> Tensor:
    """In 16 bits, since each fold keeps its own."""
    near = propagate(adjacency(window), signs(window))
    far = propagate(adjacency(window), near)
    return torch.cat([normalize(each).half() * 4 for each in (near, far)], 1)
