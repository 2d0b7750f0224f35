"""The first stage, which alone sees every edge before it is scored."""

from collections.abc import Sequence
from dataclasses import fields

import msgspec
import numpy as np
import safetensors.numpy
from msgspec.structs import replace

from detectors.compiled import Doubles, Ints, Keys
from detectors.contract import Options
from detectors.features.pace import Pace
from detectors.graph.batch import EdgeBatch
from detectors.graph.snapshots import MAX_EVENTS, SIZES, SnapshotCutter
from detectors.learning.planting import Planted
from detectors.learning.rehearsal import Script
from detectors.limits import Limits
from detectors.pipeline import Pipeline, Results
from detectors.shards.census import Census
from detectors.shards.letters import Run, owners
from detectors.shards.mail import Kind
from detectors.shards.stage import Stage
from detectors.state import nested, part

_LONGEST_STRETCH = SIZES[1]
_PLANTED = [each.name for each in fields(Planted)]


class Router(Stage):
    """Stamps edges, judges their attributes, cuts them into runs, and plans the rehearsals.

    Each edge goes to the shards of both its ends. Its score comes from the judge, so those that
    are given here are all zero.

    Attributes
    ----------
    sent
        The number and the length of each run that has edges, until they are taken from here.
    """

    saved = (*Stage.saved, "_census", "_runs")

    def __init__(self, shards: int, options: Options | None = None) -> None:
        super().__init__(shards, shards + 1, options)
        # The shards wait for each other once in a snapshot, so each must have enough to do.
        self._cutter = SnapshotCutter(
            events=self.options.snapshot_events,
            span_s=self.options.snapshot_s,
            sizes=(SIZES[0], min(shards * SIZES[1], MAX_EVENTS), SIZES[2]),
        )
        self._census, self._runs = Census(), 0
        self.sent: list[tuple[int, int]] = []

    @property
    def best_block(self) -> int:
        """How many edges to give it next. A snapshot that is cut in two costs every shard more."""
        return self._cutter.whole(MAX_EVENTS)

    def score_and_learn(self, batch: EdgeBatch) -> Doubles:
        for rows, closes in self._cutter.split(batch.time):
            start, recorded = rows.start, self._rehearsal.recorded
            # A stretch is no longer than it would be in one worker, however large the snapshot.
            if recorded is not None and start + _LONGEST_STRETCH - recorded < rows.stop:
                self._send(batch[start : (start := start + _LONGEST_STRETCH - recorded)])
            self._send(batch[start : rows.stop], closes=closes)
        return np.zeros(len(batch))

    def erase(self, age_us: int) -> None:
        until_us = self._clock.now_us - age_us
        if until_us >= 0 and self._events:
            self._surprises.erase(until_us)
            self._rehearsal.erase(until_us)
            self._send(EdgeBatch.of([], [], []), closes=True, until_us=until_us)

    def _send(self, edges: EdgeBatch, *, closes: bool = False, until_us: int = -1) -> None:
        ends, elapsed, rehearsal = edges.ends, self._clock.advance(edges.time), self._rehearsal
        self._events += len(edges)
        is_recorded = rehearsal.recorded is not None
        rehearsal.record(self._graph, ends, elapsed)
        stamps = self._graph.pace.stamp(ends, elapsed)
        surprises = self._surprises.observe(ends, elapsed, edges.attrs)
        self._census.count(ends, stamps)
        may_end = (closes and until_us < 0) or (rehearsal.recorded or 0) >= _LONGEST_STRETCH
        scripts = self._scripts() if may_end else []
        shards = owners(ends, self._shards)
        run = Run(
            edges=len(edges),
            scorers=int(np.count_nonzero(np.bincount(shards[:, 0]))),
            attrs=surprises.shape[1],
            beat=self._graph.beat,
            closes=closes,
            limit_bytes=self.limits.graph_bytes // self._shards,
            until_us=until_us,
            recorded=is_recorded,
        )
        self._post(self.judge, replace(run, lesson=pack_lesson(scripts, rehearsal.pace)))
        planted = np.concatenate([ends[:0], *(each.planted.ends for each in scripts)])
        planted_rows = self._rows_of(planted) if scripts else []
        for shard, rows in enumerate(self._rows_of(ends)):
            own = replace(
                run,
                rows=rows.astype(np.int32).data,
                ends=ends.take(rows, axis=0).data,
                stamps=stamps.take(rows).view(np.uint8).data,
                lesson=planted[planted_rows[shard]].tobytes() if scripts else None,
            )
            if run.attrs:
                own.surprises = surprises[rows[shards[rows, 0] == shard]].data
            self._post(shard, own)
        self.sent += [(self._runs, len(edges))] * bool(len(edges))
        self._runs += 1
        if closes:
            rehearsal.close(self._graph)
            self._census.fit(self._graph.beat, until_us)
            self._surprises.fit(self.limits.side_bytes)

    def _scripts(self) -> list[Script]:
        if not (replays := self._rehearsal.due(self._graph, self.limits)):
            return []
        rng = np.random.default_rng([self.options.seed, self._events])
        return [self._rehearsal.script(self._census.nodes, rng) for _ in range(replays)]

    def _rows_of(self, ends: Keys) -> list[Ints]:
        """For each shard, the rows that have an end of its own."""
        shards = owners(ends, self._shards)
        shards[:, 1] = np.where(shards[:, 0] == shards[:, 1], self._shards, shards[:, 1])
        stops = np.bincount(shards.ravel(), minlength=self._shards)[: self._shards].cumsum()
        return np.split(shards.ravel().argsort(kind="stable") // 2, stops)[:-1]

    def _post(self, to: int, run: Run) -> None:
        self.mail.post(to, Kind.RUN, self._runs, msgspec.msgpack.encode(run))


class Routing(Pipeline):
    """A pipeline's clock and its erasures, with a router in place of all that scores."""

    def __init__(self, router: Router, limits: Limits) -> None:
        super().__init__(router, limits=limits)
        self._router, self._blocks = router, SnapshotCutter(events=2**62)

    def _take(self, edges: EdgeBatch, *_: object) -> Results:
        scores = self._router.score_and_learn(edges)
        return Results(scores, scores, scores > 0, [])


def pack_lesson(scripts: Sequence[Script], pace: Pace) -> bytes | None:
    """A stretch's scripts, if there are any, and the clocks as they stood before it."""
    if not scripts:
        return None
    state = nested("pace", pace.state_views())
    for number, (planted, elapsed_us, stops) in enumerate(scripts):
        own = {name: getattr(planted, name) for name in _PLANTED}
        state |= nested(str(number), own | {"elapsed_us": elapsed_us, "stops": stops})
    return safetensors.numpy.save(state)


def unpack_lesson(lesson: bytes, pace: Pace) -> list[Script]:
    """The reverse, which sets some clocks."""
    state, scripts = safetensors.numpy.load(lesson), list[Script]()
    pace.load_state_dict(part("pace", state))
    while own := part(str(len(scripts)), state):
        planted = Planted(*(own[name] for name in _PLANTED))
        scripts.append(Script(planted, own["elapsed_us"], own["stops"]))
    return scripts
