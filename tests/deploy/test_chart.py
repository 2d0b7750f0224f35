import json
import tomllib

import pytest
import yaml

from stream.settings import SECRETS
from stream.settings.values import address, size_bytes
from tests.support.tools import CHART, DASHBOARD, ROOT, RULES, helm, pod, pod_settings, render, run

EVERYTHING = {
    "replicas": 2,
    "image": {"pullSecrets": ["images"]},
    "state": {"url": "s3://bucket/oddedge"},
    "settings": {
        "sasl": "SCRAM-SHA-512",
        "sasl_username": "fraud",
        "graph": "tenant",
        "graph_slots": 4,
        "snapshot_events": 1_000_000,
        "attrs": ["amount", "country"],
        "scores": True,
    },
    "secretFiles": {
        "token_file": {"secret": "console", "key": "token"},
        "sasl_password_file": {"secret": "kafka", "key": "password"},
    },
    "env": [{"name": "AWS_REGION", "value": "eu-north-1"}],
    "envFrom": [{"secretRef": {"name": "bucket"}}],
    "serviceMonitor": {"enabled": True, "labels": {"release": "monitoring"}},
    "prometheusRule": {"enabled": True, "runbookUrl": "https://wiki.example.org/runbook"},
    "dashboard": {"enabled": True},
    "podUser": None,
    "podLabels": {"team": "risk"},
    "podAnnotations": {"team": "risk"},
    "nodeSelector": {"pool": "stream"},
    "tolerations": [{"key": "stream", "operator": "Exists"}],
}


@pytest.fixture(scope="module")
def least():
    return render({})


@pytest.fixture(scope="module")
def everything():
    return render(EVERYTHING)


@pytest.mark.parametrize("values", [{}, EVERYTHING])
def test_the_chart_passes_lint(values):
    assert "0 chart(s) failed" in helm("lint", "--strict", values=values)


def test_the_chart_is_of_this_release():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    assert yaml.safe_load((CHART / "Chart.yaml").read_text())["appVersion"] == project["version"]


def test_by_default_one_confined_worker_keeps_its_state_on_a_volume(least, tmp_path):
    settings, (container,) = pod_settings(least, tmp_path), pod(least)["containers"]
    assert (settings.name, settings.topics, settings.token) == ("fraud", ("events",), None)
    assert address(settings.http) == ("0.0.0.0", container["ports"][0]["containerPort"])
    assert {"name": "state", "mountPath": settings.state_dir} in container["volumeMounts"]
    claim = {"claimName": least["PersistentVolumeClaim"]["metadata"]["name"]}
    assert {"name": "state", "persistentVolumeClaim": claim} in pod(least)["volumes"]
    assert least["Deployment"]["spec"]["strategy"] == {"type": "Recreate"}
    assert pod(least)["securityContext"]["runAsNonRoot"]
    assert container["securityContext"]["readOnlyRootFilesystem"]


def test_the_default_limits_hold_the_state_and_a_checkpoint_s_copy(least, tmp_path):
    memory_bytes = size_bytes(pod_settings(least, tmp_path).memory)
    limit = pod(least)["containers"][0]["resources"]["limits"]["memory"]
    volume = least["PersistentVolumeClaim"]["spec"]["resources"]["requests"]["storage"]
    assert size_bytes(limit) >= 2 * memory_bytes + 10**9
    assert size_bytes(volume) >= 3 * memory_bytes


def test_settings_and_secrets_reach_the_worker(everything, tmp_path):
    settings = pod_settings(everything, tmp_path)
    assert (settings.graph_slots, settings.snapshot_events) == (4, 1_000_000)
    assert (settings.attrs, settings.state_dir) == (("amount", "country"), "s3://bucket/oddedge")
    assert settings.token.get_secret_value() == "secret-console-token"
    assert settings.sasl_password.get_secret_value() == "secret-kafka-password"


def test_shared_state_rolls_with_no_gap(everything):
    assert everything["Deployment"]["spec"]["strategy"]["rollingUpdate"]["maxUnavailable"] == 0
    assert "PersistentVolumeClaim" not in everything
    assert "runAsUser" not in pod(everything)["securityContext"]


def test_each_selector_finds_its_object(everything):
    pods = everything["Deployment"]["spec"]["template"]["metadata"]["labels"].items()
    service, monitor = everything["Service"], everything["ServiceMonitor"]["spec"]
    assert service["spec"]["selector"].items() <= pods
    assert everything["PodDisruptionBudget"]["spec"]["selector"]["matchLabels"].items() <= pods
    assert monitor["selector"]["matchLabels"].items() <= service["metadata"]["labels"].items()
    assert monitor["endpoints"][0]["port"] == service["spec"]["ports"][0]["name"]


def test_a_release_s_rules_watch_that_release_alone(everything, tmp_path):
    spec, job = everything["PrometheusRule"]["spec"], everything["Service"]["metadata"]["name"]
    rules = [rule for group in spec["groups"] for rule in group["rules"]]
    assert len(rules) == RULES.read_text().count("- alert:")
    for rule in rules:
        assert rule["expr"].count("{") == rule["expr"].count(f'{{job="{job}", namespace="risk"') > 0
        link = f"https://wiki.example.org/runbook#{rule['alert'].lower()}"
        assert rule["annotations"]["runbook_url"] == link
    (tmp_path / "rules.yml").write_text(yaml.safe_dump(spec))
    run("promtool", "check", "rules", tmp_path / "rules.yml")
    shipped = everything["Dashboard"]["data"]["oddedge.json"]
    assert json.loads(shipped) == json.loads(DASHBOARD.read_text())


def test_a_changed_setting_restarts_the_workers(least):
    before, after = (
        each["Deployment"]["spec"]["template"]
        for each in (least, render({"settings": {"memory": "1GB"}}))
    )
    assert before != after


def test_a_sharded_graph_scales_by_replicas_and_restarts_no_worker(tmp_path):
    values = {"settings": {"shards": 8}, "state": {"url": "s3://bucket/oddedge"}}
    few, many = (render(values | {"replicas": count}) for count in (3, 10))
    assert pod_settings(many, tmp_path).shards == 8
    before, after = (each["Deployment"]["spec"] for each in (few, many))
    assert (before["replicas"], after["replicas"]) == (3, 10)
    assert before["template"] == after["template"]


@pytest.mark.parametrize(
    ("values", "message"),
    [
        ({"replicas": 2}, "several workers need shared state"),
        ({"replica": 2}, "not allowed"),
        ({"image": {"repository": ""}}, "set image.repository"),
        ({"settings": {"input": ""}}, "set settings.input"),
        ({"settings": {"state_dir": "/tmp"}}, "the chart decides settings.state_dir"),
        *(({"settings": {name: "x"}}, f"Use secretFiles.{name}_file") for name in SECRETS),
    ],
)
def test_a_mistake_is_refused_before_it_is_installed(values, message):
    assert message in helm("template", values=values, ok=False)
