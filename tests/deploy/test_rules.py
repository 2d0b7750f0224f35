"""Each rule under `promtool test rules`: what must fire, and that nothing else does."""

import re

import pytest
import yaml

from tests.support.tools import ROOT, RULES, run

ALERTS = {
    rule["alert"]: rule
    for group in yaml.safe_load(RULES.read_text())["groups"]
    for rule in group["rules"]
}
SCORED, REJECTED = (f'oddedge_events_total{{outcome="{o}"}}' for o in ("scored", "rejected"))
FAILED = 'oddedge_checkpoints_total{outcome="failed"}'
LAG, READY, SLOTS = "oddedge_consumer_lag_records", "oddedge_ready", "oddedge_slots"
HELD, LOST = "oddedge_held_partitions", "oddedge_lost_records_total"
STARTED = "process_start_time_seconds"
# One sample a minute. A value alone lasts; "a+b" starts at a and grows by b; "axN" is N+1 samples.
OWNER = {
    SCORED: "0+6000",
    REJECTED: "0",
    FAILED: "0",
    LAG: "50",
    READY: "1",
    SLOTS: "1",
    HELD: "0",
    LOST: "0",
    STARTED: "-86400",
}
STANDBY = OWNER | {SCORED: "0", LAG: "0", SLOTS: "0"}


def incidents(severity, backfill="false"):
    return f'oddedge_open_incidents{{severity="{severity}",backfill="{backfill}"}}'


def opened(backfill):
    return f'oddedge_incidents_total{{backfill="{backfill}"}}'


CASES = {  # the owner's series, the minute at which to look, and the alerts then firing
    "all is well": ({}, 30, ""),
    "a critical incident": ({incidents("critical"): "1"}, 1, "CriticalIncident"),
    "a high incident": ({incidents("high"): "1"}, 1, "HighIncident"),
    "a low incident": ({incidents("low"): "1"}, 1, "MinorIncident"),
    "a medium incident": ({incidents("medium"): "1"}, 1, "MinorIncident"),
    "an incident in a failover": ({incidents("critical"): "1x4 0 1"}, 5, "CriticalIncident"),
    "an incident that has closed": ({incidents("critical"): "1x4 0"}, 9, ""),
    "a backfill's incidents": (
        {incidents(each, "true"): "3" for each in ("low", "medium", "high", "critical")}
        | {opened("true"): "0+50"},
        20,
        "",
    ),
    "a storm": ({opened("false"): "0+2"}, 15, "AlertStorm"),
    "a busy hour": ({opened("false"): "0+1"}, 60, ""),
    "a backlog that does not move": ({SCORED: "0+6000x5 30000"}, 17, "Stalled"),
    "a stuck owner with no lag": ({SCORED: "0", LAG: "0", READY: "0"}, 12, "Stalled"),
    "nobody owns the graph": ({SCORED: "0", LAG: "0", SLOTS: "0"}, 12, "Stalled"),
    "a restore of eight minutes": (
        {SCORED: "0+6000x5 0x7 0+6000", READY: "1x5 0x7 1", SLOTS: "1x5 0x7 1"},
        14,
        "",
    ),
    "a slow stream": ({SCORED: "0x20 1", LAG: "0"}, 60, ""),
    "a busy stream ends": ({SCORED: "0+10x1440 14400", LAG: "0"}, 1475, "InputSilent"),
    "a night as quiet as the last": ({SCORED: "0", LAG: "0"}, 1475, ""),
    "ten minutes of backlog": ({LAG: "60000"}, 25, "Lagging"),
    "a minute of backlog": ({LAG: "6000"}, 25, ""),
    "a backlog that clears": ({LAG: "60000x10 0"}, 25, ""),
    "one in twenty is rejected": ({REJECTED: "0+300"}, 20, "Rejecting"),
    "one in a thousand is rejected": ({REJECTED: "0+6"}, 20, ""),
    "one of few is rejected": ({SCORED: "0+1", REJECTED: "0x5 1", LAG: "0"}, 15, ""),
    "a held partition": ({HELD: "1", READY: "0"}, 20, "PartitionHeld"),
    "records lost on the way": ({LOST: "0x5 70"}, 10, "RecordsLost"),
    "records lost before the first scrape": ({LOST: "70", STARTED: "0"}, 10, "RecordsLost"),
    "records lost long ago": ({LOST: "70"}, 10, ""),
    "entries are evicted": ({"oddedge_evicted_entries_total": "0+100"}, 125, "Evicting"),
    "graphs are evicted": ({"oddedge_evicted_graphs_total": "0+1"}, 125, "Evicting"),
    "one flood is evicted": ({"oddedge_evicted_entries_total": "0x5 9000"}, 130, ""),
    "checkpoints fail": ({FAILED: "0+1"}, 17, "CheckpointsFailing"),
    "one checkpoint fails": ({FAILED: "0 1"}, 17, ""),
    "a worker stays unready": ({READY: "0"}, 16, "WorkerUnready"),
    "a crash loop": ({STARTED: "0+60"}, 10, "Restarting"),
    "recovery after recovery": ({"oddedge_recoveries_total": "0+1"}, 10, "Restarting"),
    "one restart": ({STARTED: "0x5 300", SCORED: "0+6000x5 0+6000"}, 10, ""),
    "no worker answers": (None, 6, "Down"),
}


def series(instance, values, minutes):
    for name, text in values.items():
        labels = f'job="oddedge",instance="{instance}"'
        name = name.replace("{", f"{{{labels},") if "{" in name else f"{name}{{{labels}}}"
        yield {"series": name, "values": f"{text}x{minutes}"}


@pytest.mark.parametrize("case", CASES)
def test_what_fires(case, tmp_path):
    changes, minute, alert = CASES[case]
    workers = {} if changes is None else {"a": OWNER | changes, "b": STANDBY}
    firing = [{"labels": f'{{alertname="Oddedge{alert}"}}', "value": 1}] * bool(alert)
    test = {
        "interval": "1m",
        "input_series": [s for each in workers.items() for s in series(*each, minute)],
        "promql_expr_test": [
            {
                "expr": 'count by (alertname) (ALERTS{alertstate="firing"})',
                "eval_time": f"{minute}m",
                "exp_samples": firing,
            }
        ],
    }
    every = "1m" if minute < 200 else "25m"
    whole = {"rule_files": [str(RULES)], "evaluation_interval": every, "tests": [test]}
    (tmp_path / "test.yml").write_text(yaml.safe_dump(whole))
    assert "SUCCESS" in run("promtool", "test", "rules", tmp_path / "test.yml")


def test_every_rule_has_a_case_and_an_entry_in_the_runbook():
    assert {f"Oddedge{alert}" for _, _, alert in CASES.values() if alert} == ALERTS.keys()
    page = (ROOT / "docs/runbook.md").read_text()
    entries = re.findall(r"^### (\w+)\n\n\*\*(\w+)", page, re.MULTILINE)
    assert [(name, severity.lower()) for name, severity in entries] == [
        (name, rule["labels"]["severity"]) for name, rule in ALERTS.items()
    ]
    for name, rule in ALERTS.items():
        assert rule["annotations"]["runbook"] == f"docs/runbook.md#{name.lower()}"
