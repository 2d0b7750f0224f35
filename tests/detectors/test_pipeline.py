from functools import cache

import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from detectors import EdgeBatch, EdgeDetector, Limits, Pipeline, Status
from tests.support.streams import EDGE_DETECTORS, batch, cut, traffic

EDGES = batch(traffic())


class Scripted(EdgeDetector):
    """Gives the scores that it was handed."""

    def __init__(self, scores):
        super().__init__()
        self._scores = scores

    def score_and_learn(self, batch):
        scores, self._scores = np.split(self._scores, [len(batch)])
        return scores

    def status(self):
        return Status(warmup=1, snapshots=0)


def background(count, seed=0):
    rng = np.random.default_rng(seed)
    return pl.DataFrame(
        {
            "src": rng.integers(1000, 3000, count),
            "dst": rng.integers(1000, 3000, count),
            "score": rng.normal(size=count),
        }
    )


def odd(src, dst):
    src, dst = np.broadcast_arrays(src, dst)
    return pl.DataFrame({"src": src, "dst": dst, "score": np.full(len(src), 9.0)})


def run(*parts):
    edges = pl.concat(parts).with_columns(time=pl.int_range(pl.len()) / 10)
    return Pipeline(Scripted(edges["score"].to_numpy())).process(batch(edges))


def joined(results):
    columns = [
        np.concatenate([getattr(r, name) for r in results]).tolist()
        for name in ("score", "p_value", "flagged")
    ]
    return *columns, [alert for each in results for alert in each.alerts]


@cache
def unbroken(name):
    return joined([Pipeline(name).process(EDGES)])


@pytest.mark.parametrize("name", EDGE_DETECTORS)
@settings(max_examples=3)
@given(points=st.lists(st.integers(19_000, len(EDGES)), min_size=3, max_size=8))
def test_results_survive_any_cuts_with_a_restore_at_each(name, points):
    results, state = [], Pipeline(name).state_dict()
    for piece in cut(EDGES, points):
        pipeline = Pipeline(name)
        pipeline.load_state_dict(state)
        results.append(pipeline.process(piece))
        state = pipeline.state_dict()
    assert joined(results) == unbroken(name)


def test_the_default_detector_alerts_on_a_planted_scan_and_on_nothing_ordinary():
    alerts = Pipeline().process(EDGES).alerts
    quoted = [{sample["id"] for sample in alert.samples} - {None} for alert in alerts]
    assert all(quoted)
    assert "planted-0" in set().union(*quoted)


@pytest.mark.parametrize(
    "shape", [lambda s: s, np.exp, lambda s: 1e9 + s / 1000, lambda s: -np.exp(-s)]
)
def test_p_values_are_uniform_whatever_the_scores_look_like(shape):
    edges = background(200_000)
    results = run(edges.with_columns(score=shape(edges["score"].to_numpy())))
    for level in (0.5, 0.05, 0.01, 0.001):
        assert (results.p_value[20_000:] < level).mean() == pytest.approx(level, rel=0.3)
    assert not results.alerts


def test_equal_scores_flag_nothing():
    results = run(background(20_000).with_columns(score=pl.lit(3.0)))
    assert (results.p_value == 1).all()


def test_nothing_is_flagged_during_warmup():
    results = run(background(500), odd(1, np.arange(2, 100)))
    assert not results.flagged.any()
    assert not results.alerts


def test_a_flood_stays_flagged_and_is_one_incident_with_few_messages():
    results = run(background(100_000), odd(1, np.full(30_000, 2)), background(10_000, seed=1))
    assert results.flagged[100_000:130_000].all()
    assert len({alert.id for alert in results.alerts}) == 1
    assert [alert.sequence for alert in results.alerts] == list(range(1, len(results.alerts) + 1))
    first, *middle, last = results.alerts
    assert (first.status, {alert.status for alert in middle}) == ("opened", {"updated"})
    assert len(middle) < 10
    assert (last.status, last.summary) == ("closed", "1 sent 30,000 odd edges to 1 peer in 50 min")


