"""UCD (Cheng et al., CIKM 2020): threads whose content, pace or owner is unusual.

A GRU with attention reads a thread's events, and must also predict the wait before each. A graph
autoencoder describes its owner, who is the source of its first event. The score is the energy of
both under a Gaussian mixture. The paper also attends over words; here text is a ready-made
vector. The waits, and the error in predicting them, are also part of what is scored.
"""

import torch
from torch import Tensor, nn
from torch.nn.utils.rnn import pack_padded_sequence
from torch_geometric.utils import scatter

from detectors.contract import Options
from detectors.parts.encoders.gcn import Gcn
from detectors.parts.objectives.mixture import Mixture
from detectors.parts.objectives.structure import link_loss
from detectors.parts.readouts.attention import AttentionPool
from detectors.parts.relations.links import adjacency
from detectors.parts.relations.sequences import gaps, sequences
from detectors.windows.contract import Shape
from detectors.windows.method import Method, Rng
from detectors.windows.window import Window

_WIDTH, _CODE, _EVENTS, _BATCH = 16, 4, 24, 256


class Ucd(Method):
    """It reads a thread's last events."""

    flags, span, first_steps, rate = "groups", None, 60, 1e-2

    def __init__(self, shape: Shape, options: Options) -> None:
        super().__init__(shape, options)
        self.reader, self.pool = nn.GRU(shape.edge_width + 1, _WIDTH), AttentionPool(_WIDTH)
        self.wait, self.thread = nn.Linear(_WIDTH, 1), nn.Linear(_WIDTH, _CODE)
        self.users, self.owner = (
            Gcn(shape.node_width, _WIDTH, _WIDTH // 2),
            nn.Linear(_WIDTH // 2, 2),
        )
        self.mixture = Mixture(_CODE + 3)

    def forward(self, window: Window, groups: Tensor, users: Tensor) -> Tensor:
        """The groups' codes, which end in the log of the error in their waits."""
        rows, wait = sequences(window, _EVENTS)[groups], gaps(window)
        # Beside each event go the next one and the thread, so that all three are packed alike.
        following = nn.functional.pad(rows[:, 1:], (0, 1), value=-1)
        given = torch.stack([rows, following, torch.arange(len(rows))[:, None].expand_as(rows)], 2)
        packed = pack_padded_sequence(given, (rows >= 0).sum(1), True, enforce_sorted=False)
        event, following, thread = packed.data.T
        x = torch.cat([window.edge_x[event], wait[event, None]], 1)
        h = self.reader(packed._replace(data=x))[0].data
        missed = (self.wait(h)[:, 0] - wait[following]).square() * (following >= 0)
        error = scatter(missed, thread, dim_size=len(rows), reduce="mean")[:, None]
        owner = window.edge_index[0, sequences(window, 1, True)[groups, 0]]
        parts = self.thread(self.pool(h, thread, len(rows))), self.owner(users[owner])
        return torch.cat([*map(torch.tanh, parts), (error + 0.01).log()], 1)

    def loss(self, window: Window, rng: Rng) -> Tensor:
        if not window.num_groups:
            return torch.zeros(())
        users = self.users(window.x, adjacency(window))
        z = self(window, torch.from_numpy(rng.permutation(window.num_groups)[:_BATCH]), users)
        waits: Tensor = z[:, -1].exp().mean()
        return waits + link_loss(users, window, rng) + 0.01 * self.mixture.loss(z)

    def score(self, window: Window, rng: Rng) -> Tensor:
        if not window.num_groups:
            return torch.zeros(0)
        users = self.users(window.x, adjacency(window))
        energy: Tensor = self.mixture(self(window, torch.arange(window.num_groups), users))
        return energy.arcsinh()
