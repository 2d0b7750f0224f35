"""Saying how long work is going."""

import logging
import time

_log = logging.getLogger(__name__)
_EVERY_S = 5


class Progress:
    """Logs every few seconds, so short work says nothing."""

    def __init__(self, doing: str) -> None:
        self._doing = doing
        self._began = self._shown_at = time.monotonic()

    def show(self, done: int, share: float) -> None:
        """Take note of how many records are done, and what share of the work that is."""
        now = time.monotonic()
        if now - self._shown_at >= _EVERY_S and 0 < share < 1:
            self._shown_at, left_s = now, (now - self._began) * (1 - share) / share
            _log.info(
                "%s: %d%%, %s records, %d s to go", self._doing, 100 * share, f"{done:,}", left_s
            )
