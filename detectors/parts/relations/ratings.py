"""Ratings as a graph to propagate on, with what older ratings left at each node."""

from abc import abstractmethod

import numpy as np

from detectors.compiled import Doubles, Ints
from detectors.contract import Options, Status
from detectors.windows.contract import Findings, WindowDetector
from detectors.windows.latest import last_used, stamped_rows
from detectors.windows.window import Window

_SCALE_VALUES, _SCALE_SHARE, _KEPT = 1000, 0.005, 0.98


class Propagation(WindowDetector):
    """Sweeps evidence between raters, who are the sources, and the items that they rate.

    Each rating sends a few numbers to its ends, and a node's evidence is their sum. When a rating
    leaves the window, what it last sent stays with those nodes, and fades as they gain more.
    """

    saved = ("_past", "_values")
    span: int = 4
    sweeps = 10
    widths = (1, 1)
    """How many numbers a rating sends to its rater, and to its item."""

    def __init__(self, options: Options | None = None) -> None:
        super().__init__(options)
        self._past, self._values = stamped_rows(sum(self.widths)), np.zeros(0)

    @abstractmethod
    def sweep(self, rating: Doubles, rater: Doubles, item: Doubles, sent: Doubles) -> Doubles:
        """What each rating sends next, from its ends' evidence and what it sent last."""

    @abstractmethod
    def read(self, rater: Doubles, item: Doubles) -> Findings:
        """Score each node from its evidence as a rater and as an item."""

    def score_and_learn(self, window: Window) -> Findings:
        rows, rating = self._ratings(window)
        (src, dst), table = window.edge_index.numpy()[:, rows], self._past
        owners = [src] * self.widths[0] + [dst] * self.widths[1]
        slots, past = table.find(window.keys), np.zeros((window.num_nodes, len(owners)))
        past[slots >= 0] = table["row"][slots[slots >= 0]]

        def evidence(sent: Doubles, before: Doubles) -> list[Doubles]:
            sums = [np.bincount(*each, len(past)) for each in zip(owners, sent.T, strict=True)]
            return np.hsplit(before + np.stack(sums, axis=1), self.widths[:1])

        sent = np.zeros((len(rows), len(owners)))
        for _ in range(self.sweeps):
            rater, item = evidence(sent, past)
            sent = self.sweep(rating, rater[src], item[dst], sent)
        found = self.read(*evidence(sent, past))
        found.score[np.bincount(src, minlength=len(past)) == 0] = np.nan

        leaves = window.age.numpy()[rows] == self.span - 1
        nodes = np.union1d(src[leaves], dst[leaves])
        slots = table.slots(window.keys[nodes])
        table["row"][slots] = np.hstack(evidence(sent * leaves[:, None], past * _KEPT))[nodes]
        table["used"][slots], table["seen_us"][slots] = window.number, window.oldest_us
        table.fit(self.limit_bytes - self._values.nbytes, last_used)
        return found

    def erase(self, until_us: int) -> None:
        self._past.drop(np.flatnonzero(self._past["seen_us"] <= until_us))

    def status(self) -> Status:
        return Status(warmup=min(len(self._values), 1), snapshots=0)

    def _ratings(self, window: Window) -> tuple[Ints, Doubles]:
        """Each pair's last rating, from -1 to 1. The recent values, less strays, set the scale."""
        (src, dst), value = window.edge_index.numpy(), window.value.numpy().clip(-1e300, 1e300)
        rows = np.flatnonzero(np.isfinite(value) & (src != dst))[::-1]
        fresh = value[rows[window.age.numpy()[rows] == 0]]
        fresh = fresh[:: len(fresh) // _SCALE_VALUES * 2 + 1]  # so that all of the snapshot counts
        self._values = np.concatenate([fresh, self._values])[:_SCALE_VALUES]
        rows = rows[np.unique((src * window.num_nodes + dst)[rows], return_index=True)[1]]
        if not len(self._values):
            return rows[:0], value[:0]
        low, high = np.quantile(self._values, [_SCALE_SHARE, 1 - _SCALE_SHARE], method="nearest")
        low, high = (low, high) if low < high else (self._values.min(), self._values.max())
        return rows, 1 - 2 * (high - value[rows].clip(low, high)) / (high - low or 1)
