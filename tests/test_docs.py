import re
from pathlib import Path

from prometheus_client import CollectorRegistry

from stream.serve.metrics import Metrics

ROOT = Path(__file__).parents[1]


def test_the_python_examples_run():
    blocks = re.findall(r"```python\n(.*?)```", (ROOT / "docs/python.md").read_text(), re.DOTALL)
    names = {}
    exec("\n".join(blocks), names)
    assert names["twin"].status().snapshots == names["detector"].status().snapshots > 0


def test_the_reference_gives_every_metric_with_its_type():
    Metrics(registry := CollectorRegistry())
    served = {
        (family.name + "_total" * (family.type == "counter"), family.type)
        for family in registry.collect()
        if family.name.startswith("oddedge_")
    }
    page = (ROOT / "docs/metrics.md").read_text()
    assert set(re.findall(r"^\| `(oddedge_\w+).*?` \| (\w+)", page, re.MULTILINE)) == served


def test_links_between_pages_lead_somewhere():
    for page in [ROOT / "README.md", *ROOT.glob("docs/*.md")]:
        for target in re.findall(r"\]\(([^):#]+)[)#]", page.read_text()):
            assert (page.parent / target).exists(), f"{page.name} links to {target}"
