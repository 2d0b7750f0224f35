"""The manual's walk-throughs, followed from top to bottom on Apache Kafka."""

import re

import pytest

from tests.support.examples import ROOT, Reader


@pytest.mark.parametrize("pages", ["quickstart", "flows upgrades", "payments"])
def test_a_walk_through_gives_what_it_promises(pages, bootstrap, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    reader = Reader(bootstrap)
    assert sum(reader.follow(ROOT / f"docs/{page}.md") for page in pages.split()) >= 3
    if pages == "payments":
        row = r"^oddgraph[a-z ]+[\d.]+ +([\d.]+) +\S+ +(\d+)/"  # average precision, and alerted
        without, taught = (
            [*map(float, each)] for each in re.findall(row, reader.transcript, re.MULTILINE)
        )
        assert taught[0] > 1.25 * without[0]
        assert taught[1] > without[1]
