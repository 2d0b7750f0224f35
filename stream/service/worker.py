"""A worker: one process in the consumer group, with an owner for each slot that it is given."""

import gc
import logging
import math
import time
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import closing, suppress
from pkgutil import resolve_name
from threading import Event

import numpy as np

from detectors.alerts.alert import Profile
from detectors.graph.batch import EdgeBatch
from detectors.heap import give_back
from detectors.labels.query import Query
from stream.checkpoint.journal import Entry
from stream.checkpoint.store import Store
from stream.console.api import Console
from stream.errors import ClusterError, FencedError, StateError, UnreachableError
from stream.kafka.client import Client, Offsets, has_reached
from stream.kafka.topics import OwnTopics
from stream.runtime.needs import tell_of_labels, tell_of_nodes
from stream.runtime.setup import detector_options, limits, new_pipeline
from stream.serve.endpoints import Endpoints
from stream.serve.metrics import Metrics, Probes
from stream.service.admission import admit
from stream.service.owner import Owner
from stream.service.sinks import outputs
from stream.service.slots import Service
from stream.settings import Settings
from stream.settings.values import size_bytes
from stream.shards.room import crowding
from stream.triage.desk import Desk

_log = logging.getLogger(__name__)
_POLL_S, _RETRY_S, _LOOK_EVERY_S = 0.25, 1, 3
_HANDOVER_S = 5  # well within a session, since kafka-python sends no heartbeat meanwhile
_STUCK_S = 60
_REFUSALS, _REFUSALS_S = 8, 120
_REHEARSED_EDGES = 2000
_STAGE_OWNER = "stream.service.stages:stage_owner"


