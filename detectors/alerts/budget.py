"""The one knob: how many new incidents a day may reach the pager."""

import math

from detectors.errors import InvalidOptionError
from detectors.graph.clock import US
from detectors.state import Stateful

DEFAULT_PER_DAY = 10.0
LEAST_EVIDENCE, OVERWHELMING = 20.0, 200.0

_DAY_US = 86_400 * US


class Budget(Stateful):
    """Asks more evidence of a new incident the more have lately opened, in event time.

    With the day's budget spent, only overwhelming evidence opens one. That is never held back.

    Examples
    --------
    >>> budget = Budget(per_day=2)
    >>> [budget.admit(evidence, now_us=0) for evidence in (30, 30, 100, 100, 500)]
    [True, False, True, False, True]
    """

    saved = ("_spent", "_spent_us")

    def __init__(self, per_day: float = DEFAULT_PER_DAY) -> None:
        if not 0 < per_day < math.inf:
            raise InvalidOptionError(f"incidents_per_day must be above 0, but is {per_day}")
        self._per_day = per_day
        self._spent, self._spent_us = 0.0, 0

    def admit(self, evidence: float, now_us: int) -> bool:
        """Whether an incident may open now. If so, it is counted."""
        spent = self._spent * math.exp((self._spent_us - now_us) / _DAY_US)
        used = min(spent / self._per_day, 1)
        if evidence < LEAST_EVIDENCE * (OVERWHELMING / LEAST_EVIDENCE) ** used:
            return False
        # A storm of overwhelming incidents must not silence the days after it.
        self._spent, self._spent_us = min(spent, self._per_day) + 1, now_us
        return True
