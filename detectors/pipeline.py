"""The one way from edges to results, which files, Kafka and Python all take."""

from dataclasses import dataclass, replace

import numpy as np

from detectors import registry
from detectors.alerts.alert import Alert
from detectors.alerts.budget import DEFAULT_PER_DAY, Budget
from detectors.alerts.calibration import FLAG_P, Calibrator
from detectors.alerts.incidents import Incidents
from detectors.compiled import Doubles, Flags
from detectors.contract import EdgeDetector, Status
from detectors.graph.batch import EdgeBatch
from detectors.graph.snapshots import SnapshotCutter
from detectors.state import Stateful


@dataclass(frozen=True, slots=True)
class Results:
    """One value for each edge in each array, and the alerts that those edges caused."""

    score: Doubles
    p_value: Doubles
    flagged: Flags
    alerts: list[Alert]


class Pipeline(Stateful):
    """Scores edges, calibrates the scores, and groups odd edges into incidents.

    The results do not depend on how the stream is cut into batches. Nothing is flagged during
    warm-up.

    Parameters
    ----------
    detector
        A name from the catalogue, or a detector that you have built.
    incidents_per_day
        About how many may open in a day of event time. Overwhelming ones always do.

    Examples
    --------
    >>> pipeline = Pipeline("midas-r")
    >>> results = pipeline.process(EdgeBatch.of(["a", "b"], ["b", "c"], [0.0, 1.0]))
    >>> results.flagged, results.alerts, pipeline.status().warmup
    (array([False, False]), [], 0.0)
    """

    saved = ("_detector", "_blocks", "_calibrator", "_incidents")

    def __init__(
        self,
        detector: str | EdgeDetector = registry.DEFAULT,
        *,
        incidents_per_day: float = DEFAULT_PER_DAY,
    ) -> None:
        self._detector = registry.create(detector) if isinstance(detector, str) else detector
        self._blocks = SnapshotCutter()
        self._calibrator = Calibrator(self._detector.tail)
        self._incidents = Incidents(self._detector, Budget(incidents_per_day))

    @property
    def model_version(self) -> str:
        """Names the model behind the scores."""
        return self._detector.version

    @property
    def open_incidents(self) -> int:
        """How many incidents are open."""
        return len(self._incidents)

    @property
    def event_time_s(self) -> float | None:
        """The latest event time that is believed, once there is one."""
        return self._incidents.event_time_s

    def process(self, batch: EdgeBatch) -> Results:
        """Score the edges in order, learning from each after it is scored."""
        score, p_value = np.empty(len(batch)), np.empty(len(batch))
        flagged = np.zeros(len(batch), np.bool_)
        alerts: list[Alert] = []
        for rows, closes in self._blocks.split(batch.time):
            edges = batch[rows]
            score[rows] = self._detector.score_and_learn(edges)
            p_value[rows] = self._calibrator.p_values(score[rows])
            warm = self._calibrator.warmup == 1
            trusted_p = p_value[rows] if warm else np.ones(len(edges))
            caused, continuing = self._incidents.track(edges, score[rows], trusted_p)
            flagged[rows] = (trusted_p < FLAG_P) | continuing
            self._calibrator.add(edges, score[rows], continuing)
            alerts += caused
            if closes:
                self._calibrator.close_block(trusted=self._detector.status().warmup == 1)
        return Results(score, p_value, flagged, alerts)

    def close_incidents(self) -> list[Alert]:
        """Close every open incident, because the stream has ended or gone silent."""
        return self._incidents.close_all()

    def status(self) -> Status:
        """The detector's status. Its warm-up is the first half here, and calibration the second."""
        status = self._detector.status()
        return replace(status, warmup=(status.warmup + self._calibrator.warmup) / 2)
