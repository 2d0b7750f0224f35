"""Codes whose products say how likely two nodes are to meet."""

import numpy as np
import torch
from torch import Tensor, nn

from detectors.compiled import mix
from detectors.features.signatures import signatures
from detectors.parts.encoders.gcn import Gcn
from detectors.parts.encoders.mlp import mlp
from detectors.parts.objectives.structure import products, some_links
from detectors.parts.relations.folds import FOLDS, fold_of, without
from detectors.parts.relations.links import adjacency
from detectors.windows.contract import Findings
from detectors.windows.window import Window

SIGNS, WIDTH = 64, 32
CODE_WIDTH = WIDTH + 2


def signs(window: Window) -> Tensor:
    """Each node's signature, by which nodes with the same counts can be told apart."""
    return window.derived(_signs)


class PairEncoder(nn.Module):
    """A GCN's code for each node, and from its features alone, how readily it meets anyone."""

    def __init__(self, node_width: int) -> None:
        super().__init__()
        self.gcn, self.readiness = Gcn(node_width + SIGNS, WIDTH, WIDTH), mlp(node_width, 16, 1)

    def forward(self, window: Window, seen: Window) -> tuple[Tensor, Tensor]:
        """Codes as a source and as a target, whose product is the log odds of a link.

        Both begin with the GCN's code, from the links that are ``seen``.
        """
        z = self.gcn(torch.cat([window.x, signs(window)], 1), adjacency(seen))
        one = torch.ones_like(readiness := self.readiness(window.x))
        return torch.cat([z, readiness, one], 1), torch.cat([z, one, readiness], 1)

    def lesson(self, window: Window, rng: np.random.Generator) -> tuple[Tensor, Tensor, Tensor]:
        """The links of one fold, and the codes that must predict them from the other folds."""
        fold, real = int(rng.integers(FOLDS)), some_links(window, rng)
        src, dst = self(window, without(window, fold))
        return real[:, fold_of(window, real) == fold], src, dst

    def findings(self, window: Window) -> Findings:
        """The log odds against each edge, and the codes that give the same for later ones."""
        score, folds = torch.zeros(window.num_edges), fold_of(window, window.edge_index)
        for fold in range(FOLDS):
            src, dst = self(window, without(window, fold))
            score[folds == fold] = -products(src, window.edge_index[:, folds == fold], dst)
        src, dst = self(window, window)
        return Findings(score.double().numpy(), codes=torch.stack([-src, dst], 1).numpy())


def _signs(window: Window) -> Tensor:
    return torch.from_numpy(signatures(np.asarray(mix(window.keys)), SIGNS))  # type: ignore[arg-type]
