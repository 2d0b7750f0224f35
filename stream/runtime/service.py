"""``oddedge run``: events in from Kafka, alerts out, metrics served.

Outputs are flushed before input offsets are committed, so a crash can repeat a result but not
lose one. State lives in memory, and a restart rebuilds it from the input that Kafka retains.
"""

import logging
import time
from contextlib import ExitStack, closing
from threading import Event

from detectors.alerts.alert import Alert
from detectors.alerts.suspects import QUIET_S
from stream.errors import ClusterError, InputError, SettingsError, UnreachableError
from stream.ingest.fields import Fields
from stream.kafka.client import Client, Offsets
from stream.kafka.topics import OwnTopics, existing
from stream.runtime.mapping import MappingCheck
from stream.runtime.reader import Intake, Reader
from stream.runtime.setup import build_pipeline, detector_options
from stream.runtime.sinks import Sinks
from stream.serve.endpoints import Endpoints
from stream.serve.metrics import Metrics
from stream.settings import Settings

_log = logging.getLogger(__name__)
_COMMIT_EVERY_S, _REPORT_EVERY_S = 1, 30


class Service:
    """One worker on one topic. Making it checks everything; :meth:`run` does the work."""

    def __init__(
        self, settings: Settings, topic: str, client: Client, endpoints: Endpoints
    ) -> None:
        own = OwnTopics.of(settings.name)
        if topic in (own.alerts.name, own.rejected.name, own.scores.name):
            raise SettingsError(f"{topic} is an output of this service, so it cannot be its input")
        detector_options(settings)
        self._settings, self._topic, self._fields = settings, topic, Fields.of(settings)
        self._client, self._endpoints = client, endpoints
        self._mapping = MappingCheck(settings)
        self._metrics = Metrics(endpoints.registry)
        self._topic_id, partitions = existing(
            client, topic, "Check --input, or create it; `oddedge publish` does"
        )
        self._first = client.offsets(topic, partitions, end=False)
        self._end = client.offsets(topic, partitions, end=True)
        with ExitStack() as stack:
            self._consumer = stack.enter_context(closing(client.consumer(topic, settings.name)))
            self._mapping.sample(self._consumer, self._first, self._end)
            self._committed = self._resume_at(self._consumer.committed(partitions))
            self._sinks = stack.enter_context(closing(Sinks(client, settings)))
            self._pipeline = build_pipeline(settings)
            self._connections = stack.pop_all()
        self._last_edge_at = self._reported_at = time.monotonic()
        self._warm = False

    def run(self, stop: Event) -> None:
        """Score until ``stop`` is set or, with ``--until-end``, the input ends."""
        with self._connections:
            if self._committed != self._first:
                self._rebuild(stop)
            if not stop.is_set():
                self._serve(stop)

    def _resume_at(self, committed: Offsets) -> Offsets:
        start = dict(self._first)
        for partition, at in committed.items():
            if at > self._end[partition]:
                _log.warning(
                    "Partition %d now ends before offset %d, so it is read anew", partition, at
                )
            elif at < start[partition]:
                gap = start[partition] - at
                _log.warning("Kafka deleted %d unread records of partition %d", gap, partition)
            else:
                start[partition] = at
        return start

    def _reader(self, start: Offsets, end: Offsets, *, follows: bool) -> Reader:
        return Reader(
            self._consumer, self._topic, self._fields, start=start, end=end, follows=follows
        )

    def _rebuild(self, stop: Event) -> None:
        """Go over what an earlier run scored, publishing nothing."""
        reader = self._reader(self._first, self._committed, follows=False)
        _log.info("Rebuilding state from the %s records read before", f"{reader.lag:,}")
        while not reader.done and not stop.is_set():
            self._endpoints.unready = f"rebuilding state: {reader.lag:,} records to go"
            if (edges := reader.read().edges) is not None:
                self._pipeline.process(self._fields.batch(edges))
            self._metrics.refresh(self._pipeline, time.time())
        self._pipeline.close_incidents()

    def _serve(self, stop: Event) -> None:
        reader = self._reader(self._committed, self._end, follows=not self._settings.until_end)
        _log.info(
            "Scoring %s with %s. Alerts go to %s; metrics are at %s/metrics",
            self._topic,
            self._settings.detector,
            self._sinks.topics.alerts.name,
            self._endpoints.url,
        )
        self._endpoints.unready = None
        self._last_edge_at = checked_at = time.monotonic()
        while not reader.done and not stop.is_set():
            if self._endpoints.unready:
                stop.wait(_COMMIT_EVERY_S)
            else:
                self._take(reader.read())
            if time.monotonic() - checked_at >= _COMMIT_EVERY_S and not stop.is_set():
                self._check_in(reader)
                checked_at = time.monotonic()
            self._metrics.consumer_lag.set(reader.lag)
            self._metrics.refresh(self._pipeline, time.time())
        self._endpoints.unready = "stopping"
        self._publish(self._pipeline.close_incidents())
        self._commit(reader)
        _log.info("Stopped, with every result published")

    def _take(self, intake: Intake) -> None:
        self._mapping.watch(intake)
        self._sinks.rejected(intake.rejected)
        self._metrics.count("rejected", len(intake.rejected))
        self._metrics.count("skipped", intake.skipped)
        if intake.edges is None:
            return
        results = self._pipeline.process(self._fields.batch(intake.edges))
        self._metrics.observe(results, time.time() - intake.edges["produced"].to_numpy())
        self._publish(results.alerts)
        self._sinks.scores(intake.edges, results)
        self._last_edge_at = time.monotonic()

    def _publish(self, alerts: list[Alert]) -> None:
        self._sinks.alerts(alerts)
        for alert in alerts:
            self._metrics.alerts.labels(alert.status).inc()

    def _commit(self, reader: Reader) -> None:
        self._sinks.flush()
        if (offsets := reader.offsets) != self._committed and not self._mapping.in_doubt:
            self._consumer.commit(offsets)
            self._committed = offsets

    def _look_ahead(self, reader: Reader) -> None:
        try:
            found = self._client.describe(self._topic)
            if found and found.id == self._topic_id:
                reader.look_ahead(self._client, found.partitions)
                return
        except ClusterError as error:
            # A broker that is starting up refuses in many ways, none of which lasts.
            raise UnreachableError(str(error)) from error
        raise InputError(
            f"the topic {self._topic} has been deleted. Once it exists again, start the service "
            "again, and it will read the new topic from its beginning"
        )

    def _check_in(self, reader: Reader) -> None:
        """Commit, and see how things stand. While Kafka is away the service waits, unready."""
        try:
            self._look_ahead(reader)
            self._commit(reader)
        except UnreachableError as error:
            if not self._endpoints.unready:
                _log.warning("%s. Waiting for it", error)
            self._endpoints.unready = "Kafka does not answer"
            return
        if self._endpoints.unready:
            _log.info("Kafka answers again")
            self._endpoints.unready = None
        now = time.monotonic()
        if self._pipeline.open_incidents and not reader.lag and now - self._last_edge_at > QUIET_S:
            self._publish(self._pipeline.close_incidents())
        self._report_warmup(now)

    def _report_warmup(self, now: float) -> None:
        warmup = self._pipeline.status().warmup
        if warmup == 1 and not self._warm:
            self._warm = True
            _log.info("Warm-up is over")
        elif not self._warm and self._last_edge_at > self._reported_at < now - _REPORT_EVERY_S:
            self._reported_at = now
            _log.info("Warm-up is %d%% done; it takes a few thousand edges", 100 * warmup)
