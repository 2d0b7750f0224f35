import re
import shutil
from pathlib import Path
from urllib.parse import urlsplit

import pytest
import yaml

from stream.settings.sources import load
from stream.settings.values import address, size_bytes
from tests.support.tools import DASHBOARD, ROOT, RULES, compose, mounted, run

TOKEN = "0123456789abcdef"


@pytest.fixture(scope="module")
def services():
    return compose(ODDEDGE_TOKEN=TOKEN)


def settings_of(service):
    """As the real parser reads the image's variables, the service's own, and its config file."""
    image = re.findall(r"(ODDEDGE_\w+)=(\S+)", (ROOT / "deploy/Dockerfile").read_text())
    variables = dict(image) | service["environment"]
    return load({}, variables, str(mounted(service, variables["ODDEDGE_CONFIG"])))


def test_no_port_leaves_the_machine_and_no_secret_is_shipped(services):
    ports = [port for service in services.values() for port in service.get("ports", ())]
    assert {port["host_ip"] for port in ports} == {"127.0.0.1"}
    assert "the console needs a token" in compose(ok=False)
    assert (
        services["grafana"]["environment"]["GF_SECURITY_DISABLE_INITIAL_ADMIN_CREATION"] == "true"
    )


def test_make_writes_a_private_token_that_the_worker_accepts(tmp_path):
    (tmp_path / "deploy/compose").mkdir(parents=True)
    run("make", "-f", ROOT / "Makefile", "deploy/compose/.env", cwd=tmp_path)
    written = tmp_path / "deploy/compose/.env"
    assert load({}, dict([written.read_text().strip().split("=")]), None).token
    assert written.stat().st_mode & 0o077 == 0


def test_every_mounted_file_is_there(services):
    mounts = [each for service in services.values() for each in service.get("volumes", ())]
    files = [Path(each["source"]) for each in mounts if each["type"] == "bind"]
    assert {RULES, DASHBOARD} < set(files)
    assert all(file.is_file() for file in files)


def test_the_worker_and_the_traffic_meet_on_the_topic_that_is_made(services):
    worker, traffic = settings_of(services["oddedge"]), settings_of(services["traffic"])
    making = services["topic"]["command"]
    assert worker.topics == traffic.topics == (making[making.index("--topic") + 1],)
    advertised = services["kafka"]["environment"]["KAFKA_ADVERTISED_LISTENERS"]
    assert f"STACK://{worker.bootstrap}" in advertised.split(",")
    assert worker.token.get_secret_value() == TOKEN
    assert int(services["oddedge"]["mem_limit"]) >= 2 * size_bytes(worker.memory) + 10**9


def test_prometheus_scrapes_the_worker_and_grafana_finds_both(services, tmp_path):
    for name in ("prometheus.yml", "rules.yml"):
        shutil.copy(mounted(services["prometheus"], f"/etc/prometheus/{name}"), tmp_path / name)
    assert "1 rule files found" in run("promtool", "check", "config", tmp_path / "prometheus.yml")
    (job,) = yaml.safe_load((tmp_path / "prometheus.yml").read_text())["scrape_configs"]
    port = address(settings_of(services["oddedge"]).http).port
    assert job == {"job_name": "oddedge", "static_configs": [{"targets": [f"oddedge:{port}"]}]}

    def provisioned(kind):
        file = mounted(services["grafana"], f"/etc/grafana/provisioning/{kind}/oddedge.yml")
        return yaml.safe_load(file.read_text())

    source = urlsplit(provisioned("datasources")["datasources"][0]["url"])
    assert source.port == services[source.hostname]["ports"][0]["target"]
    folder = provisioned("dashboards")["providers"][0]["options"]["path"]
    assert mounted(services["grafana"], f"{folder}/oddedge.json") == DASHBOARD
