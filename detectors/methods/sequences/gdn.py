"""GDN, the graph deviation network (Deng and Hooi, AAAI 2021): nodes that miss their forecast.

Each node has a learned embedding, and attends to the series of the nodes most like it. The error
is set against that node's own median and spread. Here those come from the past alone and are not
smoothed, likeness also counts the series' correlation so that a newcomer finds neighbours at
once, and a second output forecasts two snapshots ahead, as an early warning.
"""

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import l1_loss, leaky_relu, normalize

from detectors.compiled import Doubles, Ints
from detectors.contract import Options
from detectors.parts.encoders.mlp import mlp
from detectors.parts.relations.series import SEATS, Series
from detectors.windows.contract import Findings, Shape
from detectors.windows.method import Method, Rng, Trainer
from detectors.windows.window import Window

_WIDTH, _LAGS, _AHEAD, _NEIGHBOURS, _BATCH = 16, 5, 2, 5, 16
_LEAST_PAST, _LEAST_ERRORS, _LEAST_SPREAD, _FARTHEST = 12, 12, 0.1, 6.0


class Forecaster(Method):
    """Reads a window whose ``x`` are standardised series, and whose node types are their seats."""

    relative, steps, rate = False, 3, 1e-2

    def __init__(self, shape: Shape, options: Options) -> None:
        super().__init__(shape, options)
        self.embedding = nn.Parameter(torch.zeros(SEATS, _WIDTH))
        self.lags, self.attend = nn.Linear(_LAGS, _WIDTH), nn.Linear(2 * _WIDTH, 2)
        self.head = mlp(2 * _WIDTH, _WIDTH, _AHEAD)

    def forward(self, window: Window, stops: Tensor) -> Tensor:
        """Forecasts from just before some columns, as ``(nodes, stops, ahead)``."""
        series, v = window.x.nan_to_num(0), self.embedding[window.node_type]
        shapes, kinds = normalize(series), normalize(v.detach(), eps=1)
        likeness = (shapes @ shapes.T).abs() + kinds @ kinds.T / 2
        near = likeness.fill_diagonal_(9).topk(min(_NEIGHBOURS + 1, len(v))).indices
        h = self.lags(series[:, stops[:, None] + torch.arange(-_LAGS, 0)])
        v = v[:, None].expand_as(h)
        asks, offers = self.attend(torch.cat([v, h], 2)).unbind(2)
        weight = leaky_relu(asks[:, None] + offers[near], 0.2).softmax(1)
        z = (weight[..., None] * h[near]).sum(1).relu()
        found: Tensor = self.head(torch.cat([(1 + v) * z, h], 2))
        return found

    def loss(self, window: Window, rng: Rng) -> Tensor:
        known = np.flatnonzero(window.x[:, : 1 - _AHEAD].isfinite().any(0))
        stops = torch.from_numpy(rng.choice(known[_LAGS:], _BATCH))
        actual = window.x[:, stops[:, None] + torch.arange(_AHEAD)]
        return l1_loss(self(window, stops)[actual.isfinite()], actual[actual.isfinite()])

    def score(self, window: Window, rng: Rng) -> Findings:
        expected, ahead = self(window, window.x.shape[1] - torch.tensor([1, 0])).double().unbind(1)
        return Findings(expected[:, 0].numpy(), {"forecast": ahead[:, -1].numpy()})


class Gdn(Trainer):
    """Keeps the series, and publishes what was observed, expected and forecast for each node.

    ``forecast_oddness`` is how many of its usual spreads the forecast lies from the node's mean.
    A count that falls to nothing is a miss like any other, but a missing reading is none.
    """

    saved = (*Trainer.saved, "_series")  # type: ignore[assignment]

    def __init__(self, options: Options | None = None) -> None:
        super().__init__(Forecaster, options)
        self._series = Series()

    def score_and_learn(self, window: Window) -> Findings:
        nodes, rows = self._series.advance(window, self.limit_bytes), self._series.rows
        is_known = np.isfinite(rows["past"][:, :-1]).sum(1) >= _LEAST_PAST
        self._unlearn(rows["seat"][is_known])
        names = ("observed", "expected", "forecast", "forecast_oddness")
        found = np.full((1 + len(names), window.num_nodes + 1), np.nan)
        if is_known.any():
            past, errors = rows["past"][is_known], rows["errors"][is_known]
            mean, spread = np.nanmean(past[:, :-1], 1), np.nanstd(past[:, :-1], 1)
            # However steady it has been, a count may move by one, and a reading by a trifle.
            spread += np.where(rows["has_value"][is_known], 1e-3 * np.abs(mean) + 1e-9, 1)
            x = ((past.T - mean) / spread).T.clip(-_FARTHEST, _FARTHEST)
            series = Window.of([[], []], x=x, node_type=rows["seat"][is_known])
            said = super().score_and_learn(series)
            expected, ahead = mean + spread * said.score, said.parts["forecast"]
            rows["errors"][is_known, -1] = error = np.abs(past[:, -1] - expected)
            score = _deviation(error, errors, _LEAST_SPREAD * spread)
            found[:, nodes[is_known]] = score, past[:, -1], expected, mean + spread * ahead, ahead
        return Findings(found[0, :-1], dict(zip(names, found[1:, :-1], strict=True)), whole=True)

    def erase(self, until_us: int) -> None:
        self._series.erase(until_us)
        if self._learner:
            self._unlearn(self._series.rows["seat"])

    def _unlearn(self, kept: Ints) -> None:
        """Clear the embeddings of all other seats."""
        self.network.get_parameter("embedding").detach().numpy()[
            np.setdiff1d(range(SEATS), kept)
        ] = 0


def _deviation(error: Doubles, before: Doubles, least: Doubles) -> Doubles:
    low, middle, high = torch.tensor(before).nanquantile(torch.arange(1, 4).double() / 4, 1).numpy()
    score = np.arcsinh((error - middle) / (high - low + least))
    return np.where(np.isfinite(before).sum(1) >= _LEAST_ERRORS, score, np.nan)
