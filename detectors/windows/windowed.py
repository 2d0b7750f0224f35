"""A window detector on a stream: snapshots go to it, and findings come back one later."""

import copy
import traceback
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import astuple, replace
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from detectors.alerts.calibration import Calibrator
from detectors.compiled import Doubles, Flags, Floats, Ints, Keys, pair_key
from detectors.contract import EdgeDetector, Status
from detectors.errors import MethodError
from detectors.graph.batch import EdgeBatch, NodeBatch
from detectors.graph.clock import EventClock
from detectors.graph.snapshots import SnapshotCutter
from detectors.labels.held import Held
from detectors.labels.labels import Labels, label_keys
from detectors.state import State, nested, part
from detectors.windows import reports
from detectors.windows.contract import Shape, WindowDetector
from detectors.windows.latest import Latest
from detectors.windows.log import EdgeLog, Layout, group_keys, restored, stored
from detectors.windows.records import NodeRecords

_SIZES = 500, 10_000, 8  # the least and most edges in a snapshot, and the part of those before
_WARMUP_FINDINGS = {"snapshots": 30, "groups": 200}
_NOTHING = reports.Report(pl.DataFrame(), [])  # by which earlier findings still go quiet
_WORK = ThreadPoolExecutor(1, "windows")


class _Done(NamedTuple):
    """A window's edges and findings, and the rows by which later edges are to be scored."""

    edges: pl.DataFrame
    findings: pl.DataFrame
    keys: Keys
    rows: Floats


