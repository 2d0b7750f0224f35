"""From any detector's scores to p-values."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from detectors.compiled import Doubles, Flags, Ints, Keys, inlined, kernel, numbered, pair_key
from detectors.graph.rows import Rows
from detectors.state import Stateful

FLAG_P = 0.0005
"""An edge is flagged when its p-value is below this, or when it leads or continues an attack."""

_SMALLEST_P = 1e-12
_WINDOW = 65_536
_MOST_EDGES_PER_SCORE = 4
_CONTINUING_KEPT = 16
_PLACES = np.arange(96)  # one for each knot
_STEPS = _PLACES / _PLACES[-1]
_TAIL_RANK = 8
_REFIT_SHARE = 1 / 32


class Calibrator(Stateful):
    """Gives each score the share of recent reference scores that are as high.

    A pair adds one score to the reference in each block, however often it repeats there, and of
    edges that continue an overwhelming attack, one in sixteen does. So an attack cannot make
    itself look usual, while a change in most of the traffic still becomes so. The reference is
    the later half of those scores, up to 65,536, and changes only between blocks. Above its
    eighth highest score, the tail is taken to be exponential.

    Parameters
    ----------
    tail
        The detector's :attr:`EdgeDetector.tail`. No p-value is higher than it allows, so a stream
        that is full of incidents cannot hide them.
    warmup_scores
        How many trusted scores it takes to flag by.

    Examples
    --------
    >>> calibrator, ids = Calibrator(), np.arange(4000)
    >>> calibrator.add(np.stack([ids, ids], axis=1), ids % 10 / 10, ids < 0)
    >>> calibrator.close_block(trusted=True)
    >>> calibrator.p_values(np.array([0.5, 0.9])).round(1)
    array([0.5, 0.1])
    """

    saved = (
        "_block",
        "_reference",
        "_trusted",
        "_unfitted",
        "_continuing",
        "_knots",
        "_log_p",
        "_tail_scale",
    )

    def __init__(
        self, tail: Sequence[tuple[float, float]] = (), *, warmup_scores: int = 2000
    ) -> None:
        self._warmup_scores = warmup_scores
        self._prior_knots, prior_p = np.array(tail, np.float64).reshape(-1, 2).T.copy()
        self._prior_log_p = np.log(prior_p)
        self._block = Rows(
            ends=(np.uint64, (2,)), score=(np.float64, ()), continuing=(np.bool_, ())
        )
        self._reference = np.zeros(0)
        self._trusted = 0
        self._unfitted = self._continuing = 0
        self._knots = np.zeros(0)
        self._log_p = np.zeros(0)
        self._tail_scale = 1.0

    @property
    def warmup(self) -> float:
        """From 0 to 1: whether the reference is large enough to flag by."""
        return min(self._trusted / self._warmup_scores, 1)

    def p_values(self, scores: Doubles) -> Doubles:
        """Calibrate scores against the closed blocks."""
        measured = self._knots, self._log_p, self._tail_scale
        return _p_values(measured, (self._prior_knots, self._prior_log_p, 1.0), scores)

    def add(self, ends: Keys, scores: Doubles, continuing: Flags) -> None:
        """Add scores to the open block, with whether each continues an attack."""
        self._block.append(ends=ends, score=scores, continuing=continuing)

    def close_block(self, *, trusted: bool) -> None:
        """Move the open block into the reference. It counts towards warm-up if ``trusted``."""
        block = self._block
        index = np.full(2 << block.size.bit_length(), -1, np.int32)
        rows, self._continuing = _chosen(
            block["ends"], block["continuing"], self._continuing, index
        )
        fresh = block["score"][rows]
        # Where a few pairs make all the traffic, waiting for more scores would teach little.
        self._trusted += trusted * max(len(fresh), self._block.size // _MOST_EDGES_PER_SCORE)
        self._block.truncate(0)
        kept = min(len(self._reference) + (len(fresh) + 1) // 2, _WINDOW)
        self._reference = np.concatenate([self._reference, fresh])[-kept:]
        self._unfitted += len(fresh)
        # Sorting a full reference after every large block would cost more than it tells.
        if self._unfitted >= max(_REFIT_SHARE * kept, 2.5 * len(fresh) * (kept == _WINDOW)):
            self._fit()

    def distrust(self) -> None:
        """Warm up anew, because the scores have changed their meaning."""
        self._reference, self._trusted = np.zeros(0), 0

    def _fit(self) -> None:
        self._unfitted = 0
        ordered = np.sort(self._reference)
        count = len(ordered)
        ranks = np.rint(count * (min(_TAIL_RANK, count) / count) ** _STEPS).astype(np.int64)
        knots = ordered[count - ranks]
        self._knots = knots[knots.searchsorted(knots) == _PLACES]  # each value once
        self._log_p = np.log((count - ordered.searchsorted(self._knots)) / count)
        # The tail's scale is the mean excess over the 99th percentile. Where the top scores
        # are all equal, the whole range stands in for it.
        top = ordered[-max(count // 100, 2 * _TAIL_RANK) :]
        self._tail_scale = float((top - top[0]).sum() / len(top) or np.ptp(ordered) or 1)


@kernel
def _chosen(ends: Keys, continuing: Flags, turn: int, index: NDArray[np.int32]) -> tuple[Ints, int]:
    """Each pair's last row, less most of those that continue an attack, which take turns."""
    pairs, rows, count = np.empty(len(ends), np.int64), np.empty(len(ends), np.int64), 0
    for i in range(len(ends) - 1, -1, -1):
        pair = np.int64(pair_key(ends[i, 0], ends[i, 1]))
        rows[len(ends) - 1 - count] = i
        count += numbered(index, pairs, count, pair) == count
    kept = 0
    for at in range(len(ends) - count, len(ends)):
        i = rows[kept] = rows[at]
        turn += continuing[i]
        kept += not continuing[i] or turn % _CONTINUING_KEPT == 0
    return rows[:kept], turn


_Curve = tuple[Doubles, Doubles, float]


@inlined
def _log_p(curve: _Curve, score: float) -> float:
    knots, log_p, tail_scale = curve
    if not len(knots) or score <= knots[0]:
        return 0.0
    at, width = 0, len(knots)
    while width > 1:
        half = width // 2
        at += half * (knots[np.uint64(at + half)] <= score)
        width -= half
    slope = -1 / tail_scale
    if at + 1 < len(knots):
        slope = (log_p[at + 1] - log_p[at]) / (knots[at + 1] - knots[at])
    return float(log_p[at] + slope * (score - knots[at]))


@kernel
def _p_values(measured: _Curve, prior: _Curve, scores: Doubles) -> Doubles:
    p_values = np.empty(len(scores))
    for i in range(len(scores)):
        p_values[i] = min(_log_p(measured, scores[i]), _log_p(prior, scores[i]))
    for i in range(len(scores)):
        p_values[i] = max(np.exp(p_values[i]), _SMALLEST_P)
    return p_values
