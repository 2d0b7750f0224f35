"""A steady clock from unsteady event times."""

import numpy as np

from detectors.compiled import Doubles, Ints, Records, kernel
from detectors.state import Stateful

US = 1_000_000
"""Clock units in a second. Whole microseconds make results independent of the time origin."""

_TRUSTED_STEP_US = 3600 * US
_LATE_US = 60 * US
_FEWEST_WITNESSES, _WITNESSES, _MOST_WITNESSES = 3, 64, 65_536
_MEMORY, _STALLED = 1024, 256

_CLOCK = np.dtype(
    [
        ("events", "i8"),
        ("origin", "i8"),
        ("latest", "i8"),
        ("span", "f8"),  # the time that about _MEMORY events have lately covered
        ("ahead", "i8"),  # events in a row that were implausibly far ahead
        ("nearest", "i8"),  # the earliest of those
        ("behind", "i8"),  # events in a row that were implausibly far behind
        ("misled", "i8"),
        ("stalled", "i8"),  # events in a row that were behind by any amount
        ("gap", "f8"),  # the usual time between events, which no single leap can move far
        ("late", "i8"),
    ]
)


class EventClock(Stateful):
    """Elapsed event time, which never runs backwards and ignores stray timestamps.

    A step forward is taken at once if it is within an hour, or within the time that the last
    thousand events covered. A longer one needs 64 events in a row to agree, or as few as three
    while the stream is young. If a thousand events in a row are far behind, the clock was misled:
    it carries on from them, and next time asks for eight times the witnesses.

    Parameters
    ----------
    coasts
        While events stay off the clock, let time pass at its recent pace. A sensor that runs
        ahead then cannot make all other traffic look like one burst, but elapsed time drifts.

    Examples
    --------
    >>> EventClock().advance(np.array([100.0, 102.0, 4e9, 101.0, 103.0])) // US
    array([0, 2, 2, 2, 3])
    """

    saved = ("_clock",)

    def __init__(self, *, coasts: bool = False) -> None:
        self._clock, self._coasts = np.zeros(1, _CLOCK), coasts

    @property
    def origin_us(self) -> int:
        """The event time at which elapsed time is zero."""
        return int(self._clock["origin"][0])

    @property
    def latest_s(self) -> float | None:
        """The latest event time that the clock believes, if it has seen any."""
        return int(self._clock["latest"][0]) / US if self._clock["events"][0] else None

    @property
    def now_us(self) -> int:
        """The time elapsed at the latest event."""
        return int(self._clock["latest"][0]) - self.origin_us

    @property
    def late(self) -> int:
        """How many events were over a minute behind the clock."""
        return int(self._clock["late"][0])

    def advance(self, time: Doubles) -> Ints:
        """Take in event times, and give the elapsed microseconds at each."""
        return _advance(self._clock, time, self._coasts)


@kernel
def _advance(state: Records, time: Doubles, coasts: bool) -> Ints:
    clock = state[0]
    elapsed = np.empty(len(time), np.int64)
    for i in range(len(time)):
        now = np.int64(np.rint(time[i] * US))
        if not clock.events:
            clock.origin, clock.latest = now, now
        clock.events += 1
        step, trusted = now - clock.latest, max(clock.span, _TRUSTED_STEP_US)
        clock.late += step < -_LATE_US
        clock.ahead = clock.ahead + 1 if step > trusted else 0
        clock.behind = clock.behind + 1 if step < -trusted else 0
        clock.stalled = clock.stalled + 1 if step < 0 else 0
        if clock.ahead:
            clock.nearest = now if clock.ahead == 1 else min(clock.nearest, now)
            most = min(_WITNESSES << 3 * clock.misled, _MOST_WITNESSES)
            step = 0
            if clock.ahead >= max(min(clock.events // 16, most), _FEWEST_WITNESSES):
                step, clock.ahead = clock.nearest - clock.latest, 0
        elif clock.behind == _MEMORY:
            clock.origin += step
            clock.latest, clock.misled = now, min(clock.misled + 1, 4)
        if clock.stalled <= _STALLED and not clock.ahead:
            clock.gap += (min(max(step, 0), _MEMORY * (clock.gap + 1)) - clock.gap) / _MEMORY
        elif coasts:
            clock.origin -= np.int64(clock.gap)
        if step > 0:
            clock.latest += step
            clock.span += min(step, 4 * trusted)
        clock.span = max(clock.span * (1 - 1 / _MEMORY), 1.0)
        elapsed[i] = clock.latest - clock.origin
    return elapsed