def test_separate_attacks_are_separate_incidents_until_an_edge_joins_them():
    results = run(
        background(100_000),
        odd(1, np.arange(10, 16)),
        odd(np.arange(20, 26), 2),
        odd(1, np.array([2])),
        background(10_000, seed=1),
    )
    opened = [alert for alert in results.alerts if alert.status == "opened"]
    assert [(alert.nodes[0].id, alert.nodes[0].role) for alert in opened] == [
        ("1", "src"),
        ("2", "dst"),
    ]
    (merged,) = (alert for alert in results.alerts if alert.status == "merged")
    closed = results.alerts[-1]
    assert (merged.status, merged.id, merged.merged_into) == ("merged", opened[1].id, opened[0].id)
    assert (closed.status, closed.id, closed.edges) == ("closed", opened[0].id, 13)


def hops(*nodes):
    return odd(np.array(nodes[:-1]), np.array(nodes[1:]))


STAR = np.arange(10, 30)
SHAPES = {
    "edge": [odd(1, np.full(60, 2))],
    "fan_out": [odd(1, STAR)],
    "fan_in": [odd(STAR, 1)],
    "node": [odd(1, STAR), odd(STAR + 100, 1)],
    "dense_group": [odd(source, STAR[:8]) for source in range(1, 9)],
    "path": [hops(*range(1, 9))],
    "snapshot": [
        odd(source, np.r_[source - 1, 10 * source + STAR[:6]]) for source in range(500, 560)
    ],
}


@pytest.mark.parametrize("shape", SHAPES)
def test_each_shape_is_named(shape):
    edges = pl.concat([background(20_000), *SHAPES[shape]]).with_columns(time=0)
    pipeline = Pipeline(Scripted(edges["score"].clip(None, 4.6).to_numpy()))
    alerts = pipeline.process(batch(edges)).alerts + pipeline.close_incidents()
    assert max(alerts, key=lambda alert: alert.edges).shape == shape


@pytest.mark.parametrize(("decisive", "opened"), [(8, [("edge", 1)]), (10, [])])
def test_one_edge_opens_an_incident_only_if_its_score_is_decisive(decisive, opened):
    edges = pl.concat([background(20_000), odd(1, np.array([2]))]).with_columns(time=0)
    detector = Scripted(edges["score"].to_numpy())
    detector.decisive = decisive
    assert [(a.shape, a.edges) for a in Pipeline(detector).process(batch(edges)).alerts] == opened


def test_a_run_of_mildly_odd_edges_is_flagged_once():
    mild = odd(1, np.arange(10, 16)).with_columns(score=2.6)
    assert run(background(20_000), mild).flagged[-6:].sum() == 1


def test_closing_incidents_reports_each_once():
    edges = pl.concat([background(20_000), odd(1, np.arange(10, 20))])
    pipeline = Pipeline(Scripted(edges["score"].to_numpy()))
    pipeline.process(EdgeBatch.of(edges["src"], edges["dst"], np.zeros(len(edges))))
    assert len(pipeline.open_incidents) == 1
    assert [(a.status, a.edges) for a in pipeline.close_incidents()] == [("closed", 10)]
    assert (pipeline.close_incidents(), pipeline.open_incidents) == ([], [])


@pytest.mark.parametrize(("per_day", "weak"), [(10, range(2, 6)), (10_000, [20])])
def test_the_budget_holds_back_weak_incidents_but_never_an_overwhelming_one(per_day, weak):
    parts = [background(20_000)]
    for source in range(20):
        parts += [odd(source, 5000 + 10 * source + np.arange(3)), background(200, seed=source)]
    edges = pl.concat([*parts, odd(99, np.arange(9000, 9040))]).with_columns(time=0)
    detector = Scripted(edges["score"].to_numpy())
    detector.tail = ((3, 1), (9, 1e-9))
    alerts = (
        Pipeline(detector, limits=Limits(incidents_per_day=per_day)).process(batch(edges)).alerts
    )
    *others, last = (alert.nodes[0].id for alert in alerts if alert.status == "opened")
    assert len(others) in weak
    assert last == "99"


def test_a_detectors_own_tail_keeps_any_flood_flagged():
    edges = pl.concat([background(20_000), odd(np.arange(10_000, 50_000), 2)])
    detector = Scripted(edges["score"].to_numpy())
    detector.tail = ((3, 1), (8, 1e-4))
    results = Pipeline(detector).process(batch(edges.with_columns(time=0)))
    assert results.flagged[20_000:].all()
    assert len({alert.id for alert in results.alerts}) == 1
