"""The console's data, and who may have it."""

import json
import time
from contextlib import closing

import msgspec
import pytest

from detectors.alerts.alert import Party
from stream.kafka.topics import OwnTopics
from tests.support.cluster import Kafka
from tests.support.commands import until
from tests.support.triage import TOKEN, alert, console, put, settings_of

VERDICT = json.dumps({"incident": "scan", "verdict": "benign"})


@pytest.fixture(scope="module")
def shared(bootstrap):
    with closing(Kafka(bootstrap, "confluent")) as kafka:
        put(kafka, "alerts", alert())
        yield kafka
        assert kafka.output("feedback") == []  # every test that uses it is refused


def test_the_list_has_the_open_and_severe_first_and_can_be_searched(fast_kafka):
    now = time.time()
    alerts = [
        alert("old-grave", "Host-A", severity="critical", last_time=now - 500),
        alert("new-grave", "host-b", severity="critical", last_time=now - 400),
        alert("mild", "host-c", severity="low", last_time=now - 100, peers=["far"]),
        alert("over", "host-d", severity="critical", last_time=now - 60),
        b"not an alert",
        alert("over", "host-d", severity="critical", status="closed", sequence=2),
        alert("joined", "host-e", status="merged", merged_into="mild"),
    ]
    with console(fast_kafka, *alerts) as site:
        assert site.ids() == ["new-grave", "old-grave", "mild", "over"]
        assert site.ids(order="newest") == ["over", "mild", "new-grave", "old-grave"]
        assert site.ids(view="open") == ["new-grave", "old-grave", "mild"]
        assert (site.ids(q="host-a"), site.ids(q="far"), site.ids(q="z")) == (
            ["old-grave"],
            ["mild"],
            [],
        )
        assert [row["id"] for row in site.get("node", id="far")["rows"]] == ["mild"]
        assert site.get("node", id="host")["rows"] == []
        assert [step["status"] for step in site.get("incident", id="over")["steps"]] == [
            "opened",
            "closed",
        ]

        put(fast_kafka, "alerts", *(alert(f"more-{number}") for number in range(120)))
        until(lambda: site.get("incidents")["total"] == 124)
        pages = [site.ids(page=page) for page in range(3)]
        assert [*map(len, pages)] == [50, 50, 24]
        assert len({name for page in pages for name in page}) == 124


def test_every_console_shows_what_any_worker_committed_and_nothing_else(fast_kafka):
    own = OwnTopics.of(settings_of(fast_kafka))
    with console(fast_kafka, alert("first")) as one, console(fast_kafka) as other:
        topic, client = own.alerts.name, fast_kafka.client
        with closing(client.transactions(fast_kafka.name, fast_kafka.name, topic)) as crashed:
            crashed.send(topic, [msgspec.json.encode(alert("aborted"))])
            crashed.flush()
        client.transactions(fast_kafka.name, fast_kafka.name, topic).close()
        put(fast_kafka, "alerts", alert("second"))
        one.judge("second", "confirmed", by="ops")
        until(lambda: other.ids(view="confirmed") == ["second"])
        until(lambda: one.ids() == other.ids() == ["second", "first"])
    with console(fast_kafka) as restarted:
        assert restarted.ids() == ["second", "first"]
        assert restarted.get("incident", id="second")["verdict"]["by"] == "ops"


@pytest.mark.parametrize(
    "change",
    [{"edges": 241}, {"nodes": [*alert().nodes, Party(id="new", role="src", edges=30, peers=30)]}],
    ids=["size", "node"],
)
def test_a_benign_incident_that_escalates_is_open_again(fast_kafka, change):
    with console(fast_kafka, alert()) as site:
        shown = site.get("incident", id="scan")["scope"]
        assert site.judge("scan", "benign", scope=shown)["scope"] == shown
        assert site.ids(view="open") == []
        assert site.desk.verdicts.is_quiet("scan", 40)
        update = alert(sequence=2, status="updated", **change)
        assert not site.desk.mute(update)
        assert not site.desk.verdicts.is_quiet("scan", update.edges)
        put(fast_kafka, "alerts", update)
        (row,) = until(lambda: site.get("incidents", view="open")["rows"])
        assert row["verdict"] == "escalated"


def test_on_loopback_another_site_and_a_bad_request_are_refused(shared):
    with console(shared) as site:
        assert site.ask("/")[0] == site.ask("/api/incidents", Host="localhost:1")[0] == 200
        for headers in (
            {"Host": f"rebound.test:{site.port}"},
            {"Host": "127.0.0.1.rebound.test"},
            {"Origin": "http://other.test"},
            {"Origin": "null"},
            {"Origin": "http://127.0.0.1:1"},
            {"Sec_Fetch_Site": "same-site"},
        ):
            assert site.ask("/api/incidents", **headers)[0] == 403
            assert site.ask("/api/feedback", VERDICT, **headers)[0] == 403
        assert site.ask("/api/feedback", VERDICT, Content_Type="text/plain")[0] == 415
        for path, body, status in (
            ("/api/feedback", "{", 400),
            ("/api/feedback", VERDICT.replace("benign", "fine"), 400),
            ("/api/feedback", VERDICT.replace("}", ', "mute_for": "soon"}'), 400),
            ("/api/feedback", VERDICT.replace("scan", "none"), 404),
            ("/api/incidents?view=some", None, 400),
            ("/../access.py", None, 404),
        ):
            assert site.ask(path, body)[0] == status


@pytest.mark.parametrize(("token", "refusal"), [(None, 403), (TOKEN, 401)])
def test_beyond_loopback_only_metrics_and_health_are_open(shared, token, refusal):
    with console(shared, http="0.0.0.0:0", token=token) as site:
        for path in ("/metrics", "/healthz", "/readyz"):
            status, text = site.ask(path, Host="worker.test")
            assert (status, "scanner" in text) == (200, False)
        for headers in ({}, {"Authorization": "Bearer wrong"}, {"Authorization": "Bearer None"}):
            for path in ("/", "/api/incidents", f"/api/mutes?token={TOKEN}"):
                status, text = site.ask(path, **headers)
                assert (status, "scanner" in text) == (refusal, False)
            assert site.ask("/api/feedback", VERDICT, **headers)[0] == refusal
        right = {"Authorization": f"Bearer {TOKEN}", "Host": "worker.test"}
        if token:
            until(lambda: "scanner" in site.ask("/api/incidents", **right)[1])
        else:
            assert "ODDEDGE_TOKEN" in site.ask("/api/incidents", **right)[1]
