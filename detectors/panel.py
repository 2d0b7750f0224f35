"""One or more detectors on one stream, each with its calibration."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from detectors import registry
from detectors.alerts.alert import Reason
from detectors.alerts.calibration import Calibrator
from detectors.compiled import Doubles, Flags, Keys
from detectors.contract import EdgeDetector, Status
from detectors.errors import InvalidOptionError
from detectors.graph.batch import EdgeBatch, NodeBatch
from detectors.labels.labels import Labels
from detectors.limits import LEAST_MEMORY_BYTES, Limits
from detectors.state import State, Stateful, nested, part
from detectors.windows.windowed import Windowed


class Panel(Stateful):
    """The detectors whose odd edges count towards incidents vote, and the others follow.

    An edge's score is that of the first voter, or with none the first detector. Its p-value is
    the voters' lowest, times their number. The memory is shared equally.
    """

    def __init__(self, detectors: Sequence[EdgeDetector]) -> None:
        if not detectors:
            raise InvalidOptionError("name at least one detector")
        self._all = list(detectors)
        self._voters = [each for each in detectors if each.votes] or self._all[:1]
        self._calibrators = [Calibrator(each.tail) for each in self._voters]
        self._scores: list[Doubles] = []
        self.windowed = [each for each in detectors if isinstance(each, Windowed)]
        self.name = ",".join(map(registry.name_of, detectors))
        self.votes, self.decisive = self._voters[0].votes, self._voters[0].decisive
        self._limits = self._all[0].limits

    @property
    def version(self) -> str:
        """Names the model behind the edges' scores."""
        return self._voters[0].version

    @property
    def limits(self) -> Limits:
        """The bounds of all together."""
        return self._limits

    @limits.setter
    def limits(self, limits: Limits) -> None:
        self._limits, share = limits, limits.memory_bytes // len(self._all)
        for each in self._all:
            each.limits = replace(limits, memory_bytes=max(share, LEAST_MEMORY_BYTES))

    def vote(self, edges: EdgeBatch, nodes: NodeBatch | None) -> tuple[Doubles, Doubles, Doubles]:
        """Give scores, p-values, and the p-values by those voters alone that are warm."""
        self._scores = [
            each.score_and_learn(edges, nodes=nodes)
            if isinstance(each, Windowed)
            else each.score_and_learn(edges)
            for each in self._voters
        ]
        found = list(map(Calibrator.p_values, self._calibrators, self._scores))
        warm = [p for p, each in zip(found, self._calibrators, strict=True) if each.warmup == 1]
        trusted = _lowest(warm) if warm else np.ones(len(edges))
        return self._scores[0], trusted if warm else _lowest(found), trusted

    def follow(
        self, edges: EdgeBatch, nodes: NodeBatch | None, continuing: Flags, flagged: Flags
    ) -> None:
        """After a vote, hear what came of it."""
        for calibrator, scores in zip(self._calibrators, self._scores, strict=True):
            calibrator.add(edges.ends, scores, continuing)
        for each in self.windowed:
            if each not in self._voters:
                each.score_and_learn(edges, flagged, nodes)

    def close_block(self) -> None:
        """Let the scores so far count in calibration."""
        for calibrator, each in zip(self._calibrators, self._voters, strict=True):
            calibrator.close_block(trusted=each.status().warmup == 1)

    def explain(self, row: int) -> list[Reason]:
        """Say what moved the scores of a row of the latest vote."""
        return [reason for each in self._voters for reason in each.explain(row)]

    def teach(self, labels: Labels) -> Flags:
        """Give labels to all, and say which were of an item that any knows."""
        known: Flags = np.any([each.teach(labels) for each in self._all], axis=0)
        return known

    def choose(self, event_keys: Keys, count: int) -> list[tuple[int, float]]:
        """The choice of the first detector that has any edge to ask about."""
        return next(filter(None, (each.choose(event_keys, count) for each in self._all)), [])

    def erase(self, age_us: int) -> None:
        """Have all forget what has been idle this long."""
        for each in self._all:
            each.erase(age_us)
        if age_us <= 0:  # the open block has the keys of the last edges
            self.close_block()

    def warmups(self) -> dict[str, float]:
        """Each detector's warm-up, of which its calibration is the second half."""
        return dict(zip(self.name.split(","), map(self._warmup, self._all), strict=True))

    def status(self) -> Status:
        """The first voter's, with its calibration in its warm-up, and the counts of all."""
        status = replace(self._voters[0].status(), warmup=self._warmup(self._voters[0]))
        if others := [each.status() for each in self._all if each is not self._voters[0]]:
            evicted = status.evicted + sum(each.evicted for each in others)
            expired = status.expired + sum(each.expired for each in others)
            status = replace(status, evicted=evicted, expired=expired)
        return status

    @property
    def nbytes(self) -> int:
        return sum(each.nbytes for each in self._parts().values())

    def state_views(self) -> State:
        parts = self._parts().items()
        return {
            key: array
            for name, each in parts
            for key, array in nested(name, each.state_views()).items()
        }

    def load_state_dict(self, state: State) -> None:
        for name, each in self._parts().items():
            each.load_state_dict(part(name, state))

    def _warmup(self, detector: EdgeDetector) -> float:
        own = detector.status().warmup
        if not detector.votes:  # it calibrates its own findings
            return own
        return (own + self._calibrators[self._voters.index(detector)].warmup) / 2

    def _parts(self) -> dict[str, Stateful]:
        parts: dict[str, Stateful] = {str(n): each for n, each in enumerate(self._all)}
        return parts | {f"calibrator{n}": each for n, each in enumerate(self._calibrators)}


def _lowest(p_values: list[Doubles]) -> Doubles:
    if len(p_values) == 1:
        return p_values[0]
    found: Doubles = np.minimum(len(p_values) * np.min(p_values, axis=0), 1)
    return found
