"""The one way from edges to results, which files, Kafka and Python all take."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from detectors import registry
from detectors.alerts.alert import Alert, Mute, Profile, Standing
from detectors.alerts.calibration import FLAG_P, Calibrator
from detectors.alerts.incidents import Incidents
from detectors.compiled import Doubles, Flags, Ints
from detectors.contract import EdgeDetector, Status
from detectors.graph.batch import EdgeBatch
from detectors.graph.clock import US, EventClock
from detectors.graph.snapshots import SnapshotCutter
from detectors.limits import Limits
from detectors.state import Stateful

_ERASURES_PER_AGE = 16


@dataclass(frozen=True, slots=True)
class Results:
    """One value for each edge in each array, and the alerts that those edges caused."""

    score: Doubles
    p_value: Doubles
    flagged: Flags
    alerts: list[Alert]

    @classmethod
    def joined(cls, parts: list[Self]) -> Self:
        """Those of several batches, as of one."""
        return cls(
            np.concatenate([np.empty(0), *(each.score for each in parts)]),
            np.concatenate([np.empty(0), *(each.p_value for each in parts)]),
            np.concatenate([np.empty(0, np.bool_), *(each.flagged for each in parts)]),
            [alert for each in parts for alert in each.alerts],
        )


class Pipeline(Stateful):
    """Scores edges, calibrates the scores, and groups odd edges into incidents.

    The results do not depend on how the stream is cut into batches. Nothing is flagged during
    warm-up.

    Parameters
    ----------
    detector
        A name from the catalogue, or a detector that you have built.
    limits
        Bounds on memory, age and incidents.
    graph
        A name for alerts to carry, where several graphs share a topic.

    Examples
    --------
    >>> pipeline = Pipeline("midas-r")
    >>> results = pipeline.process(EdgeBatch.of(["a", "b"], ["b", "c"], [0.0, 1.0]))
    >>> results.flagged, results.alerts, pipeline.status().warmup
    (array([False, False]), [], 0.0)
    """

    saved = (
        "_detector",
        "_blocks",
        "_clock",
        "_idle_us",
        "_erased_us",
        "_calibrator",
        "_incidents",
    )

    def __init__(
        self,
        detector: str | EdgeDetector = registry.DEFAULT,
        *,
        limits: Limits | None = None,
        graph: str | None = None,
    ) -> None:
        self._detector = registry.create(detector) if isinstance(detector, str) else detector
        self.limits = limits or self._detector.limits
        self._blocks, self._clock = SnapshotCutter(), EventClock()
        self._idle_us = self._erased_us = 0
        self._calibrator = Calibrator(self._detector.tail)
        self._incidents = Incidents(self._detector, graph)

    @property
    def limits(self) -> Limits:
        """The bounds now in force. Assign to change them."""
        return self._detector.limits

    @limits.setter
    def limits(self, limits: Limits) -> None:
        self._detector.limits = limits

    @property
    def mute(self) -> Mute | None:
        """Assign a function to hold back the alerts for which it is true. No score is affected.

        A muted incident spends none of the day's budget, and is offered again as it grows.
        """
        return self._incidents.mute

    @mute.setter
    def mute(self, mute: Mute | None) -> None:
        self._incidents.mute = mute

    @property
    def model_version(self) -> str:
        """Names the model behind the scores."""
        return self._detector.version

    @property
    def open_incidents(self) -> list[Standing]:
        """The incidents that are open."""
        return self._incidents.standing()

    @property
    def event_time_s(self) -> float | None:
        """The latest event time that is believed, once there is one."""
        return self._clock.latest_s

    def process(self, batch: EdgeBatch, *, backfill: bool = False) -> Results:
        """Score the edges in order, learning from each after it is scored.

        With ``backfill``, incidents that open here are marked as found in a history.
        """
        elapsed, parts = self._clock.advance(batch.time), []
        if len(batch):  # its clock may not show the idle time, as when it is from a history
            self._idle_us, self._erased_us = 0, min(self._erased_us, int(elapsed[0]))
        for rows, closes in self._runs(batch.time, elapsed):
            parts.append(self._take(batch[rows], elapsed[rows], backfill))
            if closes:
                self._calibrator.close_block(trusted=self._detector.status().warmup == 1)
                self._incidents.fit()
            if self.limits.max_age_s:
                self._erase_if_due(int(elapsed[rows.stop - 1]))
        return parts[0] if len(parts) == 1 else Results.joined(parts)

    def pass_time(self, seconds: float) -> None:
        """Hear that time has passed with no input, so that old entries are erased all the same."""
        self._idle_us += round(seconds * US)
        self._erase_if_due(self._clock.now_us)

    def close_incidents(self) -> list[Alert]:
        """Close every open incident, because the stream has ended or gone silent."""
        return self._incidents.close_all()

    def profile(self, node: str) -> Profile | None:
        """A node's recent edges and usual peers, if it is among the nodes whose names are held."""
        return self._incidents.profiles.of(node)

    def status(self) -> Status:
        """The detector's status. Its warm-up is the first half here, and calibration the second."""
        status = self._detector.status()
        return replace(
            status,
            warmup=(status.warmup + self._calibrator.warmup) / 2,
            memory_bytes=self.nbytes,
            late=self._clock.late,
        )

    def _take(self, edges: EdgeBatch, elapsed_us: Ints, backfill: bool) -> Results:
        score = self._detector.score_and_learn(edges)
        p_value = self._calibrator.p_values(score)
        trusted_p = p_value if self._calibrator.warmup == 1 else np.ones(len(score))
        alerts, continuing, leading = self._incidents.track(
            edges, elapsed_us, score, trusted_p, backfill=backfill
        )
        self._calibrator.add(edges, score, continuing)
        return Results(score, p_value, (trusted_p < FLAG_P) | continuing | leading, alerts)

    @property
    def _erasure_us(self) -> float:
        """When entries are next erased."""
        return self._erased_us + (self.limits.max_age_s or math.inf) * US / _ERASURES_PER_AGE

    def _runs(self, time: Doubles, elapsed_us: Ints) -> Iterator[tuple[slice, bool]]:
        """Cut where a block closes, and after the edge that makes an erasure due."""
        for rows, closes in self._blocks.split(time):
            start = rows.start
            while self.limits.max_age_s and elapsed_us[rows.stop - 1] >= self._erasure_us:
                stop = start + 1 + int(elapsed_us[start:].searchsorted(int(self._erasure_us) + 1))
                if stop >= rows.stop:
                    break
                yield slice(start, stop), False
                start = stop
            yield slice(start, rows.stop), closes

    def _erase_if_due(self, now_us: int) -> None:
        if self.limits.max_age_s and now_us + self._idle_us > self._erasure_us:
            self._erased_us = now_us + self._idle_us
            # Whatever would pass the deadline before the next erasure goes now.
            age_us = round(self.limits.max_age_s * US * (1 - 1 / _ERASURES_PER_AGE)) - self._idle_us
            self._detector.erase(age_us)
            self._incidents.erase(now_us - age_us)
