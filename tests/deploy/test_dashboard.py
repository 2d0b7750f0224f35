"""The dashboard's queries and the rules, in a real Prometheus that scrapes the demo."""

import json
import math
import re
import subprocess
from contextlib import contextmanager
from itertools import combinations
from urllib.parse import urlencode

import yaml

from tests.support.broker import free_port, listening
from tests.support.commands import ODDEDGE, get, until
from tests.support.tools import DASHBOARD, RULES, STACK, tool

BOARD = json.loads(DASHBOARD.read_text())
VARIABLES = {"$job": "oddedge", "$namespace": ".*", "$__rate_interval": "1m", "$__range": "1h"}


@contextmanager
def running(*command, **options):
    with subprocess.Popen(command, **options) as process:
        try:
            yield
        finally:
            process.terminate()


def filled(expression):
    return re.sub(r"\$\w+", lambda variable: VARIABLES[variable[0]], expression)


def test_every_query_has_an_answer_and_the_demo_sets_off_a_rule(tmp_path):
    prometheus, port, target = tool("prometheus"), free_port(), f"127.0.0.1:{free_port()}"
    config = yaml.safe_load((STACK / "prometheus.yml").read_text().replace("oddedge:9464", target))
    config["global"] = {"scrape_interval": "500ms", "evaluation_interval": "1s"}
    (tmp_path / "prometheus.yml").write_text(yaml.safe_dump(config))
    (tmp_path / "rules.yml").write_text(RULES.read_text())

    def ask(path, **parameters):
        status, body = get(f"http://127.0.0.1:{port}/api/v1/{path}?{urlencode(parameters)}")
        assert status == 200, (parameters, body)
        return json.loads(body)["data"]

    def query(expression):
        return ask("query", query=filled(expression))["result"]

    flags = ["--config.file=prometheus.yml", "--storage.tsdb.path=tsdb", "--log.level=error"]
    flags.append(f"--web.listen-address=127.0.0.1:{port}")
    with running(prometheus, *flags, cwd=tmp_path):
        with running(ODDEDGE, "demo", "--seconds", "120", "--http", target):
            until(lambda: listening(port) and get(f"http://127.0.0.1:{port}/-/ready")[0] == 200)
            until(lambda: query('ALERTS{alertname=~"Oddedge.*Incident", alertstate="firing"}'))
            scored = 'oddedge_events_total{outcome="scored"}'
            until(lambda: query(f"changes({scored}[1m]) > 2"))
            for panel in BOARD["panels"]:
                for each in panel.get("targets", ()):
                    found = query(each["expr"])
                    assert found, each
                    assert all(math.isfinite(float(one["value"][1])) for one in found), each
                    legend = set(re.findall(r"{{(\w+)}}", each["legendFormat"]))
                    assert legend <= found[0]["metric"].keys(), each
            for selector in re.findall(r"\w+{job=.*?}", RULES.read_text()):
                assert query(selector), selector
            for variable in BOARD["templating"]["list"][1:]:
                assert query(re.fullmatch(r"label_values\((.*), \w+\)", variable["query"])[1])
            assert query("sum(oddedge_incidents_total) > 0")
            rules = [rule for group in ask("rules")["groups"] for rule in group["rules"]]
        assert {rule["health"] for rule in rules} == {"ok"}
        assert all(each["name"].endswith("Incident") for each in rules if each["state"] == "firing")


def test_no_panel_covers_another():
    def cells(panel):
        at = panel["gridPos"]
        return {(at["x"] + x, at["y"] + y) for x in range(at["w"]) for y in range(at["h"])}

    for one, other in combinations(BOARD["panels"], 2):
        assert one["id"] != other["id"]
        assert not cells(one) & cells(other), (one["title"], other["title"])
