"""HAGNE (Wang et al., IJCAI 2019): nodes whose behaviour graph matches no known one.

Attention pools a node's neighbours along each relation, each layer sees all earlier ones, and a
second attention pools the relations. Twin encoders learn to match a node with itself in another
snapshot, and not with others. The paper keeps a database of known programs. Here the known graphs
are those of the window's older snapshots, so a lasting change is reported when it begins.
"""

import torch
from torch import Tensor, nn
from torch.nn.functional import normalize
from torch_geometric.utils import scatter

from detectors.contract import Options
from detectors.parts.encoders.mlp import mlp
from detectors.parts.objectives.structure import products
from detectors.parts.readouts.attention import AttentionPool
from detectors.windows.contract import TYPES, Shape
from detectors.windows.method import Method, Rng
from detectors.windows.window import Window

_WIDTH, _LAYERS, _KNOWN, _CHUNK = 16, 2, 2048, 4096


class Hagne(Method):
    """A *visit* is a node in one snapshot, and a *strand* is its edges of one relation and way."""

    span, first_steps, steps, rate = 4, 50, 3, 1e-2

    def __init__(self, shape: Shape, options: Options) -> None:
        super().__init__(shape, options)
        self.kind, self.relation = nn.Embedding(TYPES, _WIDTH), nn.Embedding(2 * TYPES, _WIDTH)
        self.edge, self.size = nn.Linear(shape.edge_width, _WIDTH), nn.Linear(1, _WIDTH)
        self.update = nn.ModuleList(mlp((2 + n) * _WIDTH, _WIDTH, _WIDTH) for n in range(_LAYERS))
        self.neighbours, self.relations = AttentionPool(_WIDTH), AttentionPool(_WIDTH)

    def forward(self, window: Window) -> Tensor:
        """A unit vector for each visit."""
        node, _, strands, strand, peer, edge_x = window.derived(_unrolled)
        visit, count = strands // (2 * TYPES), len(strands)
        peers = strand.bincount()[:, None].log()
        own, edges = self.relation(strands % (2 * TYPES)) + self.size(peers), self.edge(edge_x)
        layers = [self.kind(window.node_type[node])]
        for update in self.update:
            heard = self.neighbours(layers[-1].index_select(0, peer) + edges, strand, count) + own
            along = update(torch.cat([torch.cat(layers, 1).index_select(0, visit), heard], 1))
            layers.append(self.relations(along, visit, len(node)))
        return normalize(layers[-1] - layers[-1].mean(0))

    def loss(self, window: Window, rng: Rng) -> Tensor:
        g, node = self(window), window.derived(_unrolled)[0]
        first = (node[:-1] == node[1:]).nonzero()[:, 0]
        other = torch.from_numpy(rng.integers(len(node), size=len(first)))
        same, apart = (products(g, torch.stack([first, each])) for each in (first + 1, other))
        return ((1 - same).square() + (1 + apart).square() * (node[first] != node[other])).mean()

    def score(self, window: Window, rng: Rng) -> Tensor:
        g, (node, age, *_) = self(window), window.derived(_unrolled)
        found, older = torch.full((window.num_nodes,), torch.nan), g[age > 0]
        if len(older):
            known = older[rng.permutation(len(older))[:_KNOWN]]
            best = torch.cat([(each @ known.T).amax(1) for each in g[age == 0].split(_CHUNK)])
            # However the known ones were drawn, a node's own past is among them.
            own = (g * g[torch.searchsorted(node, node)]).sum(1).where(age > 0, -1)
            best = best.maximum(scatter(own, node, reduce="max")[node[age == 0]])
            found[node[age == 0]] = (1.001 - best).log()
        return found


def _unrolled(window: Window) -> tuple[Tensor, ...]:
    """Each visit's node and age; the strands; and each distinct contact's strand, peer and mean."""
    ages = int(window.age.max()) + 1
    visits, ends = (window.edge_index * ages + window.age).unique(return_inverse=True)
    ways = ends * 2 * TYPES + 2 * window.edge_type + torch.arange(2)[:, None]
    contacts, contact = (ways * len(visits) + ends.flip(0)).unique(return_inverse=True)
    strands, strand = (contacts // len(visits)).unique(return_inverse=True)
    edge_x = scatter(window.edge_x.repeat(2, 1), contact.ravel(), reduce="mean")
    return visits // ages, visits % ages, strands, strand, contacts % len(visits), edge_x
