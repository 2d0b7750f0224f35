"""``oddedge demo``: feed the service, print its alerts, and mark them against what was planted."""

import math
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from dataclasses import dataclass, field
from itertools import count
from tempfile import TemporaryDirectory
from threading import Event

import numpy as np
import polars as pl

from detectors.alerts.alert import Alert
from stream.demo.broker import CLIENT_PROPERTIES, embedded_broker
from stream.demo.traffic import Network
from stream.kafka.client import Client
from stream.kafka.topics import DAY_S, OwnTopics
from stream.runtime.follow import describe, follow
from stream.runtime.outputs import json_records
from stream.runtime.setup import open_client
from stream.serve.endpoints import Endpoints
from stream.service.worker import Worker
from stream.settings import Settings
from stream.settings.events import MAPPING

_TOPIC = "events"
_EVENTS_PER_S, _HISTORY_S = 1000, 30
_FIRST_INCIDENT_S, _INCIDENT_EVERY_S, _LATER_EVERY_S = 1, 6, 20
_DEFAULT_S, _DRAIN_S = 60, 30


@dataclass
class Scoreboard:
    """The incidents planted, and the planted ones that each alerted incident quotes."""

    planted: set[str] = field(default_factory=set)
    quoted: dict[str, set[str]] = field(default_factory=dict)

    def mark(self, alert: Alert) -> None:
        """Take note of an alert."""
        ids = {sample["id"] for sample in alert.samples if sample["id"]}
        self.quoted.setdefault(alert.id, set()).update(ids)

    def __str__(self) -> str:
        caught = set().union(*self.quoted.values())
        false = sum(not ids for ids in self.quoted.values())
        return (
            f"Caught {len(caught)} of {len(self.planted)} planted incidents. False alerts: {false}"
        )


def demo(settings: Settings, stop: Event) -> None:
    """Run until the time is up or ``stop`` is set."""
    seconds = settings.seconds or (math.inf if sys.stdout.isatty() else _DEFAULT_S)
    own = OwnTopics.of(settings)
    with ExitStack() as stack:
        endpoints = stack.enter_context(closing(Endpoints(settings)))
        topics = _TOPIC, *(topic.name for topic in own)
        bootstrap = stack.enter_context(embedded_broker(topics))
        folder = stack.enter_context(TemporaryDirectory(prefix="oddedge-demo-"))
        ours = Settings(id="id", bootstrap=bootstrap, input=(_TOPIC,), state_dir=folder)
        fixed = {*MAPPING, *ours.model_fields_set, "until_end", "from_", "inputs", "step_over"}
        fixed.add("shards")  # the embedded broker has no real transactions
        settings = settings.model_copy(update=ours.model_dump(include=fixed))
        if "incidents_per_day" not in settings.model_fields_set:  # as many as it plants
            settings = settings.model_copy(update={"incidents_per_day": DAY_S / _LATER_EVERY_S})
        _say(f"Broker:  {bootstrap}  (topics {_TOPIC} and {own.alerts.name})")
        _say(f"Console: {endpoints.url}/")
        _say(f"Metrics: {endpoints.url}/metrics")
        worker, feeder, watcher = (
            stack.enter_context(open_client(settings, **CLIENT_PROPERTIES[settings.client]))
            for _ in range(3)
        )
        service = Worker(settings, worker, endpoints)
        board, fed = Scoreboard(), Event()
        with ThreadPoolExecutor() as pool:
            jobs = [pool.submit(service.run, fed), pool.submit(_watch, watcher, settings, fed)]
            for job in jobs:
                job.add_done_callback(lambda _: stop.set())
            try:
                _feed(feeder, settings, endpoints, board, seconds, stop)
            finally:
                fed.set()
            for job in jobs:
                job.result()
        for alert in follow(watcher, settings, Event(), until_end=True):
            board.mark(alert)
        _say(str(board))


def _watch(client: Client, settings: Settings, stop: Event) -> None:
    for alert in follow(client, settings, stop, until_end=False):
        _say(f"ALERT    {describe(alert)}")


def _feed(
    client: Client,
    settings: Settings,
    endpoints: Endpoints,
    board: Scoreboard,
    seconds: float,
    stop: Event,
) -> None:
    network, sent = Network(settings.seed), 0
    with closing(client.producer(_TOPIC)) as producer:

        def send(edges: pl.DataFrame, start_s: float, stop_s: float) -> None:
            nonlocal sent
            times = np.linspace(start_s, stop_s, len(edges), endpoint=False).round(3)
            producer.send(_TOPIC, json_records(edges.with_columns(time=times)), [b""] * len(edges))
            producer.flush()
            sent += len(edges)

        def wait_for_service() -> None:
            deadline = time.monotonic() + _DRAIN_S
            read = endpoints.registry.get_sample_value
            while time.monotonic() < deadline:
                if (read("oddedge_events_total", {"outcome": "scored"}) or 0) >= sent:
                    return
                time.sleep(0.05)

        _say(f"Warming up on {_HISTORY_S * _EVENTS_PER_S:,} ordinary events")
        now = time.time()
        send(network.mix(_HISTORY_S * _EVENTS_PER_S, None, ""), now - _HISTORY_S, now)
        wait_for_service()
        _say(f"Sending {_EVENTS_PER_S:,} events a second. Ctrl-C stops")
        started = time.time()
        for second in count():
            if second >= seconds or stop.wait(started + second - time.time()):
                break
            every_s = _INCIDENT_EVERY_S if second < _DEFAULT_S else _LATER_EVERY_S
            planted = network.plant(apart=True) if second % every_s == _FIRST_INCIDENT_S else None
            mark = f"planted-{second}"
            if planted:
                board.planted.add(mark)
                _say(f"planted  {planted.story}")
            edges = network.mix(_EVENTS_PER_S, planted, mark)
            send(edges, started + second - 1, started + second)
        wait_for_service()


def _say(line: str) -> None:
    print(f"{line}\n", end="", flush=True)  # one write, so that threads do not interleave
