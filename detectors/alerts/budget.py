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
    >>> budget.allows(30, now_us=0, per_day=2)
    True
    >>> budget.spend(now_us=0, per_day=2)
    >>> [budget.allows(evidence, now_us=0, per_day=2) for evidence in (30, 100)]
    [False, True]
    """

    saved = ("_spent", "_spent_us")

    def __init__(self) -> None:
        self._spent, self._spent_us = 0.0, 0

    def allows(self, evidence: float, now_us: int, per_day: float) -> bool:
        """Whether an incident may open now."""
        used = min(self._spent_by(now_us) / per_day, 1)
        return bool(evidence >= LEAST_EVIDENCE * (OVERWHELMING / LEAST_EVIDENCE) ** used)

    def spend(self, now_us: int, per_day: float) -> None:
        """Count an incident that has opened."""
        # A storm of overwhelming incidents must not silence the days after it.
        self._spent, self._spent_us = min(self._spent_by(now_us), per_day) + 1, now_us

    def _spent_by(self, now_us: int) -> float:
        return self._spent * math.exp((self._spent_us - now_us) / _DAY_US)
