"""The service's Prometheus metrics. No label holds a node id, so the series are few and fixed."""

import collections
import math
import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from importlib.metadata import version
from itertools import product
from threading import Lock
from typing import Any, get_args

import numpy as np
from prometheus_client import CollectorRegistry, Counter, Gauge, ProcessCollector
from prometheus_client.core import CounterMetricFamily, HistogramMetricFamily
from prometheus_client.registry import Collector
from prometheus_client.utils import floatToGoString

from detectors.alerts.alert import Alert, AlertStatus, Severity, Standing
from detectors.compiled import Doubles
from detectors.pipeline import Results
from detectors.registry import DEFAULT
from stream.serve.timeline import Point, Timeline

_SCORES = (-10, -3, -1, -0.3, 0, 0.3, 1, 3, 10, 30, 100, 1e3, 1e4, 1e6, 1e8)
_P_VALUES = (1e-6, 1e-5, 1e-4, 0.001, 0.01, 0.05, 0.1, 0.25, 0.5, 0.75)
_KIND = ("severity", "backfill")
_OF_LABELS = ("held_labels", "label_horizon_seconds")
_SECONDS = (0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 10, 60, 600, 3600)


class ColumnHistogram(Collector):
    """A histogram that observes a whole column at once."""

    def __init__(
        self, name: str, meaning: str, bounds: Sequence[float], registry: CollectorRegistry
    ) -> None:
        self._name, self._meaning = name, meaning
        self._bounds = np.array([*bounds, math.inf])
        self._totals = np.zeros(len(self._bounds), np.int64), 0.0
        registry.register(self)

    def observe(self, values: Doubles) -> None:
        """Count the values. A scrape sees all of them or none."""
        counts = np.bincount(self._bounds.searchsorted(values), minlength=len(self._bounds))
        self._totals = self._totals[0] + counts, self._totals[1] + float(values.sum())

    def collect(self) -> Iterator[HistogramMetricFamily]:
        counts, total = self._totals
        buckets = zip(map(floatToGoString, self._bounds), counts.cumsum().tolist(), strict=True)
        yield HistogramMetricFamily(self._name, self._meaning, list(buckets), total)


class ReadCounter(Collector):
    """A counter that something else keeps."""

    def __init__(
        self, name: str, meaning: str, read: Callable[[], float], registry: CollectorRegistry
    ) -> None:
        self._name, self._meaning, self._read = name, meaning, read
        registry.register(self)

    def collect(self) -> Iterator[CounterMetricFamily]:
        yield CounterMetricFamily(self._name, self._meaning, self._read())


@dataclass(frozen=True, slots=True, kw_only=True)
class Probes:
    """How to ask a worker what only it knows."""

    unready: Callable[[], str | None] = lambda: "starting"
    is_quiet: Callable[[str, int], bool] = lambda incident, edges: False
    mutes: Callable[[], int] = int
    muted: Callable[[], int] = int
    rejected_feedback: Callable[[], int] = int


@dataclass(frozen=True, slots=True, kw_only=True)
class Totals:
    """How a slot's graphs stand. The last seven are counts since the state began."""

    graphs: int = 0
    nodes: int = 0
    memory_bytes: int = 0
    open_incidents: Sequence[Standing] = ()
    warmup: float = 0.0
    warmups: Mapping[str, float] = field(default_factory=dict)
    loss: float = math.nan
    event_time_s: float = -math.inf
    labels: int = 0
    horizon_s: float = math.inf
    snapshots: int = 0
    evicted: int = 0
    expired: int = 0
    late: int = 0
    graphs_evicted: int = 0
    updates_adopted: int = 0
    updates_refused: int = 0


@dataclass(slots=True)
class Tally:
    """What a transaction holds, which is counted only once it has committed."""

    results: list[tuple[Results, Doubles]] = field(default_factory=list)
    alerts: list[Alert] = field(default_factory=list)
    scored: int = 0
    skipped: int = 0
    rejected: int = 0
    labels: collections.Counter[str] = field(default_factory=collections.Counter)
    findings: collections.Counter[tuple[str, str]] = field(default_factory=collections.Counter)


