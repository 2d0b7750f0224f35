"""From any detector's scores to p-values."""

from collections.abc import Sequence

import numpy as np

from detectors.compiled import Doubles, Flags, Keys, kernel, pair_key
from detectors.graph.batch import EdgeBatch
from detectors.graph.rows import Rows
from detectors.state import Stateful

FLAG_P = 0.0005
"""An edge is flagged when its p-value is below this, or when it leads or continues an attack."""

_SMALLEST_P = 1e-12
_WINDOW = 65_536
_WARMUP_SCORES, _MOST_EDGES_PER_SCORE = 2000, 4
_CONTINUING_KEPT = 16
_KNOTS = 96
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

    Examples
    --------
    >>> calibrator, ids = Calibrator(), np.arange(4000)
    >>> calibrator.add(EdgeBatch.of(ids, ids, ids), ids % 10 / 10, ids < 0)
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

    def __init__(self, tail: Sequence[tuple[float, float]] = ()) -> None:
        self._prior_knots, prior_p = np.array(tail, np.float64).reshape(-1, 2).T.copy()
        self._prior_log_p = np.log(prior_p)
        self._block = Rows(pair=(np.uint64, ()), score=(np.float64, ()), continuing=(np.bool_, ()))
        self._reference = np.zeros(0)
        self._trusted = 0
        self._unfitted = self._continuing = 0
        self._knots = np.zeros(0)
        self._log_p = np.zeros(0)
        self._tail_scale = 1.0

    @property
    def warmup(self) -> float:
        """From 0 to 1: whether the reference is large enough to flag by."""
        return min(self._trusted / _WARMUP_SCORES, 1)

    def p_values(self, scores: Doubles) -> Doubles:
        """Calibrate scores against the closed blocks."""
        measured = _interpolate(self._knots, self._log_p, self._tail_scale, scores)
        return np.minimum(measured, _interpolate(self._prior_knots, self._prior_log_p, 1.0, scores))

    def add(self, batch: EdgeBatch, scores: Doubles, continuing: Flags) -> None:
        """Add scores to the open block, with whether each continues an attack."""
        pairs = _pair_keys(batch.src_key, batch.dst_key)
        self._block.append(pair=pairs, score=scores, continuing=continuing)

    def close_block(self, *, trusted: bool) -> None:
        """Move the open block into the reference. It counts towards warm-up if ``trusted``."""
        _, last = np.unique(self._block["pair"][::-1], return_index=True)
        rows = np.sort(self._block.size - 1 - last)
        continuing = self._block["continuing"][rows]
        turns = self._continuing + np.cumsum(continuing)
        fresh = self._block["score"][rows[~continuing | (turns % _CONTINUING_KEPT == 0)]]
        self._continuing = int(turns[-1])
        # Where a few pairs make all the traffic, waiting for more scores would teach little.
        self._trusted += trusted * max(len(fresh), self._block.size // _MOST_EDGES_PER_SCORE)
        self._block.truncate(0)
        kept = min(len(self._reference) + (len(fresh) + 1) // 2, _WINDOW)
        self._reference = np.concatenate([self._reference, fresh])[-kept:]
        self._unfitted += len(fresh)
        if self._unfitted >= _REFIT_SHARE * kept:
            self._fit()

    def _fit(self) -> None:
        self._unfitted = 0
        ordered = np.sort(self._reference)
        count = len(ordered)
        ranks = np.geomspace(count, min(_TAIL_RANK, count), _KNOTS).round().astype(np.int64)
        self._knots = np.unique(ordered[count - ranks])
        self._log_p = np.log((count - ordered.searchsorted(self._knots)) / count)
        # The tail's scale is the mean excess over the 99th percentile. Where the top scores
        # are all equal, the whole range stands in for it.
        top = ordered[-max(count // 100, 2 * _TAIL_RANK) :]
        self._tail_scale = float((top - top[0]).mean() or np.ptp(ordered) or 1)


@kernel
def _pair_keys(src: Keys, dst: Keys) -> Keys:
    keys = np.empty(len(src), np.uint64)
    for i in range(len(src)):
        keys[i] = pair_key(src[i], dst[i])
    return keys


@kernel
def _interpolate(knots: Doubles, log_p: Doubles, tail_scale: float, scores: Doubles) -> Doubles:
    p_values = np.ones(len(scores))
    for i, score in enumerate(scores):
        if not len(knots) or score <= knots[0]:
            continue
        at, width = 0, len(knots)
        while width > 1:
            half = width // 2
            at += half * (knots[at + half] <= score)
            width -= half
        slope = -1 / tail_scale
        if at + 1 < len(knots):
            slope = (log_p[at + 1] - log_p[at]) / (knots[at + 1] - knots[at])
        p_values[i] = max(np.exp(log_p[at] + slope * (score - knots[at])), _SMALLEST_P)
    return p_values
