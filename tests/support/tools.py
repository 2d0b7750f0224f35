"""The programs that check deploy/, and what they make of it."""

import json
import os
import shutil
import subprocess
from pathlib import Path

import pytest
import yaml

from stream.settings.sources import load

ROOT = Path(__file__).parents[2]
CHART, STACK = ROOT / "deploy/helm", ROOT / "deploy/compose"
RULES, DASHBOARD = CHART / "monitoring/rules.yml", CHART / "monitoring/dashboard.json"
LEAST_VALUES = {
    "image": {"repository": "oddedge"},
    "settings": {"bootstrap": "kafka:9092", "input": "events"},
}


def tool(name):
    path = f"{ROOT / '.cache/tools/bin'}{os.pathsep}{os.environ['PATH']}"
    return shutil.which(name, path=path) or pytest.skip(
        f"`{name}` is not installed; see docs/development.md"
    )


def run(name, *arguments, ok=True, **options):
    """What a program prints, or if it is to fail, its complaint."""
    command = [tool(name), *map(str, arguments)]
    done = subprocess.run(command, capture_output=True, text=True, timeout=120, **options)
    assert (done.returncode == 0) == ok, done.stdout + done.stderr
    return done.stdout if ok else done.stderr


def helm(*command, values, ok=True):
    """Run helm on the chart, with these values over the least that it needs."""
    merged = values | {key: least | values.get(key, {}) for key, least in LEAST_VALUES.items()}
    return run("helm", *command, CHART, "--values", "-", input=json.dumps(merged), ok=ok)


def render(values):
    """The objects of a release named fraud, by kind."""
    text = helm("template", "--namespace", "risk", "fraud", values=values)
    objects = filter(None, yaml.safe_load_all(text))
    return {
        "Dashboard" if each["metadata"]["name"].endswith("-dashboard") else each["kind"]: each
        for each in objects
    }


def pod(objects):
    return objects["Deployment"]["spec"]["template"]["spec"]


def pod_settings(objects, root):
    """Lay out a pod's files under a folder, and load its settings as its worker would.

    A secret holds its own name and key.
    """
    (container,) = pod(objects)["containers"]
    volumes = {volume["name"]: volume for volume in pod(objects)["volumes"]}
    for mount in container["volumeMounts"]:
        volume, files = volumes[mount["name"]], {}
        if "configMap" in volume:
            assert volume["configMap"]["name"] == objects["ConfigMap"]["metadata"]["name"]
            files = objects["ConfigMap"]["data"]
        for source in volume.get("projected", {}).get("sources", ()):
            (item,) = source["secret"]["items"]
            files[item["path"]] = f"secret-{source['secret']['name']}-{item['key']}\n"
        for name, text in files.items():
            path = Path(f"{root}{mount['mountPath']}", name)
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(text)
    own = (each for each in container["env"] if each["name"].startswith("ODDEDGE_"))
    return load({}, {each["name"]: f"{root}{each['value']}" for each in own}, None)


def compose(ok=True, **variables):
    """The stack's services, as Compose reads them."""
    flags = "--env-file", os.devnull, "--file", STACK / "compose.yaml", "config", "--format", "json"
    text = run("docker-compose", *flags, ok=ok, env=os.environ | variables)
    return json.loads(text)["services"] if ok else text


def mounted(service, target):
    """The file of ours that a container sees at a path."""
    (source,) = (each["source"] for each in service["volumes"] if each["target"] == target)
    return Path(source)
