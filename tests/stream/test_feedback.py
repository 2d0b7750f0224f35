"""Feedback from the console, the commands and the topic, on Apache Kafka."""

import io
import json
import time

import numpy as np
import pytest

from stream.demo.traffic import Network, Planted
from stream.runtime.outputs import json_records
from tests.support.commands import until
from tests.support.streams import START
from tests.support.triage import HOSTILE, alert, console, put, worker

DAY = 86_400


class Traffic:
    """Ten edges a second, with scans far enough apart that each closes before the next."""

    def __init__(self, kafka):
        self._kafka, self._network, self._sent = kafka, Network(0), 0
        self._scored, self._firsts = 0, {}
        kafka.create()
        self._send(self._network.mix(12_000, None, ""))

    def scan(self, site, *nodes, targets=60, quiet_edges=3500):
        """Gives the alerts that opened meanwhile."""
        before = len(self._kafka.output("alerts"))
        for node in nodes:
            peers = [f"new-{self._sent}-{number}" for number in range(targets)]
            self._send(self._network.mix(200, Planted("", [node] * targets, peers), ""))
        self._send(self._network.mix(quiet_edges, None, ""))
        first = self._firsts.setdefault(site, self._scored)
        until(lambda: first + site.metric("events_total", outcome="scored") == self._sent)
        self._scored = self._sent
        later = self._kafka.output("alerts")[before:]
        return [each for each in later if each["status"] == "opened"]

    def _send(self, edges):
        times = START + (self._sent + np.arange(len(edges))) / 10
        self._kafka.send(json_records(edges.drop("id").with_columns(time=times)))
        self._sent += len(edges)


def test_repeats_stay_quiet_through_a_restart_and_a_replay_and_others_do_not(fast_kafka):
    traffic, known = Traffic(fast_kafka), {"mute": "192.0.2.0/24", "checkpoint_s": 3600}
    with worker(fast_kafka, **known) as site:
        (first,) = traffic.scan(site, "10.1.0.1")
        until(lambda: site.get("incident", id=first["id"]).get("row", {}).get("status") == "closed")
        site.judge(first["id"], "benign", by="ops", note="inventory")
        assert traffic.scan(site, "10.1.0.1") == []
        assert traffic.scan(site, "192.0.2.7") == []
        assert (site.metric("muted_alerts_total"), site.metric("mutes")) == (2, 1)
        assert site.get("mutes")["quieted"] == {first["id"]: 1}
        node = site.get("node", id="10.1.0.1")
        assert node["is_live"]
        assert sum(node["profile"]["odd"]) > 60
        assert not any(name in site.ask("/metrics")[1] for name in ("10.1.0.1", "192.0.2", "ops"))

    published = fast_kafka.output("alerts")
    fast_kafka.checkpoints()[-1].unlink()  # so all of that is replayed, with the mute in force
    with worker(fast_kafka, **known) as site:
        assert fast_kafka.output("alerts") == published
        assert site.metric("muted_alerts_total") == 0
        assert site.ids(view="benign") == [first["id"]]
        assert traffic.scan(site, "10.1.0.1") == []
        assert site.metric("muted_alerts_total") == 1
        (other,) = traffic.scan(site, "10.2.0.1")
        assert other["nodes"][0]["id"] == "10.2.0.1"
        (larger,) = traffic.scan(site, "10.1.0.1", targets=400)
        assert larger["edges"] > site.get("mutes")["mutes"][0]["scope"]["max_edges"]
        site.judge(first["id"], "undo")
        assert site.metric("mutes") == 0
        (again,) = traffic.scan(site, "10.1.0.1")
        assert again["nodes"][0]["id"] == "10.1.0.1"


def test_a_replay_repeats_the_mutes_of_its_time_and_not_the_present_ones(fast_kafka):
    traffic = Traffic(fast_kafka)
    with worker(fast_kafka, mute="10.1.0.1", checkpoint_s=3600) as site:
        (loud,) = traffic.scan(site, "10.1.0.1", "10.2.0.1", quiet_edges=100)
    fast_kafka.checkpoints()[-1].unlink()
    with worker(fast_kafka, mute="10.2.0.1") as site:
        severities = "low", "medium", "high", "critical"
        gauges = [
            site.metric("open_incidents", severity=each, backfill=backfill)
            for each in severities
            for backfill in ("true", "false")
        ]
        assert sum(gauges) == 1
        traffic.scan(site)
    alerts = fast_kafka.output("alerts")
    own = [(each["sequence"], each["status"]) for each in alerts if each["id"] == loud["id"]]
    assert [sequence for sequence, _ in own] == list(range(1, len(own) + 1))
    assert own[-1][1] == "closed"
    for name in {each["id"] for each in alerts}:  # none closes that never opened
        assert next(each["status"] for each in alerts if each["id"] == name) == "opened"


