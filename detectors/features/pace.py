"""Clocks that need no time scale.

The *beat* counts edges, but a pair's rapid repeats count for little, so a flood does not age
everyone else's history. The *pulse* is event time, in units of the time that a beat has lately
taken. On steady traffic they agree; a burst is many edges in few pulses.

A third count, of *doublings*, limits how fast a habit may grow (:mod:`detectors.features.surges`).
"""

import numpy as np

from detectors.compiled import Ints, Keys, Records, bucket, kernel, pair_key
from detectors.graph.clock import US
from detectors.state import Stateful

_RECENT_PAIRS = 1024
_REPEAT_BEATS = 24.0
_LEAST_STEP = 1 / 32
_RATE_BEATS = 6000.0
_LONGEST_PAUSE, _LONGEST_TIE = 65_536.0, 8192.0
_DOUBLING_PULSES, _DOUBLING_US, _YOUNG_DOUBLINGS = 65_536, 4 * 3600 * US, 4

_PACE = np.dtype(
    [
        ("beat", "f8"),
        ("pulse", "f8"),
        ("now_us", "i8"),
        ("beats", "f8"),
        ("us", "f8"),
        ("doublings", "f8"),
        ("tied", "f8"),  # the beats since time last moved
        ("repeats", "f8"),  # the share of recent beats that went to rapid repeats
    ]
)
STAMP = np.dtype(
    [
        ("beat", "f8"),
        ("pulse", "f8"),
        ("step", "f8"),  # the beats that this edge took
        ("pause", "f8"),  # the pulses since the edge before
        ("doublings", "f8"),
        ("beat_s", "f8"),  # the seconds that a beat has lately taken
        ("now_us", "f8"),
        ("repeats", "f8"),
    ]
)
_RECENT = np.dtype([("key", "u8"), ("beat", "f8"), ("repeats", "f8")])


class Pace(Stateful):
    """Stamps edges with the clocks."""

    saved = ("_pace", "_recent")

    def __init__(self) -> None:
        self._pace = np.zeros(1, _PACE)
        self._recent = np.zeros(_RECENT_PAIRS, _RECENT)

    @property
    def beat(self) -> float:
        """The beat of the latest edge."""
        return float(self._pace["beat"][0])

    def stamp(self, ends: Keys, elapsed_us: Ints) -> Records:
        """Give the clocks as they stand at each edge."""
        _stamp(self._pace, self._recent, ends, elapsed_us, stamps := np.empty(len(ends), STAMP))
        return stamps


@kernel
def _stamp(state: Records, recent: Records, ends: Keys, elapsed_us: Ints, stamps: Records) -> None:
    pace = state[0]
    for i in range(len(ends)):
        key = pair_key(ends[i, 0], ends[i, 1])
        pair = recent[bucket(key, _RECENT_PAIRS)]
        kept = max(1 - (pace.beat - pair.beat) / _REPEAT_BEATS, 0) if pair.key == key else 0
        pair.repeats = pair.repeats * kept + 1
        step = max(1 / pair.repeats, _LEAST_STEP)
        pace.beat += step
        pair.key, pair.beat = key, pace.beat

        gap_us, pace.now_us = float(elapsed_us[i] - pace.now_us), elapsed_us[i]
        # One long pause, such as a weekend, must not set the rate.
        counted_us = min(gap_us, pace.us * (1 / 8 + 16 / pace.beat)) if pace.us else gap_us
        pace.beats = pace.beats * (1 - step / _RATE_BEATS) + step
        pace.us = pace.us * (1 - step / _RATE_BEATS) + counted_us
        pause = min(gap_us * pace.beats / pace.us, pace.beat, _LONGEST_PAUSE) if gap_us else 0.0
        # So many different edges at one time show that the timestamps are coarse, not a burst.
        pace.tied = 0 if gap_us else pace.tied + step
        pause = step if pace.tied > (_LONGEST_TIE if pace.us else _LONGEST_TIE / 4) else pause
        pace.pulse += pause
        # A young stream learns its habits at once. Later it takes both hours and traffic.
        settled = min(pause / _DOUBLING_PULSES, gap_us / _DOUBLING_US)
        pace.doublings += max(settled, _YOUNG_DOUBLINGS * pause / (pace.pulse + 64))
        pace.repeats += (1 - step - pace.repeats) * step / min(pace.beat, _RATE_BEATS)
        stamp = stamps[i]
        stamp.beat, stamp.pulse, stamp.step, stamp.pause = pace.beat, pace.pulse, step, pause
        stamp.doublings, stamp.beat_s = pace.doublings, pace.us / (pace.beats * US)
        stamp.now_us, stamp.repeats = pace.now_us, pace.repeats
