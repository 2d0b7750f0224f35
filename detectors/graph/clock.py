"""A steady clock from unsteady event times."""

import numpy as np

from detectors.compiled import Doubles, Ints, Records, kernel
from detectors.state import Stateful

US = 1_000_000
"""Clock units in a second. Whole microseconds make results independent of the time origin."""

_TRUSTED_STEP_US = 3600 * US
_LATE_US = 60 * US
_WITNESSES = 3
_MEMORY = 1024

_CLOCK = np.dtype(
    [
        ("started", "i8"),
        ("origin", "i8"),
        ("latest", "i8"),
        ("span", "f8"),  # the time that about _MEMORY events have lately covered
        ("ahead", "i8"),  # events in a row that were implausibly far ahead
        ("nearest", "i8"),  # the earliest of those
        ("behind", "i8"),  # events in a row that were implausibly far behind
        ("late", "i8"),
    ]
)


class EventClock(Stateful):
    """Elapsed event time, which never runs backwards and ignores a stray timestamp.

    A step forward is taken at once if it is within an hour, or within the time that the last
    thousand events covered. A longer one needs three events in a row to agree. If a thousand
    events in a row are far behind, the clock was misled and carries on from them.

    Examples
    --------
    >>> EventClock().advance(np.array([100.0, 102.0, 4e9, 101.0, 103.0])) // US
    array([0, 2, 2, 2, 3])
    """

    saved = ("_clock",)

    def __init__(self) -> None:
        self._clock = np.zeros(1, _CLOCK)

    @property
    def origin_us(self) -> int:
        """The event time at which elapsed time is zero."""
        return int(self._clock["origin"][0])

    @property
    def latest_s(self) -> float | None:
        """The latest event time that the clock believes, if it has seen any."""
        return int(self._clock["latest"][0]) / US if self._clock["started"][0] else None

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
        return _advance(self._clock, time)


@kernel
def _advance(state: Records, time: Doubles) -> Ints:
    clock = state[0]
    elapsed = np.empty(len(time), np.int64)
    for i in range(len(time)):
        now = np.int64(np.rint(time[i] * US))
        if not clock.started:
            clock.started, clock.origin, clock.latest = 1, now, now
        step, trusted = now - clock.latest, max(clock.span, _TRUSTED_STEP_US)
        clock.late += step < -_LATE_US
        clock.ahead = clock.ahead + 1 if step > trusted else 0
        clock.behind = clock.behind + 1 if step < -trusted else 0
        if clock.ahead:
            clock.nearest = now if clock.ahead == 1 else min(clock.nearest, now)
            step = clock.nearest - clock.latest if clock.ahead == _WITNESSES else 0
            clock.ahead %= _WITNESSES
        elif clock.behind == _MEMORY:
            clock.origin += step
            clock.latest = now
        if step > 0:
            clock.latest += step
            clock.span += min(step, 4 * trusted)
        clock.span = max(clock.span * (1 - 1 / _MEMORY), 1.0)
        elapsed[i] = clock.latest - clock.origin
    return elapsed
