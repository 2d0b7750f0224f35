"""GCNSI finds where a spread began, and its ranking reaches the user."""

import numpy as np
import polars as pl
import pytest
import torch

from detectors import Limits, Options, Pipeline, Results, create
from detectors.methods.origins.gcnsi import Gcnsi, lpsi
from detectors.parts.relations.links import links
from detectors.windows.window import Window
from tests.support.streams import batch, traffic
from tests.support.threads import cascade, infected_window
from tests.support.windows import fitted


def reciprocal_ranks(seed):
    """Those of the source, by GCNSI and by LPSI, in spreads unlike those that it simulates."""
    rng = np.random.default_rng(seed)
    graph = Window.of((rng.random((2, 2000)) ** 4 * 500).astype(int))  # it has hubs
    trainer, found = fitted(Gcnsi, [graph], 60, seed), []
    spreads = (cascade(rng, links(graph).numpy(), 12, "stepped") for _ in range(150))
    for source, infected in filter(None, spreads):
        learned = trainer.score(infected_window(graph, infected), rng).score
        assert np.array_equal(np.isfinite(learned), infected)
        plain = lpsi(graph, torch.tensor(infected[:, None] * 2.0 - 1).float())[:, 0].numpy()
        found.append([1 / (each[infected] >= each[source]).sum() for each in (learned, plain)])
    return np.mean(found, axis=0)


def test_learning_on_simulated_spreads_improves_on_propagation_alone():
    learned, plain = reciprocal_ranks(0)
    assert learned > plain + 0.03


@pytest.fixture(scope="module")
def worm():
    """A host reaches forty others, and three of those then reach sixty each."""
    edges, rows = traffic(ordinary=17_000, incidents=0), 8100 + 2 * np.arange(220)
    src = ["first"] * 40 + [f"host-{number % 3}" for number in range(180)]
    dst = [f"host-{number}" for number in range(220)]
    return batch(
        edges.with_columns(
            edges["src"].clone().scatter(rows, src), edges["dst"].clone().scatter(rows, dst)
        )
    )


@pytest.fixture
def new(monkeypatch):
    monkeypatch.setattr(Gcnsi, "first_steps", 20)
    options = Options(snapshot_events=4000)  # so the incident is over before it is ranked
    return lambda **given: Pipeline(["oddgraph", create("gcnsi", options)], **given)


def test_an_incident_waits_for_its_likely_origin_and_the_ranking_opens_none(worm, new):
    whole, alone = new().process(worm), Pipeline().process(worm)
    opened, usual = (
        [(alert.nodes, alert.last_time) for alert in each.alerts if alert.status == "opened"]
        for each in (whole, alone)
    )
    assert opened == usual
    last = [alert for alert in whole.alerts if ("first", "host-9") in alert.pairs][-1]
    [origin] = [reason for reason in last.reasons if reason.code == "origin"]
    assert (last.status, origin.node, origin.detector) == ("closed", "first", "gcnsi")
    assert origin.text.startswith("first is the likely origin")
    named = {each.node for alert in whole.alerts for each in alert.reasons if each.code == "origin"}
    assert named <= {"first", "host-0", "host-1", "host-2"}  # never one that was only reached
    findings = pl.concat(whole.findings)
    assert findings.filter(snapshot=2, rank=1)["id"].to_list() == ["first"]
    assert not findings["flagged"].any()

    before, after = new(), new()
    parts = [before.process(worm[:8300]), before.process(worm[8300:12_500])]
    assert before.open_incidents
    after.load_state_dict(before.state_dict())
    assert Results.joined([*parts, after.process(worm[12_500:])]).alerts == whole.alerts


def test_an_incident_that_waits_is_still_erased(worm, new):
    pipeline = new(limits=Limits(max_age_s=1e5))
    pipeline.process(worm[:12_500])
    assert pipeline.pass_time(2e5).alerts[-1].status == "closed"
    assert b"host-" not in b"".join(array.tobytes() for array in pipeline.state_dict().values())
