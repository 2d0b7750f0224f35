"""GCNSI (Dong et al., "Multiple Rumor Source Detection with Graph Convolutional Networks", 2019).

Who is infected is propagated over the graph, as in LPSI. From that, a GCN that has learned on
simulated spreads tells their sources.

Here the infected are the ends of the edges that an edge detector flagged. The spreads are simulated
on each window's own graph, from one source each, which a softmax must pick out. The GCN runs on the
infected alone, and also counts their neighbours. Like the paper's, it sees neither time nor
direction, but only the nodes that sent a flagged edge are ranked.
"""

import numpy as np
import torch
from torch import Tensor
from torch_geometric.utils import softmax

from detectors.contract import Options
from detectors.parts.encoders.gcn import Gcn
from detectors.parts.encoders.mlp import mlp
from detectors.parts.relations.links import adjacency, averaging, degrees, links
from detectors.windows.contract import Findings, Shape
from detectors.windows.method import Method, Rng
from detectors.windows.window import Window

_WIDTH, _FEATURES, _ALPHA, _ROUNDS = 16, 6, 0.5, 5
_SPREADS, _SIZES, _GENERATIONS, _GROWTH = 16, np.geomspace(4, 100), 12, 0.7


class Gcnsi(Method):
    """Ranks the senders of flagged edges by how likely it is that a spread began there."""

    ranks, relative, steps, rate = True, False, 2, 1e-2

    def __init__(self, shape: Shape, options: Options) -> None:
        super().__init__(shape, options)
        self.gcn = Gcn(_FEATURES, _WIDTH, _WIDTH, _WIDTH)
        self.head = mlp(_FEATURES + _WIDTH, _WIDTH, 1)

    def logits(self, window: Window, infected: Tensor) -> Tensor:
        """Of each infected node of each spread, from ``(nodes, spreads)``, in that order."""
        # Propagation is linear, so the healthy part is what the infected part leaves of the whole.
        spread = lpsi(window, torch.cat([infected, torch.ones(len(infected), 1)], dim=1))
        node, which = infected.nonzero().T
        sick, healthy = spread[node, which], spread[node, -1] - spread[node, which]
        one, other = links(window)
        link, shared = (infected[one] & infected[other]).nonzero().T
        number = infected.flatten().cumsum(0).view_as(infected) - 1
        among = Window.of(number[links(window)[:, link], shared], x=sick[:, None])
        inside, outside = degrees(among), degrees(window)[node] - degrees(among)
        counts = inside.log1p() - 1, outside.log1p() - 1, 4 * inside / (inside + outside + 1) - 2
        x = torch.stack([4 * (sick - healthy) - 2, 8 * sick - 6, 8 * healthy - 2, *counts], dim=1)
        found: Tensor = self.head(torch.cat([x, self.gcn(x, adjacency(among)).relu()], dim=1))[:, 0]
        return found

    def simulated(self, window: Window, rng: Rng) -> tuple[Tensor, Tensor]:
        """Some spreads' sources and infected. Any link to the healthy is as likely to be next."""
        shape, spread = (window.num_nodes, _SPREADS), np.arange(_SPREADS)
        sources = torch.zeros(shape, dtype=torch.bool)
        sources[rng.integers(window.num_nodes, size=_SPREADS), spread] = True
        wanted = torch.from_numpy(rng.choice(_SIZES, _SPREADS)).float()
        wanted, infected = wanted.clamp(max=window.num_nodes / 3), sources.float()
        for _ in range(_GENERATIONS):
            size = infected.sum(0)
            exposed = (averaging(window) @ infected) * degrees(window)[:, None] * (1 - infected)
            node, which = (exposed * (size < wanted)).nonzero().T
            chance = exposed[node, which] * (_GROWTH * size / exposed.sum(0))[which]
            infected[node, which] = (torch.from_numpy(rng.random(len(node))) < chance).float()
        return sources, infected > 0

    def loss(self, window: Window, rng: Rng) -> Tensor:
        sources, infected = self.simulated(window, rng)
        logits, which = self.logits(window, infected), infected.nonzero()[:, 1]
        chances: Tensor = softmax(logits, which)
        return -chances[sources[infected]].log().mean()

    def score(self, window: Window, rng: Rng) -> Findings:
        score, ends = np.full(window.num_nodes, np.nan), window.edge_index[:, window.flagged]
        infected = ends.flatten().bincount(minlength=window.num_nodes) > 0
        if infected.any():
            score[infected.numpy()] = self.logits(window, infected[:, None]).numpy()
            score[np.bincount(ends[0].numpy(), minlength=len(score)) == 0] = np.nan
        rank = (-score).argsort(kind="stable").argsort() + 1
        return Findings(score, {"rank": rank.astype(np.float64)})


def lpsi(window: Window, states: Tensor) -> Tensor:
    """Label propagation of each column (Wang et al. 2017), whose peaks are likely sources."""
    found = states
    for _ in range(_ROUNDS):
        found = states.lerp(adjacency(window) @ found, _ALPHA)
    return found
