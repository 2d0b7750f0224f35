"""From labels to changed scores: what is kept, when it is learned from, and what comes of it."""

from typing import Any

import numpy as np

from detectors.alerts.alert import Reason
from detectors.compiled import Bytes, Doubles, Flags, Keys, Records
from detectors.features.memory import Seen
from detectors.graph.batch import EdgeBatch
from detectors.graph.clock import US
from detectors.graph.snapshots import SnapshotCutter
from detectors.labels.feedback.cases import MOST_CASES, Cases
from detectors.labels.feedback.lift import FOLDS, Lesson, Lift
from detectors.labels.feedback.listed import Listed
from detectors.labels.feedback.precedents import Precedents
from detectors.labels.feedback.selector import least_convincing
from detectors.labels.feedback.store import ROW, Store, end_keys
from detectors.labels.feedback.traits import Scale, Traits
from detectors.labels.labels import Labels, label_keys
from detectors.learning.learner import repeatable
from detectors.limits import Limits
from detectors.state import Stateful
from detectors.verdict.evidence import Evidence

_SHARE, _LABELLED_SHARE, _LEAST_HORIZON_S = 1 / 8, 1 / 8, 86_400
_DUE, _OLD_EDGES = 1 / 4, 2_000_000
_SAMPLED, _TRAINED_ON, _LATEST, _FEWEST = 16_384, 1024, 65_536, 50
_CANDIDATES, _TOLD_RISE = 1024, 1.0


