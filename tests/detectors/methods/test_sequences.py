"""The label-free methods for edges, ratings, series, snapshots and groups."""

from dataclasses import replace

import numpy as np
import polars as pl
import pytest
import torch
from sklearn.metrics import roc_auc_score

from detectors import EdgeBatch, Options, Pipeline, create
from detectors.parts.encoders.pairs import WIDTH
from detectors.parts.relations.series import Series
from detectors.parts.relations.walks import walks
from detectors.windows.window import Window
from tests.support import oddities
from tests.support.oddities import degree, driven, readings, wave

SEED = 0


def new(name, **changes):
    detector = create(name, Options(seed=SEED)).detector
    if hasattr(detector, "kind"):
        detector.kind = type("Twin", (detector.kind,), changes)
    return detector


def first(generator, **options):
    return next(generator(np.random.default_rng(SEED), **options))


@pytest.mark.parametrize(
    ("name", "generator", "least"),
    [
        ("aane", oddities.strangers, 0.95),
        ("arga", oddities.strangers, 0.95),
        ("aehe", oddities.strangers, 0.95),
        ("rev2", oddities.shills, 0.95),
        ("fraudeagle", oddities.shills, 0.95),
        ("gdn", oddities.stray_sensors, 0.9),
        ("deepsphere", oddities.mixed_shifts, 0.9),
        ("ucd", oddities.restless_threads, 0.9),
        ("gepc", oddities.limps, 0.9),
        ("hagne", oddities.impostors, 0.9),
    ],
)
def test_each_finds_its_own_kind_better_than_degree_and_than_untrained(name, generator, least):
    windows, truths = zip(*generator(np.random.default_rng(SEED)), strict=True)
    judged = [number for number, each in enumerate(truths) if each is not None]

    def auc(scores):
        odd, score = (np.concatenate([each[n] for n in judged]) for each in (truths, scores))
        return roc_auc_score(odd[known := np.isfinite(score)], score[known])

    # Without a rate no weight moves, though spheres, mixtures and medians still follow the data.
    idle = new(name, rate=0, first_steps=15, steps=1)
    idle.sweeps = 0
    trained, untrained = (auc([f.score for f in driven(d, windows)]) for d in (new(name), idle))
    by_degree = auc([degree(each, idle.flags) for each in windows])
    assert trained > least
    assert 1 - trained < (1 - untrained) / 3
    assert trained > max(by_degree, 1 - by_degree) + 0.15


def test_codes_score_later_edges_and_each_regulariser_does_its_work(monkeypatch):
    window, odd = first(oddities.strangers)
    later, later_odd = next(oddities.strangers(np.random.default_rng(99)))
    (aane,), (arga,) = (driven(new(name), [window]) for name in ("aane", "arga"))
    for found in (aane, arga):
        src, dst = found.codes[later.edge_index.numpy()]
        assert roc_auc_score(later_odd, (src[:, 0] * dst[:, 1]).sum(1)) > 0.9
    monkeypatch.setattr("detectors.methods.plausibility.aane._SPREADS", np.inf)
    (plain,) = driven(new("aane"), [window])
    assert aane.score[odd].mean() > plain.score[odd].mean() + 0.5
    arga_off, plain_off = (abs(f.codes[:, 1, :WIDTH].std(0) - 0.3).mean() for f in (arga, plain))
    assert arga_off < 0.7 * plain_off


def test_a_path_is_an_edge_and_an_earlier_one_that_it_touches():
    window, _ = first(oddities.strangers, edges=600)
    earlier, last = driven(new("aehe", first_steps=1), [window])[0].related.T
    assert np.array_equal(last, np.arange(600))
    assert (earlier < last).all()
    ends, drawn = window.edge_index.numpy(), earlier >= 0
    assert drawn.mean() > 0.5
    assert (ends[:, None, earlier] == ends[None]).any((0, 1))[drawn].all()
    edges, _ = walks(window, torch.arange(240), 600, 3, np.random.default_rng(0))
    assert ((edges.diff() < 0) | (edges[:, 1:] == -1)).all()


@pytest.mark.parametrize("name", ["rev2", "fraudeagle"])
def test_neither_the_scale_of_ratings_nor_a_stray_one_matters(name):
    stars, wide = (first(oddities.shills, scale=each)[0] for each in ((1, 5), (-10, 90)))
    wide.value[wide.value.argmax()] = 1e300
    scores = [driven(new(name), [each])[0].score for each in (stars, wide)]
    assert np.allclose(*scores, equal_nan=True)


