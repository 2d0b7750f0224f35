"""The one way from edges to results, which files, Kafka and Python all take."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np
import polars as pl

from detectors import registry
from detectors.alerts.alert import Alert, Mute, Profile, Standing
from detectors.alerts.calibration import FLAG_P
from detectors.alerts.incidents import Incidents
from detectors.compiled import Doubles, Flags, Ints
from detectors.contract import EdgeDetector, Status
from detectors.graph.batch import EdgeBatch, NodeBatch
from detectors.graph.clock import US, EventClock
from detectors.graph.snapshots import SnapshotCutter
from detectors.labels.labels import Labels
from detectors.labels.query import Query
from detectors.limits import Limits
from detectors.panel import Panel
from detectors.state import Stateful

_ERASURES_PER_AGE = 16


@dataclass(frozen=True, slots=True)
class Results:
    """One value for each edge in each array, and the alerts and findings that the edges caused.

    The findings are a table for each snapshot that a window detector reported on.
    """

    score: Doubles
    p_value: Doubles
    flagged: Flags
    alerts: list[Alert]
    findings: list[pl.DataFrame] = field(default_factory=list)

    @classmethod
    def joined(cls, parts: list[Self]) -> Self:
        """Those of several batches, as of one."""
        return cls(
            np.concatenate([np.empty(0), *(each.score for each in parts)]),
            np.concatenate([np.empty(0), *(each.p_value for each in parts)]),
            np.concatenate([np.empty(0, np.bool_), *(each.flagged for each in parts)]),
            [alert for each in parts for alert in each.alerts],
            [table for each in parts for table in each.findings],
        )


class Pipeline(Stateful):
    """Scores edges, calibrates the scores, and groups odd edges into incidents.

    The results do not depend on how the stream is cut into batches. Nothing is flagged during
    warm-up.

    Parameters
    ----------
    detector
        A name from the catalogue, or a detector that you have built, or a list of them.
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
        "_incidents",
    )

    def __init__(
        self,
        detector: str | EdgeDetector | Sequence[str | EdgeDetector] = registry.DEFAULT,
        *,
        limits: Limits | None = None,
        graph: str | None = None,
    ) -> None:
        given = detector.split(",") if isinstance(detector, str) else detector
        given = [given] if isinstance(given, EdgeDetector) else given
        self._detector = Panel([registry.create(d) if isinstance(d, str) else d for d in given])
        self.limits = limits or self._detector.limits
        self._blocks, self._clock = SnapshotCutter(), EventClock()
        self._idle_us = self._erased_us = 0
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

    def process(
        self, batch: EdgeBatch, *, nodes: NodeBatch | None = None, backfill: bool = False
    ) -> Results:
        """Score the edges in order, learning from each after it is scored.

        ``nodes`` are the node records that came among them. With ``backfill``, incidents that
        open here are marked as found in a history.
        """
        elapsed, parts = self._clock.advance(batch.time), []
        if len(batch):  # its clock may not show the idle time, as when it is from a history
            self._idle_us, self._erased_us = 0, min(self._erased_us, int(elapsed[0]))
        for rows, closes in self._runs(batch.time, elapsed):
            among = nodes.among(rows) if nodes else None
            parts.append(results := self._take(batch[rows], among, elapsed[rows], backfill))
            if closes:
                self._detector.close_block()
                self._incidents.fit()
            if self._detector.windowed:
                self._hear_reports(results, int(elapsed[rows.stop - 1]))
            if self.limits.max_age_s:
                self._erase_if_due(results, int(elapsed[rows.stop - 1]))
        if nodes:
            last = nodes.among(slice(len(batch), len(batch) + 1))
            for each in self._detector.windowed:
                each.score_and_learn(batch[:0], nodes=last)
        return parts[0] if len(parts) == 1 else Results.joined(parts)

    def teach(self, labels: Labels) -> Flags:
        """Learn from labels, which affect only later scores. Says which were of a known item."""
        return self._detector.teach(labels)

    def queries(self, count: int) -> list[Query]:
        """The recent odd edges whose labels would teach most, best first. It changes no state."""
        journal = self._incidents.journal
        return [journal.query(*each) for each in self._detector.choose(journal.event_keys, count)]

    def pass_time(self, seconds: float) -> Results:
        """Hear that time has passed with no input, so that old entries are erased all the same."""
        self._idle_us += round(seconds * US)
        self._erase_if_due(results := Results.joined([]), self._clock.now_us)
        return results

    def finish(self) -> Results:
        """At the end of a stream, report on its last edges, and close every incident."""
        for each in self._detector.windowed:
            each.flush()
        self._hear_reports(results := Results.joined([]), self._clock.now_us)
        results.alerts.extend(self.close_incidents())
        return results

    def close_incidents(self) -> list[Alert]:
        """Close every open incident, because the stream has gone silent. No score is affected."""
        return self._incidents.close_all(self._clock.now_us)

    def profile(self, node: str) -> Profile | None:
        """A node's recent edges and usual peers, if it is among the nodes whose names are held."""
        return self._incidents.profiles.of(node)

    def status(self) -> Status:
        """The detector's status. Its warm-up is the first half here, and calibration the second."""
        return replace(self._detector.status(), memory_bytes=self.nbytes, late=self._clock.late)

    def warmups(self) -> dict[str, float]:
        """The warm-up of each detector, by name. One flags nothing until its own is 1."""
        return self._detector.warmups()

    def _take(
        self, edges: EdgeBatch, nodes: NodeBatch | None, elapsed_us: Ints, backfill: bool
    ) -> Results:
        panel = self._detector
        score, p_value, trusted_p = panel.vote(edges, nodes)
        alerts, continuing, leading = self._incidents.track(
            edges,
            elapsed_us,
            score,
            trusted_p if panel.votes else np.ones(len(score)),
            backfill=backfill,
        )
        flagged = (trusted_p < FLAG_P) | continuing | leading
        panel.follow(edges, nodes, continuing, flagged)
        return Results(score, p_value, flagged, alerts)

    def _hear_reports(self, results: Results, now_us: int) -> None:
        for source, detector in enumerate(self._detector.windowed):
            for report in detector.reports():
                results.findings.extend([report.findings] * bool(len(report.findings)))
                if report.ranking:
                    results.alerts.extend(self._incidents.rank(report.ranking, now_us))
                results.alerts.extend(self._incidents.consider(report.found, source, now_us))

    @property
    def _erasure_us(self) -> float:
        """When entries are next erased."""
        return self._erased_us + (self.limits.max_age_s or math.inf) * US / _ERASURES_PER_AGE

    def _runs(self, time: Doubles, elapsed_us: Ints) -> Iterator[tuple[slice, bool]]:
        """Cut where a block closes, and after the edge that makes a report or an erasure due."""
        for rows, closes in self._blocks.split(time):
            start = rows.start
            while start < rows.stop:
                stop = rows.stop
                if self.limits.max_age_s and elapsed_us[stop - 1] >= self._erasure_us:
                    due = int(elapsed_us[start:].searchsorted(int(self._erasure_us) + 1))
                    stop = min(start + 1 + due, stop)
                for each in self._detector.windowed:
                    stop = start + each.pause(time[start:stop])
                yield slice(start, stop), closes and stop == rows.stop
                start = stop

    def _erase_if_due(self, results: Results, now_us: int) -> None:
        if self.limits.max_age_s and now_us + self._idle_us > self._erasure_us:
            self._erased_us = now_us + self._idle_us
            # Whatever would pass the deadline before the next erasure goes now.
            age_us = round(self.limits.max_age_s * US * (1 - 1 / _ERASURES_PER_AGE)) - self._idle_us
            self._detector.erase(age_us)
            self._hear_reports(results, now_us)
            results.alerts.extend(self._incidents.erase(now_us - age_us, now_us))