class Feedback(Stateful):
    """Revises scores by the labels so far. Until one of them teaches something, it changes none.

    It learns just before an edge, so it does not matter how labels are cut into batches.

    Attributes
    ----------
    adopted
        How many updates have changed it.
    spare_bytes
        Set this to the memory that the graph has no use for as yet.
    """

    saved = (
        *("_blocks", "_closed", "_opened_at", "_traits", "_store", "_cases", "_lift"),
        *("_precedents", "_listed", "adopted", "_refused", "spare_bytes", "_now_us"),
        *("_events", "_updated_at", "_offered", "_taught", "_fresh", "_may_update"),
    )

    def __init__(self, seed: int) -> None:
        self._seed = seed
        # A pipeline cuts its blocks alike, so the model is one throughout each of its runs.
        self._blocks, self._closed, self._opened_at = SnapshotCutter(), False, 0
        self._traits, self._store, self._cases = Traits(), Store(), Cases()
        self._lift, self._precedents, self._listed = Lift(), Precedents(), Listed()
        self.adopted = self._refused = self._events = self._updated_at = 0
        self._taught = self._fresh = self.spare_bytes = self._now_us = 0
        self._offered = self._may_update = False

    def revise(self, edges: EdgeBatch, evidence: Evidence, limits: Limits) -> Doubles:
        """Give the scores with feedback, and keep the edges for their labels."""
        seen, scores = evidence.seen, evidence.odds().ravel()
        given = np.empty(len(edges))
        for rows, closes in self._blocks.split(edges.time):
            if self._closed:
                self._open_block(limits)
            if self._may_update:
                self._update_if_due(limits)
            run, elapsed_us = edges[rows], seen.stamps["now_us"][rows]
            traits = self._traits.of(seen.features[rows], run.attrs)
            revised = self._revised(run, traits, scores[rows])
            given[rows] = self._listed.raised(run.ends, elapsed_us, revised)
            self._store.add(run, elapsed_us, traits, (scores[rows], revised))
            self._events, self._closed = self._events + len(run), closes
            self._now_us = int(elapsed_us[-1])
        return given

    def teach(self, labels: Labels, limits: Limits) -> Flags:
        """Take in labels, and say which were of an item that is held."""
        known = self._cases.teach(labels, self._store)
        self._offered |= bool(len(labels))
        self._may_update |= bool(count := int(known.sum()))
        self._taught, self._fresh = self._taught + count, self._fresh + count
        known |= self._listed.teach(labels, self._now_us)
        self._listed.fit(self._labelled_room(limits))
        return known

    @repeatable()
    def choose(self, event_keys: Keys, count: int) -> list[tuple[int, float]]:
        """Which of some edges to ask about, as :meth:`EdgeDetector.choose` does."""
        keys, places = np.unique(label_keys("edges", event_keys), return_index=True)
        owners, rows = self._store.find(keys)
        cases = self._cases.rows[~np.isnan(self._cases.rows["y"])]
        is_open = ~np.isin(rows["event"], cases["event"]) & (np.diff(owners, append=-1) != 0)
        best = np.flatnonzero(is_open)[np.argsort(-rows["given"][is_open])[:_CANDIDATES]]
        if not len(best):
            return []
        chosen = least_convincing(rows[best], cases[-MOST_CASES:], Scale.of(rows["traits"]), count)
        return [(int(places[owners[best[at]]]), worth) for at, worth in chosen]

    def explain(self, edges: EdgeBatch, evidence: Evidence, row: int) -> list[Reason]:
        """The reason for one edge's score, if feedback has raised it much."""
        for end in np.flatnonzero(self._listed.has(label_keys("nodes", edges.ends[row]))):
            node = str((edges.src, edges.dst)[end][row].as_py())
            text = f"{node} has been labelled as odd"
            return [Reason(code="labelled", node=node, text=text, observed=1, usual=None)]
        if not self._lift.is_active:
            return []
        rows = slice(row, row + 1)
        edge, seen = edges[rows], Seen._make(column[rows] for column in evidence.seen)
        score = Evidence(evidence.head, seen, *(each[rows] for each in evidence[2:])).odds()[0]
        traits = self._traits.of(seen.features, edge.attrs)
        if self._revised(edge, traits, score)[0] < score[0] + _TOLD_RISE:
            return []
        node, far = str(edge.src[0].as_py()), round(float(self._lift.deviations(traits)[0]), 1)
        text = f"{node} to {edge.dst[0].as_py()} is like edges that were confirmed as incidents"
        return [Reason(code="confirmed", node=node, text=text, observed=far, usual=0)]

    def borrowed(self, limits: Limits) -> int:
        """The bytes that it has taken from the graph's share, which is none before any label."""
        if not self._offered:
            return 0
        held = self._store.size * ROW.itemsize + self._cases.nbytes + self._listed.nbytes
        return max(min(held, self._room(limits)) - limits.side_bytes, 0)

    def erase(self, until_us: int) -> None:
        """Forget the edges up to a time, labelled or not. The lift has nothing of any one edge."""
        for each in (self._store, self._cases, self._precedents, self._listed):
            each.erase(until_us)

    def counts(self) -> dict[str, Any]:
        """Its fields of a :class:`Status`."""
        return {
            "labels": int(np.isfinite(self._cases.rows["y"]).sum()),
            "updates_adopted": self.adopted,
            "updates_refused": self._refused,
            "horizon_s": self._store.horizon_s,
        }

    def _room(self, limits: Limits) -> int:
        """Before any label it costs the graph nothing, and grows only if it would span a day."""
        room = int(limits.memory_bytes * _SHARE)
        if self._offered:
            return room
        is_slow = room // ROW.itemsize * self._now_us >= self._events * _LEAST_HORIZON_S * US
        return min(room, limits.side_bytes + self.spare_bytes * is_slow)

    def _labelled_room(self, limits: Limits) -> int:
        return int(self._room(limits) * _LABELLED_SHARE)

    def _revised(self, edges: EdgeBatch, traits: Bytes, scores: Doubles) -> Doubles:
        if len(self._precedents):
            scores = self._precedents(end_keys(edges.ends), traits, scores)
        return self._lift(traits, scores)

    def _open_block(self, limits: Limits) -> None:
        self._traits.follow(*self._store.latest(self._events - self._opened_at))
        self._listed.fit(most := self._labelled_room(limits))
        labelled = min(self._cases.nbytes, most) + self._listed.nbytes
        self._store.fit(self._room(limits) - labelled, [self._seed, self._events])
        self._opened_at, self._may_update = self._events, self._taught > 0

    def _update_if_due(self, limits: Limits) -> None:
        """It is due when a quarter of the labels, or of the stream, has come since the last."""
        self._may_update = False
        self._cases.fit(self._labelled_room(limits))
        passed = (self._events - self._updated_at) / min(self._events, _OLD_EDGES)
        is_due = max(self._fresh / min(self._taught, MOST_CASES / _DUE), passed) >= _DUE
        if not (is_due and (self._fresh or self._lift.is_active)):
            return
        rng = np.random.default_rng([self._seed, self._events, 1])
        among = min(self._events // 2 + 1, _LATEST)  # which is what p-values are measured against
        if len(sample := self._store.sample(_SAMPLED, among, rng)) < _FEWEST:
            return
        with repeatable():
            if self._fresh:
                wider = self._store.sample(_TRAINED_ON, self._store.recent, rng)
                self._learn(wider if len(wider) >= _FEWEST else sample[:_TRAINED_ON])
            self._lift.calibrate(sample["traits"], sample["score"].astype(np.float64))
        self._fresh, self._updated_at = 0, self._events

    def _learn(self, sample: Records) -> None:
        cases, scale = self._cases.rows, Scale.of(sample["traits"])
        agreement = self._cases.agreement(scale.standard(cases["traits"]))
        lesson = Lesson(
            np.concatenate([cases["traits"], sample["traits"]]),
            np.append(cases["y"], np.full(len(sample), np.nan, np.float32)),
            np.append(self._cases.shares() * agreement**2, np.ones(len(sample))),
            np.append((cases["label"] >> 2).astype(np.int64), np.arange(len(sample))) % FOLDS,
        )
        has_changed, is_refused = self._lift.learn(lesson, scale, self._cases.need())
        self.adopted += self._precedents.learn(cases, agreement, scale) or has_changed
        self._refused += is_refused
