"""``python -m stream.demo.feed``: the demo's traffic, live and without end, to a real topic.

Its settings come from ``ODDEDGE_*`` variables, ``ODDEDGE_CONFIG`` among them.
"""

import os
import signal
import sys
import time
from contextlib import closing, suppress
from itertools import count
from threading import Event

import numpy as np

from detectors.errors import OddedgeError
from stream.demo.traffic import Network
from stream.errors import SettingsError
from stream.kafka.client import connect
from stream.kafka.cluster import Cluster
from stream.kafka.topics import OwnTopics, existing
from stream.settings import Settings
from stream.settings.sources import load

_EVENTS_PER_S = 500
_FIRST_INCIDENT_S, _INCIDENT_EVERY_S = 60, 180


def feed(settings: Settings, stop: Event) -> None:
    """Send a second's events each second, with an incident every three minutes."""
    if len(settings.topics) != 1:
        raise SettingsError("name one topic of events in ODDEDGE_INPUT")
    (topic,), network = settings.topics, Network(settings.seed)
    cluster = Cluster.of(settings, OwnTopics.of(settings).journal.name, {})
    with closing(connect(settings.client, cluster)) as client:
        existing(client, topic, "Create it first")
        with closing(client.producer(topic)) as producer:
            for second in count():
                is_due = second % _INCIDENT_EVERY_S == _FIRST_INCIDENT_S
                if planted := network.plant() if is_due else None:
                    print(f"planted  {planted.story}", flush=True)
                edges, now = network.mix(_EVENTS_PER_S, planted, "").drop("id"), time.time()
                edges = edges.with_columns(time=np.linspace(now - 1, now, len(edges)).round(3))
                producer.send(topic, edges.write_ndjson().encode().splitlines())
                producer.flush()
                if stop.wait(now + 1 - time.time()):
                    return


if __name__ == "__main__":
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        with suppress(KeyboardInterrupt):
            feed(load({}, os.environ, None), Event())
    except OddedgeError as error:
        sys.exit(f"oddedge: {error}")
