"""Prepared alerts, and a console or a worker inside the test's own process."""

import json
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from http.client import HTTPConnection
from threading import Event
from urllib.parse import urlencode, urlsplit

import msgspec

from detectors.alerts.alert import Alert, Contact, Party, Profile, Reason
from detectors.alerts.shapes import summarise
from stream.console.api import Console
from stream.kafka.topics import OwnTopics
from stream.runtime.setup import open_client
from stream.serve.endpoints import Endpoints
from stream.serve.metrics import Metrics
from stream.service.worker import Worker
from stream.settings import Settings
from stream.triage.desk import Desk
from tests.support.commands import until

TOKEN = "a-token-that-is-long-enough"
HOSTILE = '<img src=x onerror="window.hit=1"></text><script>hit=1</script>\x1b[2J\n\u202e&id=#?'


def alert(name="scan", node="scanner", *, edges=40, role="src", peers=None, **changes):
    """One node's odd edges, with as many peers."""
    peers = peers or [f"{name}-peer-{number}" for number in range(min(edges, 12))]
    pairs = [(node, peer) if role == "src" else (peer, node) for peer in peers]
    nodes, now = [Party(id=node, role=role, edges=edges, peers=edges)], time.time()
    text = f"{node} contacted about {edges} new peers in 1 min; usually 0"
    usual = [Contact(id=f"usual-{number}", role="dst", edges=9 - number) for number in range(3)]
    counts = {"sent": [5, 7, edges], "received": [1, 0, 1], "odd": [0, 0, edges]}
    fields = {
        "id": name,
        "sequence": 1,
        "status": "opened",
        "merged_into": None,
        "detector": "oddgraph",
        "model_version": "1",
        "shape": "fan_out" if role == "src" else "fan_in",
        "severity": "high",
        "summary": summarise(nodes, edges, 60),
        "first_time": now - 60,
        "last_time": now,
        "edges": edges,
        "evidence": 120.0,
        "nodes": nodes,
        "reasons": [Reason(code="new_targets", node=node, text=text, observed=edges, usual=0)],
        "samples": [
            {"src": src, "dst": dst, "time": now, "score": 12.5, "p_value": 1e-5}
            for src, dst in pairs[:10]
        ],
        "pairs": pairs,
        "profiles": [Profile(id=node, start_time=now - 180, step_s=60, contacts=usual, **counts)],
    }
    return Alert(**fields | changes)


def settings_of(kafka, **given):
    own = {"bootstrap": kafka.bootstrap, "name": kafka.name, "client": "confluent"}
    return Settings(**own | {"http": "127.0.0.1:0"} | given)


def put(kafka, role, *values):
    """Write to the service's alerts or feedback, making the topic if need be."""
    topic = getattr(OwnTopics.of(settings_of(kafka)), role)
    topic.ensure(kafka.client)
    encoded = [each if isinstance(each, bytes) else msgspec.json.encode(each) for each in values]
    with closing(kafka.client.producer(topic.name)) as producer:
        producer.send(topic.name, encoded)
        producer.flush()


class Site:
    """A served console, as a program uses it."""

    def __init__(self, endpoints):
        self.port = urlsplit(endpoints.url).port
        self.url, self._read = f"http://127.0.0.1:{self.port}", endpoints.registry.get_sample_value

    def ask(self, path, body=None, **headers):
        with closing(HTTPConnection("127.0.0.1", self.port, timeout=60)) as connection:
            headers = {name.replace("_", "-"): value for name, value in headers.items()}
            headers = {"Content-Type": "application/json"} | headers
            connection.request("GET" if body is None else "POST", path, body, headers)
            answer = connection.getresponse()
            return answer.status, answer.read().decode()

    def get(self, name, **query):
        def whole():
            status, text = self.ask(f"/api/{name}?{urlencode(query)}")
            assert status == 200, text
            return (data := json.loads(text))["status"]["is_loaded"] and data

        return until(whole)

    def ids(self, **query):
        return [row["id"] for row in self.get("incidents", **query)["rows"]]

    def judge(self, incident, verdict, **more):
        said = json.dumps({"incident": incident, "verdict": verdict} | more)
        status, text = self.ask("/api/feedback", said)
        assert status == 200, text
        return json.loads(text)["verdict"]

    def metric(self, name, **labels):
        return self._read(f"oddedge_{name}", labels)


@contextmanager
def console(kafka, *alerts, **given):
    """A console that scores nothing, as a standby's is."""
    put(kafka, "alerts", *alerts)
    settings = settings_of(kafka, **given)
    OwnTopics.of(settings).feedback.ensure(kafka.client)
    with open_client(settings) as client, closing(Endpoints(settings)) as endpoints:
        desk = Desk(client, settings)
        endpoints.api = Console(settings, desk, Metrics(endpoints.registry), lambda *_: None)
        endpoints.unready, site = None, Site(endpoints)
        site.desk = desk
        with desk.following():
            yield site


@contextmanager
def worker(kafka, **given):
    """The whole service, once it is ready."""
    settings, stop = settings_of(kafka, input=kafka.input, **given), Event()
    with (
        open_client(settings) as client,
        closing(Endpoints(settings)) as endpoints,
        ThreadPoolExecutor() as pool,
    ):
        job = pool.submit(Worker(settings, client, endpoints).run, stop)
        try:
            until(lambda: job.done() or not endpoints.unready)
            yield Site(endpoints)
        finally:
            stop.set()
            job.result()
