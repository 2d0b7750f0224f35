"""`oddedge alerts` to a webhook and to a real Alertmanager."""

import json
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from operator import itemgetter

import pytest

from stream.runtime.setup import open_client
from stream.triage.forward import Forwarder, destination
from stream.triage.scopes import Scope
from tests.support.broker import free_port, listening
from tests.support.commands import get, until
from tests.support.triage import HOSTILE, alert, put, settings_of


class Hook(BaseHTTPRequestHandler):
    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        status = self.server.answer(body)
        self.server.heard.append((body["id"], status, self.headers))
        if status:  # or else it hangs up
            self.send_response(status)
            self.send_header("Location", "/elsewhere")
            self.end_headers()

    def log_message(self, *_):
        pass


@pytest.fixture
def hook():
    with ThreadingHTTPServer(("127.0.0.1", 0), Hook) as server:
        server.heard, server.answer = [], lambda _: 200
        server.url = f"http://127.0.0.1:{server.server_port}/key-in-the-path"
        server.accepted = lambda: [name for name, status, _ in server.heard if status == 200]
        threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
        yield server
        server.shutdown()


@contextmanager
def forwarding(kafka, **given):
    settings, stop = settings_of(kafka, **given), threading.Event()
    with open_client(settings) as client, ThreadPoolExecutor() as pool:
        job = pool.submit(Forwarder(client, settings, destination(settings), stop).run)
        try:
            yield
        finally:
            stop.set()
            job.result()


def test_a_webhook_gets_every_alert_in_order_through_faults_and_restarts(
    kafka, client_name, hook, caplog
):
    given = {"secret_webhook": hook.url, "authorization": "Bearer hush", "client": client_name}
    faults = iter([503, None, 302])
    hook.answer = lambda body: next(faults, 200) if body["id"] == "b" else 200
    put(kafka, "alerts", alert("a"), alert("b"), b"not an alert", alert("c"))
    with forwarding(kafka, **given):
        until(lambda: hook.accepted() == ["a", "b", "c"])
        hook.answer = lambda body: 500
        put(kafka, "alerts", alert("d"), alert("e"))
        until(lambda: hook.heard[-1][0] == "d")
    put(kafka, "alerts", alert("f"))
    hook.answer = lambda body: 200
    with forwarding(kafka, **given):
        until(lambda: "f" in hook.accepted())
    assert hook.accepted() == list("abcdef")
    for name, _, headers in hook.heard:
        assert (headers["Idempotency-Key"], headers["Authorization"]) == (
            f"{name}-1",
            "Bearer hush",
        )
    assert "answered 503" in caplog.text
    assert not any(secret in caplog.text for secret in ("hush", "key-in-the-path"))


def test_a_killed_forwarder_sends_again_what_was_not_accepted(fast_kafka, hook, command):
    flags = ["alerts", "--webhook", hook.url, *fast_kafka.flags, "--name", fast_kafka.name]
    put(fast_kafka, "alerts", alert("a"), alert("b"), alert("c"))
    hook.answer = lambda body: 200 if body["id"] == "a" else 503
    with subprocess.Popen([sys.executable, "-m", "stream", *flags]) as process:
        try:
            until(lambda: len(hook.heard) > 1)
        finally:
            process.kill()
    status, _, error = command(*flags, "--until-end", "--connect-timeout-s", 1)
    assert (status, "answered 503. The next run goes on from here" in error) == (1, True)
    hook.answer = lambda body: 200
    assert command(*flags, "--until-end").status == command(*flags, "--until-end").status == 0
    assert hook.accepted() in (list("abc"), list("aabc"))


def test_a_new_receiver_can_start_from_now(fast_kafka, hook, command):
    flags = ["alerts", *fast_kafka.flags, "--name", fast_kafka.name, "--until-end"]
    flags += ["--webhook", hook.url, "--from", "latest"]
    for name in ("old", "new"):
        put(fast_kafka, "alerts", alert(name))
        assert command(*flags).status == 0
    assert hook.accepted() == ["new"]
    assert "give one of" in command(*flags, "--alertmanager", hook.url).error


def test_a_real_alertmanager_follows_the_incidents(fast_kafka, program, tmp_path, monkeypatch):
    port = free_port()
    url = f"http://127.0.0.1:{port}"
    config = {"route": {"receiver": "nobody"}, "receivers": [{"name": "nobody"}]}
    (tmp_path / "config.yml").write_text(json.dumps(config))
    flags = ["--config.file=config.yml", "--storage.path=data", "--cluster.listen-address="]
    flags += [f"--web.listen-address=127.0.0.1:{port}", "--log.level=error"]

    @contextmanager
    def alertmanager():
        with subprocess.Popen(
            [program("prometheus-alertmanager"), *flags], cwd=tmp_path
        ) as process:
            try:
                until(lambda: listening(port))
                yield
            finally:
                process.kill()

    def firing():
        return json.loads(get(f"{url}/api/v2/alerts")[1])

    def fires(*expected):
        key = itemgetter("incident", "severity")
        until(lambda: sorted(key(each["labels"]) for each in firing()) == [*expected])

    monkeypatch.setattr("stream.triage.alertmanager._LEAST_FIRING_S", 0)
    given = {"alertmanager": url, "console_url": "https://console.test"}
    over = alert("history"), alert("history", status="closed", sequence=2)
    put(fast_kafka, "alerts", *over, alert("flood", HOSTILE), alert())
    put(fast_kafka, "feedback")
    with forwarding(fast_kafka, **given), alertmanager():  # which is not yet up at the first try
        fires(("flood", "high"), ("scan", "high"))
        (flood,) = (each for each in firing() if each["labels"]["incident"] == "flood")
        assert flood["generatorURL"] == "https://console.test/#/incident?id=flood"
        assert flood["annotations"]["summary"].isprintable()
        put(fast_kafka, "alerts", alert(sequence=2, status="updated", severity="critical"))
        fires(("flood", "high"), ("scan", "critical"))
        scope = Scope(shape="fan_out", nodes=["scanner"], max_edges=100)
        put(fast_kafka, "feedback", {"incident": "scan", "verdict": "benign", "scope": scope})
        fires(("flood", "high"))
    with alertmanager(), forwarding(fast_kafka, **given):  # both have restarted
        fires(("flood", "high"))
        escalation = alert(sequence=3, status="updated", severity="critical", edges=500)
        put(fast_kafka, "alerts", escalation, alert("flood", status="closed", sequence=2))
        fires(("scan", "critical"))