def test_a_bare_record_on_the_topic_mutes_and_outlives_its_incident(kafka, client_name):
    said = {"incident": "scan", "verdict": "benign", "by": "soar", "note": "ticket 7"}
    with console(kafka, alert(), client=client_name, mute_for="2d") as site:
        put(kafka, "feedback", b"{", said | {"incident": "unknown"}, said)
        until(lambda: site.desk.mute(alert("again")))
        assert not site.desk.mute(alert("other", "other"))
        assert (site.desk.muted, site.desk.verdicts.rejected) == (1, 1)
    kafka.client.trim(topic := f"{kafka.name}.alerts", kafka.client.offsets(topic, [0], "end"))
    with console(kafka, client=client_name, mute_for="ever") as site:
        assert site.ids() == []
        assert site.desk.mute(alert("again"))
        mute = site.get("mutes")["mutes"][0]
        assert (mute["by"], mute["note"], mute["scope"]["nodes"]) == (
            "soar",
            "ticket 7",
            ["scanner"],
        )
        assert mute["until"] == pytest.approx(mute["at"] + 2 * DAY)
        assert site.judge("scan", "undo") is None
        assert not site.desk.mute(alert("again"))


def test_the_commands_show_the_scope_ask_list_and_undo(fast_kafka, command, monkeypatch):
    class Terminal(io.StringIO):
        def isatty(self):
            return True

    def oddedge(*arguments, typed=None):
        monkeypatch.setattr("sys.stdin", Terminal(typed) if typed else io.StringIO("y\n"))
        return command(*arguments, *fast_kafka.flags, "--name", fast_kafka.name)

    with console(fast_kafka, alert(), alert("real", "intruder")) as site:
        for typed in (None, "n\n"):
            status, out, error = oddedge("feedback", "scan", "benign", typed=typed)
            assert "This mutes fan_out incidents at scanner, of up to 240 odd edges, until 2" in out
            assert (status, "nothing was muted" in error) == (2, True)
        assert oddedge("mutes").out == "No active mutes\n"

        why = ["--by", "ops", "--note", "weekly scan", "--mute-for", "1h"]
        assert oddedge("feedback", "scan", "benign", *why, typed="y\n").status == 0
        assert oddedge("feedback", "real", "confirmed").status == 0
        until(lambda: site.ids(view="confirmed") == ["real"])
        assert site.desk.mute(alert("again"))
        assert not site.desk.mute(alert("more", "intruder"))
        listed = oddedge("mutes").out
        assert all(text in listed for text in ("at scanner", "by ops", "weekly scan"))
        (mute,) = json.loads(oddedge("mutes", "--json").out)
        assert mute["until"] - mute["at"] == pytest.approx(3600, abs=60)

        assert oddedge("feedback", "scan", "undo").status == 0
        until(lambda: not site.desk.mute(alert("again")))
        for arguments, message in (
            (["scan", "undo"], "has no verdict to undo"),
            (["none", "benign", "--yes"], "there is no incident 'none'"),
            (["scan", "confirmed", "--note", "x" * 1001], "that is not feedback"),
            (["scan", "confirmed", "--note", "\udcff"], "that is not feedback"),
        ):
            status, _, error = oddedge("feedback", *arguments)
            assert status
            assert message in error
    assert len(fast_kafka.output("feedback")) == 3


def test_hostile_text_cannot_steer_the_terminal(fast_kafka, command):
    flags = *fast_kafka.flags, "--name", fast_kafka.name
    put(fast_kafka, "alerts", alert("scan", HOSTILE, graph=HOSTILE, last_time=time.time() * 1e9))
    why = "--yes", "--by", HOSTILE, "--note", HOSTILE
    for arguments, lines in (
        (["alerts", "--until-end"], 2),
        (["feedback", "scan", "benign", *why], 4),
        (["mutes"], 2),
        (["feedback", HOSTILE, "confirmed"], 1),
    ):
        _, out, error = command(*arguments, *flags)
        assert r"\x1b[2J\n\u202e" in out + error
        assert [line.isprintable() for line in (out + error).split("\n")[:-1]] == [True] * lines
    out = command("alerts", "--until-end", "--json", *flags).out
    assert out.isascii()
    assert json.loads(out)["nodes"][0]["id"] == HOSTILE
