"""DeepSphere (Teng et al., IJCAI 2018): runs of snapshots that are unlike the earlier ones.

An LSTM with attention encodes a run, a sphere is fitted round the codes, and a second LSTM
rebuilds the run, with little regard for those outside the sphere. The residual points to the
edges responsible. The paper reads whole adjacency matrices. Here a snapshot is hashed into a few
cells, so nodes may come and go, and the score adds the newest snapshot's residual.
"""

import numpy as np
import torch
from torch import Tensor, nn
from torch_geometric.utils import scatter

from detectors.compiled import pair_key
from detectors.contract import Options
from detectors.parts.objectives.sphere import Sphere
from detectors.parts.readouts.attention import AttentionPool
from detectors.windows.contract import Findings, Shape
from detectors.windows.method import Method, Rng
from detectors.windows.window import Window

_WIDTH, _CELLS, _RUN, _KEPT, _LEAST, _BATCH, _BLAMED = 16, 64, 3, 256, 12, 32, 20
_INPUTS, _LEAST_SPREAD, _FARTHEST = 6 * _CELLS, 0.25, 8.0


class DeepSphere(Method):
    """It remembers the cells of the last snapshots, which name no node."""

    flags, span, relative = "snapshots", 1, False
    past: Tensor
    began_us: Tensor

    def __init__(self, shape: Shape, options: Options) -> None:
        super().__init__(shape, options)
        self.encoder = nn.LSTM(_INPUTS, _WIDTH, bias=False, batch_first=True)
        self.decoder, self.out = (
            nn.LSTM(_WIDTH, _WIDTH, batch_first=True),
            nn.Linear(_WIDTH, _INPUTS),
        )
        self.pool, self.sphere = AttentionPool(_WIDTH), Sphere(_WIDTH, pace=0.1)
        self.register_buffer("past", torch.full((_KEPT, _INPUTS), torch.nan))
        self.register_buffer("began_us", torch.zeros(_KEPT, dtype=torch.int64))

    def forward(self, runs: Tensor) -> tuple[Tensor, Tensor]:
        """Each run's code, and the squared residual of each of its cells."""
        z = self.pool.padded(self.encoder(runs)[0])
        rebuilt = self.out(self.decoder(z[:, None].expand(-1, _RUN, -1))[0]).flip(1)
        return z, (rebuilt - runs).square()

    def loss(self, window: Window, rng: Rng) -> Tensor:
        if (runs := self._runs()) is None:
            return torch.zeros(())
        z, residual = self(runs[rng.integers(len(runs), size=_BATCH)])
        compactness = self.sphere.loss(z)
        trust: Tensor = (self.sphere.squared_radius / (self.sphere(z.detach()) + 1e-9)).clamp(max=1)
        return trust.mul(residual.mean((1, 2))).mean() + 0.001 * compactness

    def score(self, window: Window, rng: Rng) -> Findings:
        cells, value = _cells(window), window.value.nan_to_num(0).arcsinh().float().repeat(3)
        counts = cells.ravel().bincount(minlength=3 * _CELLS)
        levels = scatter(value, cells.ravel(), dim_size=3 * _CELLS, reduce="mean")
        self.past = torch.cat([self.past[1:], torch.cat([counts.log1p(), levels])[None]])
        self.began_us = torch.cat([self.began_us[1:], torch.tensor([window.oldest_us])])
        if (runs := self._runs()) is None:
            return Findings(np.full(1, np.nan))
        z, residual = self(runs[-2:])
        before, distance = (self.sphere(z) / (self.sphere.squared_radius + 1e-9)).split(1)
        error, blame = residual[-1, -1].mean(), residual[-1, -1].view(2, -1).sum(0)[cells].prod(0)
        parts = {"distance": distance.double().numpy(), "residual": error[None].double().numpy()}
        # A run that was outside already is not this snapshot's doing.
        score = (error + 1e-3).log() + (distance / before.clamp(min=1)).clamp(min=1).log()
        related = blame.topk(min(_BLAMED, len(blame))).indices[None].numpy()
        return Findings(score.double().numpy(), parts, related)

    def erase(self, until_us: int) -> None:
        self.past[self.began_us <= until_us] = torch.nan

    def _runs(self) -> Tensor | None:
        """Every run in memory, with each cell set against its own earlier values."""
        if len(past := self.past[self.past[:, 0].isfinite()]) < _LEAST:
            return None
        spread, mean = torch.std_mean(past[:-1], 0)
        scaled = ((past - mean) / (spread + _LEAST_SPREAD)).clamp(-_FARTHEST, _FARTHEST)
        return scaled.unfold(0, _RUN, 1).mT


def _cells(window: Window) -> Tensor:
    """The cell of each edge's source, of its target and of its pair, as ``(3, edges)``."""
    src, dst = window.keys[window.edge_index.numpy()]
    keys = pair_key(np.stack([src, 0 * src, src]), np.stack([0 * dst, dst, dst]))  # type: ignore[arg-type]
    return torch.tensor((keys % _CELLS).astype(np.int64)) + _CELLS * torch.arange(3)[:, None]