class Worker:
    """Making it checks everything and disturbs no other worker. :meth:`run` does the work."""

    def __init__(self, settings: Settings, client: Client, endpoints: Endpoints) -> None:
        for check in (detector_options, limits):
            check(settings)
        self._settings, self._client, self._endpoints = settings, client, endpoints
        self._topics = OwnTopics.of(settings)
        store = Store(settings)
        self._desk = desk = Desk(client, settings)
        metrics = Metrics(endpoints.registry, _probes(desk, endpoints), settings.detector)
        metrics.memory_limit.set(size_bytes(settings.memory))
        binding = admit(settings, client, store)
        self._service = Service(settings, client, store, binding, metrics)
        for slot in range(binding.slots):
            with self._service.keeper(slot) as keeper:
                keeper.require_known_format()
        for each in outputs(settings):
            each.ensure(client)
        self._ends = [binding.lanes.offsets(client, "end")]
        self._routed: int | None = None
        self._owners: dict[int, tuple[Owner, Future[None]]] = {}
        self._pool = ThreadPoolExecutor(binding.slots, "owner")
        self._announced: set[int] | None = None
        self._crowded: set[int] | None = None
        self._crowding, self._looked_at = "", -math.inf
        _rehearse(settings)
        # The stages import torch, which a sketch is spared.
        self._new_owner = resolve_name(_STAGE_OWNER) if settings.shards else Owner
        endpoints.api = Console(settings, desk, metrics, self._profile, self._queries)

    def run(self, stop: Event) -> None:
        """Work until ``stop`` is set or, with ``--until-end``, the input ends."""
        _log.info(
            "Joining %s, which scores %s with %s. Its state is in %s. "
            "The console is at %s/, and metrics at %s/metrics",
            self._settings.name,
            self._service.binding.lanes,
            self._settings.detector,
            self._service.store.location,
            *[self._endpoints.url] * 2,
        )
        tell_of_labels(self._settings)
        tell_of_nodes(self._settings, "nodes_topic")
        if shards := self._settings.shards:
            _log.info(
                "Slot 0 routes to %d shards, and slot %d raises the alerts. Labels are not learned",
                *(shards, shards + 1),
            )
        refusals: list[float] = []
        with self._desk.following(), self._pool:
            while not stop.is_set():
                try:
                    self._take_part(stop)
                    _log.info("Stopped, with every result committed")
                    return
                except ClusterError as error:
                    if self._endpoints.unready == "starting":  # it could not even join
                        self._report(error)
                    # A broker that is starting up refuses in many ways, none of which lasts.
                    if not isinstance(error, UnreachableError | FencedError):
                        now = time.monotonic()
                        refusals = [at for at in refusals if now - at < _REFUSALS_S] + [now]
                        if len(refusals) >= _REFUSALS:
                            raise
                self._service.metrics.recoveries.inc()
                self._await_kafka(stop)
                _let_go()  # the error's frames held the old state
        _log.info("Stopped. The next start goes on from the last commit")

    def _take_part(self, stop: Event) -> None:
        """Be a member until the work ends or any of it fails, and then give up every slot."""
        group, slots = self._settings.group_id, set(range(self._service.binding.slots))
        self._announced = None
        with closing(self._client.join(group, self._topics.owners.name, self._release)) as member:
            try:
                while not stop.is_set() and not self._is_finished():
                    if self._is_stuck():  # with no polls, the group soon turns to another worker
                        self._announced, self._endpoints.unready = None, "scoring is stuck"
                        stop.wait(_POLL_S)
                        continue
                    held = member.poll(_POLL_S)
                    if self._reap():
                        _let_go()
                    if held is not None:
                        self._own(held & slots)
                    elif self._announced is not None:
                        self._announced, self._endpoints.unready = None, "rejoining the group"
                    self._look_around()
                self._endpoints.unready = "stopping"
                self._stop_owners()
                # A last checkpoint may take longer than the group waits for a poll.
                while wait([job for _, job in self._owners.values()], _POLL_S).not_done:
                    with suppress(ClusterError):
                        member.poll(0)
                for _, job in self._owners.values():
                    job.result()
            except ClusterError as error:
                self._report(error)
                raise
            finally:
                self._stop_owners()
                wait([job for _, job in self._owners.values()])
                self._owners.clear()

    def _own(self, slots: set[int]) -> None:
        if self._settings.shards and slots - self._owners.keys() and self._is_crowded(slots):
            return
        for slot in slots - self._owners.keys():
            owner = self._new_owner(self._service, slot, self._desk.mute)
            self._owners[slot] = owner, self._pool.submit(owner.run)
        reasons = (owner.unready for slot, (owner, _) in self._owners.items() if slot in slots)
        self._endpoints.unready = next(filter(None, reasons), None)
        if slots != self._announced and not self._endpoints.unready:
            self._announced = slots
            if not slots:
                _log.info("Standing by: another worker has the work")
            elif self._service.binding.slots > 1:
                _log.info("Scoring, as the owner of slots %s", ", ".join(map(str, sorted(slots))))
            else:
                _log.info("Scoring. Alerts go to %s", self._topics.alerts.name)

    def _is_crowded(self, slots: set[int]) -> bool:
        """Shards may hold more than any one worker can. A worker with too many takes no more."""
        if slots != self._crowded:
            if not (reason := crowding(self._service.store, self._service.binding.id, slots)):
                self._crowded = None
                return False
            self._crowded, self._crowding = slots, reason
            _log.warning("Not restoring, but %s", reason)
        self._announced, self._endpoints.unready = None, self._crowding
        return True

    def _profile(self, node: str, graph: str | None) -> Profile | None:
        found = (owner.profile(node, graph) for owner, _ in self._owners.copy().values())
        return next(filter(None, found), None)

    def _queries(self, count: int) -> list[tuple[str, Query]]:
        owners = self._owners.copy().values()
        found = [each for owner, _ in owners for each in owner.queries(count)]
        return sorted(found, key=lambda each: -each[1].worth)[:count]

    def _is_stuck(self) -> bool:
        since = time.monotonic() - _STUCK_S
        return any(
            owner.heard_at < since and not job.done() for owner, job in self._owners.values()
        )

    def _release(self, slots: set[int]) -> None:
        """Let owners commit and checkpoint. If one takes too long, the next will fence it."""
        leaving = [self._owners[slot] for slot in slots & self._owners.copy().keys()]
        for owner, _ in leaving:
            owner.stop.set()
        wait([job for _, job in leaving], _HANDOVER_S)

    def _stop_owners(self) -> None:
        for owner, _ in self._owners.values():
            owner.stop.set()

    def _reap(self) -> bool:
        """Drop the owners that have ended, and say whether there were any."""
        ended = [slot for slot, (_, job) in self._owners.items() if job.done()]
        for slot in ended:
            owner, job = self._owners.pop(slot)
            try:
                job.result()
            except (ClusterError, StateError) as error:
                if not owner.stop.is_set():
                    raise
                _log.warning("Slot %d went to another worker unfinished: %s", slot, error)
        return bool(ended)

    def _look_around(self) -> None:
        """An owner notices when Kafka goes. A worker that has none must ask."""
        if not self._owners and time.monotonic() - self._looked_at >= _LOOK_EVERY_S:
            self._client.describe(self._topics.owners.name)
            self._looked_at = time.monotonic()

    def _report(self, error: ClusterError) -> None:
        is_away = isinstance(error, UnreachableError)
        self._endpoints.unready = "Kafka does not answer" if is_away else "rejoining the group"
        then = "Waiting for it" if is_away else "Rejoining the group"
        _log.warning("%s. %s, to go on from the last commit", error, then)

    def _await_kafka(self, stop: Event) -> None:
        binding = self._service.binding
        while not stop.wait(_RETRY_S):
            with suppress(ClusterError):
                self._service.require_current()
                binding.require_stream(self._client, self._settings)
                for each in outputs(self._settings):
                    each.ensure(self._client)
                self._endpoints.unready = "rejoining the group"
                return

    def _is_finished(self) -> bool:
        """Whether every slot, here or in another worker, has committed all that it was to read."""
        if not self._settings.until_end or self._announced is None or self._endpoints.unready:
            return False
        if self._settings.shards:
            return self._is_judged()
        slots = range(self._service.binding.slots)
        for slot in slots:
            if slot == len(self._ends):  # slot 0 is done, so all that the others need is written
                ends = self._client.offsets(self._topics.graphs.name, slots[:-1], "written")
                self._ends += [{each: ends[each]} for each in slots[:-1]]
            if self._ends[slot] and not self._has_reached(slot, self._ends[slot]):
                return False
            self._ends[slot] = {}
        return True

    def _is_judged(self) -> bool:
        """The shards' work is done when the judge has had every edge that the router had sent."""
        if self._routed is None and self._has_reached(0, self._ends[0]):
            self._routed = self._last(0).edges
        judge = self._service.binding.slots - 1
        return self._routed is not None and self._last(judge).edges >= self._routed

    def _has_reached(self, slot: int, end: Offsets) -> bool:
        if slot in self._owners:
            if self._owners[slot][0].owes_labels:
                return False
            committed = self._owners[slot][0].committed or {}
        else:
            committed = self._last(slot).offsets
        return has_reached(committed, end)

    def _last(self, slot: int) -> Entry:
        return (self._service.journal(slot).last() or self._service.start(slot)).entry


def _let_go() -> None:
    """A worker that has lost slots should shrink by their state."""
    gc.collect()
    give_back()


def _probes(desk: Desk, endpoints: Endpoints) -> Probes:
    return Probes(
        unready=lambda: endpoints.unready,
        is_quiet=desk.verdicts.is_quiet,
        mutes=lambda: len(desk.verdicts.mutes()),
        muted=lambda: desk.muted,
        rejected_feedback=lambda: desk.verdicts.rejected,
    )


def _rehearse(settings: Settings) -> None:
    """Load the detector and its kernels now, so that taking over does not wait for them."""
    numbers = np.arange(_REHEARSED_EDGES)
    batch = EdgeBatch.of(numbers.astype(str), numbers // 2, numbers)
    settings = settings.model_copy(update={"shards": settings.shards and 2})
    new_pipeline(settings, limits(settings)).process(batch)