class Metrics:
    """Every metric, in a registry of its own. Gauges add up the slots that this worker owns."""

    def __init__(
        self, registry: CollectorRegistry, probes: Probes | None = None, detector: str = DEFAULT
    ) -> None:
        self._probes = asked = probes or Probes()

        def counter(name: str, meaning: str, **label: Sequence[str]) -> Counter:
            metric = Counter(f"oddedge_{name}", meaning, list(label), registry=registry)
            for values in product(*label.values()) if label else ():
                metric.labels(*values)
            return metric

        def gauge(name: str, meaning: str) -> Gauge:
            return Gauge(f"oddedge_{name}", meaning, registry=registry)

        def histogram(name: str, meaning: str, bounds: Sequence[float]) -> ColumnHistogram:
            return ColumnHistogram(f"oddedge_{name}", meaning, bounds, registry)

        ProcessCollector(registry=registry)
        release = Gauge("oddedge_build_info", "The release", ["version"], registry=registry)
        release.labels(version("oddedge")).set(1)
        outcomes: Sequence[str] = ("scored", "skipped", "rejected")
        self._events = counter("events", "Records read, by outcome", outcome=outcomes)
        self._flagged = counter("flagged_edges", "Edges flagged")
        names, meaning = detector.split(","), "Findings of window methods"
        self._findings = counter("findings", meaning, detector=names, flagged=("false", "true"))
        self._alerts = counter(
            "alerts", "Alerts published, by status", status=get_args(AlertStatus)
        )
        self._incidents = counter("incidents", "Incidents opened", backfill=("false", "true"))
        outcomes = ("used", "unknown", "rejected", "ignored")
        self._labels = counter("labels", "Labels read, by outcome", outcome=outcomes)
        meaning = "Updates that labels proposed to the model"
        updates = counter("label_updates", meaning, outcome=("adopted", "refused"))
        self._counts = {
            "updates_adopted": updates.labels("adopted"),
            "updates_refused": updates.labels("refused"),
            "snapshots": counter("snapshots", "Snapshots closed"),
            "late": counter("late_events", "Edges scored well behind the event clock"),
            "evicted": counter("evicted_entries", "Nodes and pairs dropped at the memory limit"),
            "expired": counter("expired_entries", "Nodes and pairs erased for their age"),
            "graphs_evicted": counter("evicted_graphs", "Graphs dropped at the memory limit"),
        }
        self.lost = counter("lost_records", "Offsets that Kafka deleted before they were read")
        self.checkpoints = counter("checkpoints", "Checkpoints", outcome=("stored", "failed"))
        self.recoveries = counter(
            "recoveries", "Times that a fault sent the worker back to restore"
        )
        self._score = histogram("score", "The detector's own scores", _SCORES)
        self._p_value = histogram("p_value", "Calibrated scores", _P_VALUES)
        self._latency = histogram(
            "latency_seconds", "From a record's Kafka timestamp to its score", _SECONDS
        )
        self.memory_limit = gauge("memory_limit_bytes", "The --memory setting")
        self.checkpoint_bytes = gauge("checkpoint_bytes", "The latest checkpoint's size")
        self.checkpoint_pause = gauge(
            "checkpoint_pause_seconds", "How long the latest checkpoint paused scoring"
        )
        self.restore = gauge("restore_seconds", "How long the latest restore took, before replay")
        self.replay = gauge("replay_seconds", "How long the latest replay took")
        self.held = gauge("held_partitions", "Partitions held back for their rejected records")
        self.timeline = Timeline()
        self._lock = Lock()
        self._totals: dict[int, Totals] = {}
        self._reading: dict[int, tuple[int, int]] = {}
        self._values: dict[str, Callable[[], float]] = {}

        def each(name: str) -> list[float]:
            return [getattr(totals, name) for totals in self._totals.copy().values()]

        def reading(index: int) -> int:
            return sum(pair[index] for pair in self._reading.copy().values())

        def event_time_lag() -> float:
            latest = max(each("event_time_s"), default=-math.inf)
            return time.time() - latest if latest > -math.inf else math.nan

        def horizon() -> float:
            return min(filter(math.isfinite, each("horizon_s")), default=math.nan)

        for name, meaning, value in (
            ("slots", "Slots owned; 0 on a standby", lambda: len(self._totals)),
            ("graphs", "Graphs held", lambda: sum(each("graphs"))),
            ("nodes", "Nodes held", lambda: sum(each("nodes"))),
            ("state_bytes", "Memory that the state takes", lambda: sum(each("memory_bytes"))),
            ("buffer_bytes", "Memory that edges waiting their turn take", lambda: reading(1)),
            ("consumer_lag_records", "Offsets not yet committed", lambda: reading(0)),
            ("event_time_lag_seconds", "The wall clock less the latest event time", event_time_lag),
            ("warmup_ratio", "Nothing is flagged below 1", lambda: max([0, *each("warmup")])),
            ("training_loss", "The latest training loss", lambda: mean_known(each("loss"))),
            ("held_labels", "Labelled edges held to learn from", lambda: sum(each("labels"))),
            ("label_horizon_seconds", "How far back a label still finds any edge", horizon),
            ("ready", "1 while /readyz answers 200", lambda: not asked.unready()),
            ("mutes", "Benign verdicts that are muting repeats", asked.mutes),
        ):
            gauge(name, meaning).set_function(value)
            self._values[name] = value
        for name, meaning, read in (
            ("muted_alerts", "Alerts that a mute held back", asked.muted),
            ("rejected_feedback", "Feedback records passed over", asked.rejected_feedback),
        ):
            ReadCounter(f"oddedge_{name}", meaning, read, registry)
        meaning = "A detector flags nothing while its own is below 1"
        warmups = Gauge("oddedge_detector_warmup_ratio", meaning, ["detector"], registry=registry)
        for name in names:
            warmups.labels(name).set_function(partial(self._warmup, name))
        meaning = "Incidents now open, less those marked benign"
        incidents = Gauge("oddedge_open_incidents", meaning, _KIND, registry=registry)
        for kind in product(get_args(Severity), (False, True)):
            incidents.labels(kind[0], str(kind[1]).lower()).set_function(partial(self._open, *kind))

    def glance(self) -> dict[str, Any]:
        """How this worker stands, for the console."""
        names = "slots", "nodes", "warmup_ratio", "consumer_lag_records", "event_time_lag_seconds"
        values = {name: self._values[name]() for name in (*names, *_OF_LABELS)}
        return values | {"unready": self._probes.unready()}

    def count(self, tally: Tally) -> None:
        """Count what a transaction has committed."""
        with self._lock:
            for results, latency_s in tally.results:
                score, flagged = results.score, int(results.flagged.sum())
                highest, total = float(score.max(initial=-math.inf)), float(score.sum())
                self.timeline.add(Point(time.time(), len(score), flagged, highest, total))
                self._flagged.inc(flagged)
                self._score.observe(results.score)
                self._p_value.observe(results.p_value)
                self._latency.observe(latency_s[~np.isnan(latency_s)].clip(min=0))
        for alert in tally.alerts:
            self._alerts.labels(alert.status).inc()
            if alert.status == "opened":
                self._incidents.labels(str(alert.backfill).lower()).inc()
        self._events.labels("scored").inc(tally.scored)
        self._events.labels("skipped").inc(tally.skipped)
        self._events.labels("rejected").inc(tally.rejected)
        for outcome, count in tally.labels.items():
            self._labels.labels(outcome).inc(count)
        for kind, count in tally.findings.items():
            self._findings.labels(*kind).inc(count)

    def show(self, slot: int, totals: Totals) -> None:
        """Take a slot's totals. What its first ones count was done before this worker had it."""
        before, self._totals[slot] = self._totals.get(slot, totals), totals
        for name, counter in self._counts.items():
            counter.inc(max(getattr(totals, name) - getattr(before, name), 0))

    def show_reading(self, slot: int, *, lag: int, buffer_bytes: int) -> None:
        """Take how far behind a slot is, and how much it holds."""
        self._reading[slot] = lag, buffer_bytes

    def forget(self, slot: int) -> None:
        """A slot has gone from this worker."""
        self._totals.pop(slot, None)
        self._reading.pop(slot, None)

    def _warmup(self, name: str) -> float:
        # The shards' one detector has the warm-up of the whole.
        totals = self._totals.copy().values()
        return max((each.warmups.get(name, each.warmup) for each in totals), default=0)

    def _open(self, severity: Severity, backfill: bool) -> int:
        return sum(
            (each.severity, each.backfill) == (severity, backfill)
            and not self._probes.is_quiet(each.id, each.edges)
            for totals in self._totals.copy().values()
            for each in totals.open_incidents
        )


def furthest(warmups: Iterable[Mapping[str, float]]) -> dict[str, float]:
    """Each detector's greatest warm-up in any graph."""
    graphs = [each for each in warmups if each]
    return {name: max(each[name] for each in graphs) for name in graphs[0]} if graphs else {}


def mean_known(values: Sequence[float]) -> float:
    """The mean of those values that are not NaN."""
    known = [value for value in values if not math.isnan(value)]
    return sum(known) / len(known) if known else math.nan
