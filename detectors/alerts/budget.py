"""The one knob: how many new incidents a day may reach the pager."""

import math

from detectors.graph.clock import US
from detectors.state import Stateful

LEAST_EVIDENCE, OVERWHELMING = 20.0, 200.0

_DAY_US = 86_400 * US


class Budget(Stateful):
    """Asks more evidence of a new incident the more have lately opened, in event time.

    With the day's budget spent, only overwhelming evidence opens one. That is never held back.

    Examples
    --------
    >>> budget = Budget()
    >>> [budget.admit(evidence, now_us=0, per_day=2) for evidence in (30, 30, 100, 100, 500)]
    [True, False, True, False, True]
    """

    saved = ("_spent", "_spent_us")

    def __init__(self) -> None:
        self._spent, self._spent_us = 0.0, 0

    def admit(self, evidence: float, now_us: int, per_day: float) -> bool:
        """Whether an incident may open now. If so, it is counted."""
        spent = self._spent * math.exp((self._spent_us - now_us) / _DAY_US)
        used = min(spent / per_day, 1)
        if evidence < LEAST_EVIDENCE * (OVERWHELMING / LEAST_EVIDENCE) ** used:
            return False
        # A storm of overwhelming incidents must not silence the days after it.
        self._spent, self._spent_us = min(spent, per_day) + 1, now_us
        return True