@pytest.mark.parametrize("name", ["rev2", "fraudeagle"])
def test_old_ratings_count_until_they_are_erased_and_take_bounded_room(name):
    old, detector = first(oddities.shills)[0], new(name)
    old = replace(old, age=old.age + detector.span - 1)
    old.age[-200:] = 0
    # A shill and an honest rater praise an item that is new.
    later = Window.of([[0, 1], [2, 2]], value=[5, 5], keys=[0, 100, 9999])
    shill, honest, _ = driven(detector, [old, later])[1].score
    assert shill > honest + 0.1
    detector.limit_bytes = 10_000
    driven(detector, [old])
    assert detector.nbytes <= 10_000
    detector.erase(0)
    shill, honest, _ = driven(detector, [later])[0].score
    assert shill == honest


def test_the_steadiest_nodes_have_the_seats_and_give_them_up():
    series, rng = Series(), np.random.default_rng(SEED)
    for tick in range(30):
        steady = np.arange(4) + 10 * (tick >= 15)
        keys = [*steady, *rng.integers(100, 2**60, 20)]
        # The passers-by are busier, but are in the newest snapshot only.
        ends = np.c_[np.tile([[0, 1], [2, 3]], 3), np.arange(4, 24).repeat(5).reshape(2, -1)]
        window = Window.of(ends, keys=keys, age=[2, 2, 1, 1] + [0] * 52, oldest_us=tick)
        series.advance(window, 8 * series.rows.itemsize)
        assert len(series.rows) == len(set(series.rows["seat"])) == 8
    assert set(series.rows["key"][:4]) == {10, 11, 12, 13}
    assert (series.rows["past"][:4, -3:] == 1).all()
    series.erase(29)
    assert not len(series.rows)


def test_the_forecast_is_of_the_future_when_it_is_published_and_survives_a_restart():
    tick, sensor = (each.ravel() for each in np.mgrid[:45, :16])
    values = np.concatenate([100 + 10 * wave(each) for each in range(45)])
    edges = EdgeBatch.of(sensor, sensor, tick, attrs={"reading": values})
    whole, resumed = (Pipeline(create("gdn", Options(snapshot_events=16))) for _ in range(2))
    whole.process(edges[:650])
    resumed.load_state_dict(whole.state_dict())
    found, again = (pl.concat(each.process(edges[650:]).findings) for each in (whole, resumed))
    assert found.equals(again)
    assert found["snapshot"].max() + 2 > tick.max()
    last = found.filter(snapshot=found["snapshot"].max())
    for column, ahead, most in (("observed", 0, 1e-6), ("expected", 0, 2), ("forecast", 2, 2)):
        assert np.abs(last[column] - (100 + 10 * wave(last["snapshot"][0] + ahead))).mean() < most
    assert np.corrcoef(last["forecast"], last["forecast_oddness"])[0, 1] > 0.9


def test_an_erased_series_leaves_no_embedding():
    detector = new("gdn", first_steps=3, steps=1)
    driven(detector, [readings(wave(tick), tick) for tick in range(14)])
    assert detector.network.embedding.any()
    detector.erase(13)
    assert not detector.network.embedding.any()


def test_a_node_that_goes_silent_opens_an_incident():
    tick, node, _ = (each.ravel() for each in np.mgrid[:56, :40, :10])
    sends = (node != 7) | (tick < 54)
    edges = EdgeBatch.of(node[sends], node[sends], tick[sends])
    pipeline = Pipeline(create("gdn", Options(snapshot_s=1)))
    [opened, *_] = pipeline.process(edges).alerts + pipeline.finish().alerts
    assert opened.nodes[0].id == "7"
    assert opened.summary.endswith("it has gone silent after 20 edges")


def test_erased_snapshots_leave_no_cells():
    detector = new("deepsphere")
    driven(detector, [Window.of([[0], [1]], oldest_us=tick) for tick in range(3)])
    detector.erase(1)
    assert detector.network.past.isfinite().any(1).sum() == 1


def test_an_odd_snapshot_points_to_the_edges_responsible():
    windows = [each for each, _ in oddities.mixed_shifts(np.random.default_rng(SEED))][:16]
    usual = windows.pop().edge_index.numpy()
    windows.append(Window.of(np.c_[usual, np.tile([[70], [71]], 60)], number=15))
    found = driven(new("deepsphere", first_steps=20), windows)
    assert found[-1].score > found[-2].score
    assert (found[-1].related >= usual.shape[1]).all()
