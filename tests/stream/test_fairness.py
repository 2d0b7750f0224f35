"""``evaluate --by``."""

import re

import numpy as np
import polars as pl

from stream.evaluate.fairness import effective_size, interval
from tests.support.streams import traffic


def test_rates_are_given_by_a_field_of_the_events_or_of_the_node_records(command, tmp_path):
    edges = traffic(ordinary=10_000, incidents=1)
    scanner = edges.drop_nulls("id")["src"].mode()[0]
    team = pl.when(pl.col("src") == scanner).then(pl.lit("<red>")).otherwise(pl.lit("blue"))
    # The incident is called ordinary, so its alert is a false one.
    edges = edges.with_columns(team=team, fraud=pl.int_range(pl.len()) == 0)
    edges.write_csv(events := tmp_path / "in.csv")
    edges.select(id="src", squad="team").unique().write_csv(nodes := tmp_path / "nodes.csv")
    flags = (
        "--label",
        "fraud",
        "--detector",
        "oddgraph",
        "--report",
        (page := tmp_path / "out.html"),
    )
    tables = []
    for by in (["team"], ["squad", "--nodes", nodes]):
        done = command("evaluate", events, *flags, "--by", *by)
        lines = done.out.split(f"oddgraph, by {by[0]}\n\n")[1].split("\n\n")[0].splitlines()
        tables.append([re.split("  +", line) for line in lines[1:]])
    assert tables[0] == tables[1]
    blue, red = tables[0]
    assert red[:3] == ["<red>", "1", f"{(edges['team'] == '<red>').sum():,}"]
    assert red[5:] == ["1", "100.00% (20.65% to 100.00%)"]
    assert float(blue[4].partition("%")[0]) < 0.5 < float(red[4].partition("%")[0])
    assert "&lt;red&gt;<td>1<td>" in page.read_text()
    assert "Name the right one with --by" in command("evaluate", events, "--by", "teem").error


def test_the_interval_holds_the_true_rate_though_a_node_s_edges_are_alike():
    rng = np.random.default_rng(0)
    for nodes in (5, 30, 300):
        held = 0
        for _ in range(400):
            totals = rng.integers(10, 200, nodes).astype(float)
            hits = rng.binomial(totals.astype(int), rng.beta(1, 19, nodes)).astype(float)
            low, high = interval(hits.sum() / totals.sum(), effective_size(hits, totals))
            held += low <= 0.05 <= high
        assert held / 400 > 0.93, nodes
