"""The manual against the code. tests/stream/test_examples.py runs its walk-throughs."""

import io
import re
from argparse import _SubParsersAction
from contextlib import redirect_stdout

import pytest
import yaml
from prometheus_client import CollectorRegistry

import detectors
from stream.cli.main import build_parser
from stream.serve.metrics import Metrics
from stream.settings import SECRETS, Settings
from stream.settings.sources import load
from tests.support.examples import PAGES, ROOT, Reader, blocks, commands
from tests.support.tools import pod_settings, render

each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)


def text_of(name):
    return (ROOT / name).read_text()


def prose(page):
    return re.sub(r"^```.*?^```", "", page.read_text(), flags=re.DOTALL | re.MULTILINE)


def first_cells(text):
    """The names in the first column of a page's tables."""
    return set(re.findall(r"`(\w+)`", " ".join(re.findall(r"^\| (.*?) \|", text, re.MULTILINE))))


@pytest.fixture
def secret(tmp_path):
    (tmp_path / "secret").write_text("https://example.org/0123456789abcdef")
    return str(tmp_path / "secret")


def test_the_python_page_runs_and_names_all_that_is_public(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert Reader().follow(ROOT / "docs/python.md") >= 3
    assert set(detectors.__all__) <= first_cells(text_of("docs/python.md"))


def test_the_example_of_a_window_method_runs():
    (_, code), (_, printed) = (
        next(iter(blocks(ROOT / "docs/windows.md", k))) for k in ("python", "text")
    )
    with redirect_stdout(io.StringIO()) as out:
        exec(code, {})
    assert out.getvalue() == printed


@each_page
def test_each_command_passes_the_parser(page, secret):
    targets = re.findall(r"^(\w+):", text_of("Makefile"), re.MULTILINE)
    names = {*Settings.model_fields, *(f"{name}_file" for name in SECRETS)}
    for _, script in blocks(page, "sh"):
        for line, (program, *words) in commands(script):
            assert program != "make" or words[0] in targets, line
            if program == "oddedge":
                given = vars(build_parser().parse_args(words))
                given |= {f"{name}_file": secret for name in SECRETS if f"{name}_file" in given}
                load({name: given[name] for name in names & given.keys()}, {}, None)


@each_page
def test_each_config_file_passes_the_parser(page, secret, tmp_path):
    files = "|".join(f"{name}_file".replace("_", "[-_]") for name in SECRETS)
    for _, text in blocks(page, "toml"):
        text = re.sub(rf'^({files}) = ".*"', rf'\1 = "{secret}"', text, flags=re.MULTILINE)
        (tmp_path / "given.toml").write_text(text)
        assert load({}, {}, str(tmp_path / "given.toml")).model_fields_set


def test_the_chart_s_example_gives_a_worker_its_settings(tmp_path):
    ((_, values),) = blocks(ROOT / "docs/deployment.md", "yaml")
    settings = pod_settings(render(yaml.safe_load(values)), tmp_path)
    assert settings.topics == ("payments",)
    assert settings.token
    assert settings.sasl_password


def test_each_flag_that_the_text_names_exists():
    parser = build_parser()
    (menu,) = (each for each in parser._actions if isinstance(each, _SubParsersAction))
    known = {
        each for sub in (parser, *menu.choices.values()) for each in sub._option_string_actions
    }
    for page in PAGES:
        for code in re.findall(r"`((?:--|oddedge )[^`]*)`", prose(page)):
            assert set(re.findall(r"--\w[\w-]*", code)) <= known, (page.name, code)


def test_the_reference_gives_every_metric_with_its_type_and_labels():
    Metrics(registry := CollectorRegistry())
    served = {
        (
            family.name + "_total" * (family.type == "counter"),
            ",".join(label for label in family.samples[0].labels if label != "le"),
            family.type,
        )
        for family in registry.collect()
        if family.name.startswith("oddedge_")
    }
    row = r"^\| `(oddedge_\w+){?([\w,]*)}?` \| (\w+)"
    assert set(re.findall(row, text_of("docs/metrics.md"), re.MULTILINE)) == served
    for page in PAGES:
        assert set(re.findall(r"`(oddedge_\w+)", prose(page))) <= {each[0] for each in served}


def test_the_reference_gives_every_field_of_an_alert():
    table = text_of("docs/alerts.md").partition("| Field |")[2].partition("\n\n")[0]
    assert first_cells(table) == set(detectors.Alert.__struct_fields__)


@each_page
def test_each_link_leads_somewhere(page):
    for path, anchor in re.findall(r"\]\(([^):#]*)#?([^):]*)\)", prose(page)):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            titles = re.findall(r"^#+ (.*)", prose(target), re.MULTILINE)
            slugs = [re.sub(r"[^\w -]", "", title).lower().replace(" ", "-") for title in titles]
            assert anchor in slugs, f"{path}#{anchor}"


def test_the_readme_lists_every_page():
    listed = set(re.findall(r"\]\(docs/(\w+\.md)", text_of("README.md").partition("## Manual")[2]))
    assert listed == {page.name for page in PAGES[1:]}
