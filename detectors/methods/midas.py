"""MIDAS, MIDAS-R and MIDAS-F: chi-squared tests for bursts, on count-min sketches.

Bhatia, Hooi, Yoon, Shin and Faloutsos, "MIDAS: Microcluster-Based Detector of Anomalies in Edge
Streams" (AAAI 2020), and with Liu, "Real-Time Anomaly Detection in Edge Streams" (TKDD 2022).

A tick is a snapshot, and only ticks that hold an edge are counted. The papers sweep the whole
sketch at each tick. Here a cell catches up when it is next touched, in closed form, so a tick
costs nothing.
"""

from typing import Any, ClassVar

import numpy as np

from detectors.compiled import Doubles, Ints, Keys, Records, bucket, inlined, kernel, mix, pair_key
from detectors.contract import EdgeDetector, Options, Status
from detectors.graph.batch import EdgeBatch
from detectors.graph.snapshots import SnapshotCutter

_ROWS, _COLUMNS = 2, 1024
_CELL = np.dtype([("current", "f8"), ("total", "f8"), ("score", "f8"), ("tick", "f8")])
_FILTER_THRESHOLD = 1000.0
_DEFAULT_TICK_EVENTS = 1000
_WARMUP_TICKS = 5


class Midas(EdgeDetector):
    """Compares a pair's count in this tick with its mean over all ticks.

    A tick holds 1,000 edges unless the options set its size or span.

    Examples
    --------
    >>> times = [0, 1, 2, 3, 3, 3, 3]
    >>> batch = EdgeBatch.of(["a"] * 7, ["b"] * 7, times)
    >>> Midas(Options(snapshot_s=1)).score_and_learn(batch).round(2)
    array([0.  , 0.  , 0.  , 0.  , 0.6 , 2.  , 3.86])
    """

    saved = ("_ticks", "_cells")
    _sketches: ClassVar[int] = 1
    _decay: ClassVar[float] = 0.0
    _filtered: ClassVar[bool] = False

    def __init__(self, options: Options | None = None) -> None:
        super().__init__(options)
        events, span_s = self.options.snapshot_events, self.options.snapshot_s
        self._ticks = SnapshotCutter(
            events=events if events or span_s else _DEFAULT_TICK_EVENTS,
            span_s=span_s,
            max_events=np.iinfo(np.int64).max,
        )
        self._cells = np.zeros(self._sketches * _ROWS * _COLUMNS, _CELL)
        self._fade = np.append(self._decay ** np.arange(64), 0)

    def score_and_learn(self, batch: EdgeBatch) -> Doubles:
        return _score(
            self._cells,
            batch.ends,
            self._ticks.number(batch.time),
            self._fade,
            self._filtered,
            np.uint64(self.options.seed),
        )

    def status(self) -> Status:
        closed = self._ticks.closed
        return Status(warmup=min(closed / _WARMUP_TICKS, 1), snapshots=closed)


class MidasR(Midas):
    """Also tests the source and the target, and halves current counts at each tick."""

    _sketches = 3
    _decay = 0.5


class MidasF(MidasR):
    """Adds a tick's counts to the totals only afterwards, and only if they scored below 1,000."""

    _filtered = True


@inlined
def _count(cell: Any, tick: float, fade: Doubles, filtered: bool) -> None:
    if cell.tick != tick:
        kept = fade[np.uint64(min(tick - cell.tick, len(fade) - 1))]
        if filtered and cell.score < _FILTER_THRESHOLD:
            cell.total += cell.current * (1 - kept) / (1 - fade[1])
        elif filtered:  # each missed tick adds the mean so far
            cell.total *= (tick - 1) / (cell.tick - 1)
        cell.current, cell.tick = cell.current * kept, tick
    cell.current += 1
    if not filtered:
        cell.total += 1


@kernel
def _score(
    cells: Records, ends: Keys, ticks: Ints, fade: Doubles, filtered: bool, seed: np.uint64
) -> Doubles:
    scores = np.empty(len(ends))
    for i in range(len(ends)):
        tick, highest = ticks[i] + 1.0, 0.0
        for sketch in range(len(cells) // (_ROWS * _COLUMNS)):
            key = mix((ends[i, sketch - 1] if sketch else pair_key(ends[i, 0], ends[i, 1])) ^ seed)
            first = _ROWS * _COLUMNS * sketch
            one = cells[first + bucket(key, _COLUMNS)]
            other = cells[first + _COLUMNS + bucket(key >> np.uint64(32), _COLUMNS)]
            _count(one, tick, fade, filtered)
            _count(other, tick, fade, filtered)
            total = min(one.total, other.total)
            excess = min(one.current, other.current) * (tick - filtered) - total
            divisor = total * (tick - 1)
            one.score = other.score = score = excess * excess / divisor if divisor else 0.0
            highest = max(highest, score)
        scores[i] = highest
    return scores
