"""The last stage: the one learner, and the scores in order with their reasons."""

from dataclasses import replace
from typing import ClassVar, NamedTuple

import numpy as np

from detectors.alerts.alert import Reason
from detectors.compiled import Doubles, Records
from detectors.contract import Options, Status
from detectors.features.memory import NODE, PAIR, GraphMemory
from detectors.graph.batch import EdgeBatch
from detectors.graph.table import copy_rows
from detectors.learning.rehearsal import perform
from detectors.nn.network import Reader
from detectors.shards import letters
from detectors.shards.letters import SCORE, Run
from detectors.shards.mail import Kind
from detectors.shards.router import unpack_lesson
from detectors.shards.stage import Stage
from detectors.verdict.evidence import is_surging
from detectors.verdict.reasons import explain


class _Told(NamedTuple):
    """A run's place in the stream, its head, and the evidence behind its higher scores."""

    start: int
    stop: int
    head: Reader
    evidence: Records


class Judge(Stage):
    """Gives a pipeline the shards' scores as its own, so there is one calibration and one alert.

    Attributes
    ----------
    gathered
        The numbers of the runs whose edges it can score, until they are taken from here. Score
        those edges before saving it.
    """

    saved: ClassVar[tuple[str, ...]] = (
        *Stage.saved,
        "_before",
        "_is_recording",
        "_runs",
        "_snapshots",
    )

    def __init__(self, shards: int, options: Options | None = None) -> None:
        super().__init__(shards, shards, options)
        self._before, self._is_recording = GraphMemory(), False
        self._runs = self._snapshots = 0
        self.gathered: list[int] = []
        self._scores: Doubles = np.zeros(0)
        self._told: list[_Told] = []
        self._latest: EdgeBatch | None = None

    @property
    def waiting(self) -> int:
        """How many edges it has the scores of, and has not been asked about."""
        return len(self._scores)

    @property
    def is_kept_waiting(self) -> bool:
        """Whether the router has sent a run that the shards have not yet scored."""
        return self.mail.has(Kind.RUN, self._runs)

    def work(self) -> None:
        mail = self.mail
        while self.is_kept_waiting:
            run = self._run(number := self._runs)
            awaited = {  # scores are sent before their evidence, and pairs before nodes
                Kind.EVIDENCE: run.scorers,
                Kind.TALLY: self._shards * run.closes,
                Kind.NODES: self._shards * (run.lesson is not None),
            }
            if not all(mail.has(kind, number, senders) for kind, senders in awaited.items()):
                break
            if run.edges:
                self._gather(run)
            if run.recorded and not self._is_recording:
                self._before = self._graph.fork()
            self._is_recording = run.recorded and run.lesson is None
            if run.lesson is not None:
                self._learn(run.lesson)
            self._take_climate(number, run)
            mail.discard(Kind.RUN, number)
            self._runs, self._snapshots = number + 1, self._snapshots + run.closes

    def score_and_learn(self, batch: EdgeBatch) -> Doubles:
        self._told = [each for each in self._told if each.stop > self._events]
        scores, self._scores = self._scores[: len(batch)], self._scores[len(batch) :]
        self._latest, self._events = batch, self._events + len(batch)
        return scores

    def explain(self, row: int) -> list[Reason]:
        """An edge has none if its shard took it for ordinary."""
        assert self._latest is not None
        place = self._events - len(self._latest) + row
        told = next(each for each in self._told if place < each.stop)
        found = told.evidence[told.evidence["row"] == place - told.start]
        if not len(found):
            return []
        edge, typical = self._latest[row : row + 1], self._network.head.centre.numpy()
        return explain(edge, letters.unpack_evidence(found, told.head), 0, typical)

    def erase(self, age_us: int) -> None:
        """The router tells the shards. Here, only the latest edges are held."""
        self._latest = None

    def status(self) -> Status:
        return replace(super().status(), snapshots=self._snapshots)

    def _gather(self, run: Run) -> None:
        found, scores = self.mail.take(Kind.SCORES, self._runs, SCORE), np.empty(run.edges)
        scores[found["row"]] = found["score"]
        evidence = self.mail.take(Kind.EVIDENCE, self._runs, letters.evidence_type(run.attrs))
        start, self._scores = self._events + self.waiting, np.append(self._scores, scores)
        self._told.append(_Told(start, start + run.edges, self._adaptation.head, evidence))
        self.gathered.append(self._runs)

    def _learn(self, lesson: bytes) -> None:
        before, self._before = self._before, GraphMemory()
        for kind, table, row in (
            (Kind.NODES, before.nodes, NODE),
            (Kind.PAIRS, before.pairs, PAIR),
        ):
            rows = self.mail.take(kind, self._runs, row)
            slots = table.slots(rows["key"].copy())
            copy_rows(table.rows, slots, rows, np.arange(len(rows)))
        scripts = unpack_lesson(lesson, before.pace)
        rng = np.random.default_rng([self.options.seed, self._events + self.waiting, 1])
        for script in scripts:
            seen = perform(script, before, self._advance, is_last=script is scripts[-1])
            self._adaptation.add(script.planted, seen, is_surging(seen), rng)
        self._adaptation.train(len(scripts), rng)
        self._adaptation.fit(self.limits.side_bytes)
        weights = self._adaptation.weights.tobytes()
        for shard in range(self._shards):
            self.mail.post(shard, Kind.WEIGHTS, self._runs, weights)
