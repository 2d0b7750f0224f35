"""The service's Prometheus metrics. No label holds a node id, so the series are few and fixed."""

import math
from collections.abc import Iterator, Sequence
from typing import get_args

import numpy as np
from prometheus_client import CollectorRegistry, Counter, Gauge, ProcessCollector
from prometheus_client.core import HistogramMetricFamily
from prometheus_client.registry import Collector
from prometheus_client.utils import floatToGoString

from detectors.alerts.alert import AlertStatus
from detectors.compiled import Doubles
from detectors.pipeline import Pipeline, Results

_SCORES = (-10, -3, -1, -0.3, 0, 0.3, 1, 3, 10, 30, 100, 1e3, 1e4, 1e6, 1e8)
_P_VALUES = (1e-6, 1e-5, 1e-4, 0.001, 0.01, 0.05, 0.1, 0.25, 0.5, 0.75)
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


class Metrics:
    """Every metric, in a registry of its own."""

    def __init__(self, registry: CollectorRegistry) -> None:
        def counter(name: str, meaning: str, **label: Sequence[str]) -> Counter:
            metric = Counter(f"oddedge_{name}", meaning, list(label), registry=registry)
            for values in label.values():
                for value in values:
                    metric.labels(value)
            return metric

        def gauge(name: str, meaning: str, start: float = 0) -> Gauge:
            metric = Gauge(f"oddedge_{name}", meaning, registry=registry)
            metric.set(start)
            return metric

        def histogram(name: str, meaning: str, bounds: Sequence[float]) -> ColumnHistogram:
            return ColumnHistogram(f"oddedge_{name}", meaning, bounds, registry)

        ProcessCollector(registry=registry)
        outcomes = ("scored", "skipped", "rejected")
        self._events = counter("events", "Records read, by outcome", outcome=outcomes)
        self._flagged = counter("flagged_edges", "Edges flagged")
        self.alerts = counter("alerts", "Alerts published, by status", status=get_args(AlertStatus))
        self._snapshots = counter("snapshots", "Snapshots closed")
        self._score = histogram("score", "The detector's own scores", _SCORES)
        self._p_value = histogram("p_value", "Calibrated scores", _P_VALUES)
        self._latency = histogram(
            "latency_seconds", "From a record's Kafka timestamp to its score", _SECONDS
        )
        self.consumer_lag = gauge("consumer_lag_records", "Offsets of the input not yet scored")
        self._event_time_lag = gauge(
            "event_time_lag_seconds", "The wall clock less the latest event time", math.nan
        )
        self._incidents = gauge("open_incidents", "Incidents now open")
        self._nodes = gauge("nodes", "Nodes held")
        self._warmup = gauge("warmup_ratio", "From 0 to 1; nothing is flagged below 1")
        self._loss = gauge("training_loss", "The latest training loss", math.nan)
        self._snapshots_counted = 0

    def count(self, outcome: str, records: int) -> None:
        """Count records as scored, skipped or rejected."""
        self._events.labels(outcome).inc(records)

    def observe(self, results: Results, latency_s: Doubles) -> None:
        """Count scored edges."""
        self.count("scored", len(results.score))
        self._flagged.inc(int(results.flagged.sum()))
        self._score.observe(results.score)
        self._p_value.observe(results.p_value)
        self._latency.observe(latency_s[~np.isnan(latency_s)].clip(min=0))

    def refresh(self, pipeline: Pipeline, now_s: float) -> None:
        """Copy the pipeline's state into the gauges."""
        status = pipeline.status()
        self._snapshots.inc(status.snapshots - self._snapshots_counted)
        self._snapshots_counted = status.snapshots
        self._incidents.set(pipeline.open_incidents)
        self._nodes.set(status.nodes)
        self._warmup.set(status.warmup)
        self._loss.set(status.loss)
        if (event_time_s := pipeline.event_time_s) is not None:
            self._event_time_lag.set(now_s - event_time_s)