class Windowed(EdgeDetector):
    """Runs a window detector as an edge detector that also gives reports.

    A closed snapshot is worked on by another thread, and its findings count from when the next
    one closes, however soon they were ready. An arriving edge is scored from those findings: by
    its ends' codes, or as the odder of its ends, as its pair, its group or the last snapshot.
    """

    saved = (
        "_evicted",
        "_expired",
        "_clock",
        "_cutter",
        "_log",
        "_early",
        "_records",
        "_latest",
        "_calibrator",
    )

    def __init__(self, detector: WindowDetector) -> None:
        super().__init__(options := detector.options)
        self.detector, self.name = detector, getattr(detector, "kind", type(detector)).__name__
        self.version, self.votes = detector.version, detector.code_width > 0
        self._evicted = self._expired = 0
        self._clock = EventClock()
        self._cutter = SnapshotCutter(
            events=options.snapshot_events, span_s=options.snapshot_s, sizes=_SIZES
        )
        self._log, self._records = EdgeLog(), NodeRecords()
        self._early = Held()
        self._latest = Latest(2 * detector.code_width or 1)
        self._calibrator = Calibrator(warmup_scores=_WARMUP_FINDINGS.get(detector.flags, 1000))
        self._shape: Shape | None = None
        self._job: Future[_Done] | None = None
        self._status = replace(detector.status(), warmup=0)  # as of the last report
        self._reports: list[reports.Report] = []

    def pause(self, time: Doubles) -> int:
        """How many of the next edges it takes to make a report due, or else all of them."""
        rows, _ = next(copy.deepcopy(self._cutter).split(time))
        return max(rows.stop, 1)  # a snapshot whose time is up closes at the next edge

    def score_and_learn(
        self, batch: EdgeBatch, flagged: Flags | None = None, nodes: NodeBatch | None = None
    ) -> Doubles:
        """``flagged`` are another detector's flags, and ``nodes`` came among the edges."""
        self._reports, scores = [], np.empty(len(batch))
        flagged = np.zeros(len(batch), np.bool_) if flagged is None else flagged
        before_us, elapsed = self._clock.now_us, self._clock.advance(batch.time)
        for rows, closes in self._cutter.split(batch.time):
            nodes = self._describe(nodes, rows.stop, (before_us, elapsed))
            if len(edges := batch[rows]):
                scores[rows] = self._arrive(edges)
                self._log.append(edges, elapsed[rows], flagged[rows])
            if closes:
                self._close()
        self._describe(nodes, len(batch) + 1, (before_us, elapsed))
        return scores

    def reports(self) -> list[reports.Report]:
        """Take the reports that have come due since the latest batch began."""
        due, self._reports = self._reports, []
        return due

    def flush(self) -> None:
        """Report on every edge so far, because the stream has ended."""
        if self._log.opened_us is not None:
            self._cutter.close()
            self._close()
        self._collect()
        self.detector.settle()
        self._note_status()

    def teach(self, labels: Labels) -> Flags:
        """A label whose item is as yet only in the open snapshot waits for that to close."""
        known, flags = self._rested().teach(labels), self.detector.flags
        self._fix_features_if(bool(known.any()))
        if self.detector.supervised and not known.all():
            early = ~known & np.isin(labels.keys, label_keys(flags, self._log.open_keys(flags)))
            self._early.update(labels[early])
            return known | early
        return known

    def erase(self, age_us: int) -> None:
        until_us = self._clock.now_us - age_us
        if (opened_us := self._log.opened_us) is not None and opened_us <= until_us:
            self.flush()
        if self._job and self._job.result().edges["us"].le(until_us).any():
            self._collect()
        self._log.erase(until_us)
        self._expired += self._latest.erase(until_us) + self._records.erase(until_us)
        self._rested().erase(until_us)

    def status(self) -> Status:
        return replace(
            self._status,
            snapshots=self._cutter.closed,
            nodes=self._latest.table.size,
            evicted=self._evicted,
            expired=self._expired,
        )

    @property
    def nbytes(self) -> int:
        return super().nbytes + self._status.memory_bytes

    def state_views(self) -> State:
        state = super().state_views() | nested("detector", self._rested().state_views())
        status = self._status
        state["status"] = np.array([status.warmup, status.loss, status.memory_bytes])
        state["shape"] = np.array(astuple(self._shape) if self._shape else (), np.int64)
        if self._job:
            edges, findings, keys, rows = self._job.result()
            done = stored(edges), stored(findings), keys, rows
            state |= nested("done", dict(zip(_Done._fields, done, strict=True)))
        return state

    def load_state_dict(self, state: State) -> None:
        detector, self._job = self._rested(), None
        super().load_state_dict(state)
        self._shape = Shape(*state["shape"].tolist()) if len(state["shape"]) else None
        if self._shape:
            detector.prepare(self._shape)
        detector.load_state_dict(part("detector", state))
        warmup, loss, size = state["status"].tolist()
        self._status = Status(warmup=warmup, snapshots=0, loss=loss, memory_bytes=int(size))
        if done := part("done", state):
            frames = restored(done["edges"]), restored(done["findings"])
            self._job = Future()
            self._job.set_result(_Done(*frames, done["keys"].copy(), done["rows"].copy()))

    def _rested(self) -> WindowDetector:
        """The detector, once the other thread has let go of it."""
        if self._job:
            self._job.result()
        return self.detector

    def _fix_features_if(self, is_taught: bool) -> None:
        if is_taught:  # a new attribute would make it begin anew, and labels do not come again
            self._log.layout.columns.fixed = self._records.columns.fixed = True

    def _describe(
        self, nodes: NodeBatch | None, row: int, clock: tuple[int, Ints]
    ) -> NodeBatch | None:
        """Store the records that came before a row, and give the rest."""
        if nodes is None or not (count := int(nodes.places.searchsorted(row))):
            return nodes
        times = np.append(*clock)[nodes.places[:count]]
        self._records.add(nodes[:count], times, self.limits.graph_bytes // 4)
        return nodes[count:]

    def _arrive(self, edges: EdgeBatch) -> Doubles:
        if self.votes:
            return self._latest.products(edges.ends)
        items = self._items(edges.ends, edges.group)
        return np.max([self._latest.of(each)[:, 0] for each in items.T], axis=0).astype(np.float64)  # type: ignore[no-any-return]

    def _items(self, ends: Keys, groups: Any) -> Keys:
        """A row for each edge, of the keys by which it is scored."""
        flags, (src, dst) = self.detector.flags, ends.T
        if self.votes or flags == "nodes":
            return ends
        keys = pair_key(src, dst) if flags in ("edges", "paths") else np.zeros_like(src)
        if flags == "groups" and groups is not None:
            keys = group_keys(pl.Series(groups).cast(pl.String))
        return np.asarray(keys)[:, None]

    def _close(self) -> None:
        from detectors.windows import building  # which loads torch

        self._collect()
        room, log, records = self.limits.graph_bytes, self._log, self._records
        number, early = self._cutter.closed - 1, self._early.take()
        edges = log.close(number, self.detector.span, room // 8)
        if not len(edges):
            self._reports.append(_NOTHING)
            return
        if (shape := building.shape_of(log.layout, records.columns)) != self._shape:
            self._shape = shape
            self.detector.prepare(shape)
            self._calibrator.distrust()
        described = np.zeros((0, 0), np.float32)
        if records.columns.width:
            keys, ends = building.nodes_of(edges)
            seen_us = np.zeros(len(keys), np.int64)
            seen_us[ends] = edges["us"].to_numpy()[:, None]
            described = records.columns.scale(records.of(keys, seen_us))
        self._fix_features_if(len(early) > 0)
        self.detector.limit_bytes = room * 3 // 8
        self._job = _WORK.submit(self._work, edges, copy.deepcopy(log.layout), described, early)

    def _work(self, edges: pl.DataFrame, layout: Layout, records: Floats, early: Labels) -> _Done:
        from detectors.learning.learner import repeatable
        from detectors.windows.building import build

        with repeatable():
            window = build(edges, layout, records, self.options.value)
            try:
                found = self.detector.score_and_learn(window)
                whole = found.whole or self.detector.ranks
                named = reports.named(self.detector.flags, window, edges, found, whole=whole)
            except Exception as error:
                place = traceback.extract_tb(error.__traceback__)[-1]
                raise MethodError(
                    f"{self.name} failed on snapshot {window.number} with {error!r}, at "
                    f"{place.filename}:{place.lineno}. Mend it, or leave it out of --detector"
                ) from error
        if len(early):
            self.detector.teach(early)
        if not self.votes:
            return _Done(
                edges, named, reports.keys_of(named), named["score"].to_numpy().astype(np.float32)
            )
        if found.codes is None:
            return _Done(edges, named, window.keys[:0], np.zeros(0, np.float32))
        return _Done(edges, named, window.keys, found.codes)

    def _collect(self) -> None:
        if not self._job:
            return
        (edges, named, keys, rows), self._job = self._job.result(), None
        ends = edges.select("src_key", "dst_key").to_numpy(order="c", writable=True)
        window = edges["snapshot"][-1], self._items(ends, edges["group"]), edges["us"].to_numpy()
        self._evicted += self._latest.put(keys, rows, window, self.limits.graph_bytes // 8)
        source = self.name, self.detector
        if self.detector.ranks:  # even if it is empty, as incidents wait for it
            self._reports.append(reports.ranked(source, named))
        elif len(named):
            calibrator, scores = self._calibrator, named["score"].to_numpy(writable=True)
            # Until it is warm, a snapshot's findings are also set against each other.
            p_values = calibrator.p_values(scores) if calibrator.warmup == 1 else None
            items = np.repeat(reports.keys_of(named)[:, None], 2, axis=1)
            calibrator.add(items, scores, np.zeros(len(scores), np.bool_))
            calibrator.close_block(trusted=self.detector.status().warmup == 1)
            p_values = calibrator.p_values(scores) if p_values is None else p_values
            report = reports.report(source, named, edges, p_values, calibrator.warmup == 1)
            # Where edges are scored on arrival, incidents have heard of them already.
            self._reports.append(report._replace(found=[]) if self.votes else report)
        else:
            self._reports.append(_NOTHING)
        self._note_status()

    def _note_status(self) -> None:
        status = self.detector.status()
        needs_no_p = self.detector.ranks or self.detector.supervised
        warmup = (status.warmup + (needs_no_p or self._calibrator.warmup)) / 2
        self._status = replace(status, warmup=warmup, memory_bytes=self.detector.nbytes)
