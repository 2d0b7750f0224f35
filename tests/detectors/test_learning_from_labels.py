"""The default detector with feedback, on simulated payments whose frauds it cannot see alone."""

from functools import cache

import numpy as np
import pytest
from sklearn.metrics import average_precision_score

from detectors import EdgeBatch, Labels, Limits, Pipeline, Results
from detectors.labels.feedback.selector import least_convincing
from detectors.labels.feedback.store import ROW
from detectors.methods.oddgraph import OddGraph
from tests.support.streams import cut

COUNT, PER_DAY, DAY_S = 30_000, 100, 86_400
LABELLED_BY, ARRIVAL = 6000, 15_000  # 90 days apart
SCAN, JOBS = slice(22_000, 22_060), [slice(at, at + 40) for at in (5000, 18_000, 26_000)]


@cache
def payments():
    """Frauds are large gift-card payments. There is also a scan, and two nodes' mass payouts."""
    rng = np.random.default_rng(0)
    src = rng.integers(400, size=COUNT)
    dst = 1000 + src % 20 * 5 + rng.integers(5, size=COUNT)
    fraud = rng.random(COUNT) < 0.015
    for rows, node in zip([SCAN, *JOBS], (7, 5000, 5000, 5001), strict=True):
        src[rows], fraud[rows] = node, False
        dst[rows] = 1000 + rng.permutation(100)[: rows.stop - rows.start]
    goods = np.where(fraud, "gift", rng.choice(["gift", *"abcdefg"], COUNT))
    amount = np.exp(np.where(fraud, rng.normal(4.5, 0.3, COUNT), rng.normal(3, 1, COUNT)))
    ids = np.arange(COUNT)
    attrs, group = {"goods": goods, "amount": amount}, np.where(fraud, ids // 1000, None)
    time = ids * DAY_S / PER_DAY
    return EdgeBatch.of(src, dst, time, attrs=attrs, tags={"id": ids}, group=group), fraud


def new(**limits):
    return Pipeline(OddGraph(learns=False), limits=Limits(**limits))


@cache
def waiting():
    pipeline = new()
    pipeline.process(payments()[0][:ARRIVAL])
    return pipeline.state_dict()


def taught(*labels):
    pipeline = new()
    pipeline.load_state_dict(waiting())
    for each in labels:
        assert pipeline.teach(each).all()
    return pipeline


def later(pipeline):
    return pipeline.process(payments()[0][ARRIVAL:])


@cache
def untaught():
    return later(taught())


def chargebacks():
    return np.flatnonzero(payments()[1][:LABELLED_BY])[-50:]


def of_edges(ids, odd):
    return Labels.of("edges", ids, np.broadcast_to(odd, len(ids)))


def precision(results):
    return average_precision_score(payments()[1][ARRIVAL:], results.score)


def among_later(rows):
    return slice(rows.start - ARRIVAL, rows.stop - ARRIVAL)


def test_chargebacks_that_are_90_days_late_teach_without_a_storm_or_a_lost_kind():
    pipeline, before = taught(of_edges(chargebacks(), True)), untaught()
    after, status = later(pipeline), pipeline.status()
    assert precision(after) > 5 * precision(before)
    assert (status.labels, status.updates_adopted, status.updates_refused) == (50, 1, 0)
    assert status.horizon_s == pytest.approx(COUNT / PER_DAY * DAY_S, rel=0.01)
    assert pipeline.model_version == new().model_version + "+1"
    for p in (0.1, 0.02):
        assert (after.p_value < p).mean() == pytest.approx((before.p_value < p).mean(), rel=0.4)
    assert after.flagged.sum() == pytest.approx(before.flagged.sum(), rel=0.4)
    scan = among_later(SCAN)
    assert after.flagged[scan].sum() >= 0.9 * before.flagged[scan].sum() > 20


def test_a_fifth_of_the_verdicts_wrong_still_helps():
    ids = np.append(chargebacks()[:25], np.flatnonzero(~payments()[1])[4000:4025])
    odd = payments()[1][ids] ^ (np.arange(50) % 5 == 0)
    assert precision(later(taught(of_edges(ids, odd)))) > 2 * precision(untaught())


def test_labels_that_do_not_predict_each_other_are_refused():
    pipeline = taught(of_edges(np.arange(3000, 4000, 20), True))
    assert np.array_equal(later(pipeline).score, untaught().score)
    assert (pipeline.status().updates_adopted, pipeline.status().updates_refused) == (0, 1)
    assert pipeline.model_version == new().model_version


def test_a_cleared_node_is_excused_and_no_other():
    before, after = untaught(), later(taught(Labels.of("nodes", [5000], [False])))
    same, other = map(among_later, JOBS[1:])
    assert (before.score[same] - after.score[same]).mean() > 1
    assert after.score[other].mean() > before.score[other].mean() - 0.3
    assert (after.score <= before.score).all()


def test_labels_on_groups_apply_to_their_edges():
    pipeline = taught(Labels.of("groups", range(1, 9), [True] * 8))
    assert pipeline.status().labels > 80
    assert precision(later(pipeline)) > 3 * precision(untaught())


def test_an_unknown_item_is_reported_and_changes_nothing():
    pipeline = taught()
    unknown = [
        Labels.of(kind, ["nobody", "20000"], [1, 1]) for kind in ("edges", "nodes", "groups")
    ]
    assert not pipeline.teach(Labels.joined(unknown)).any()
    assert np.array_equal(later(pipeline).score, untaught().score)


def test_to_withdraw_the_labels_undoes_their_lesson():
    edges, pipeline = payments()[0], taught(of_edges(chargebacks(), True))
    pipeline.process(edges[ARRIVAL:20_000])
    assert pipeline.teach(of_edges(chargebacks(), None)).all()
    assert np.array_equal(pipeline.process(edges[20_000:]).score, untaught().score[5000:])
    assert pipeline.status().labels == 0


def test_cuts_of_edges_and_labels_do_not_matter_with_a_restore_at_each():
    edges, limits = payments()[0], {"memory_bytes": 5 * 10**6, "max_age_s": 150 * DAY_S}
    labels = Labels.joined(
        [of_edges(np.arange(5000, 5040), False), of_edges(np.flatnonzero(payments()[1])[60:], True)]
    )
    whole, parts, state = new(**limits), [], new().state_dict()
    expected = [whole.process(edges[:7000])]
    whole.teach(labels)
    expected = Results.joined([*expected, whole.process(edges[7000:])])
    for number, piece in enumerate(cut(edges, [1, 3333, 7000, 7001, 7002, 12_345, 22_030])):
        pipeline = new(**limits)
        pipeline.load_state_dict(state)
        for start in range(0, len(labels), 37) if number == 3 else ():
            pipeline.teach(labels[start : start + 37])
        parts.append(pipeline.process(piece))
        state = pipeline.state_dict()
    assert whole.status().updates_adopted
    assert np.array_equal(Results.joined(parts).p_value, expected.p_value)
    assert Results.joined(parts).alerts == expected.alerts


def test_a_full_store_keeps_the_recent_the_odd_and_a_sample():
    edges, pipeline = payments()[0], new(memory_bytes=8 * 10**6)
    pipeline.process(edges)
    known = pipeline.teach(of_edges(np.arange(COUNT), False))
    assert known.sum() * ROW.itemsize < 1.05 * pipeline.limits.side_bytes
    within = round(pipeline.status().horizon_s / DAY_S * PER_DAY)
    assert within > 3000
    assert known[-within:].all()
    assert known[among_later(SCAN).start + ARRIVAL + 20 : SCAN.stop].all()
    assert 0.02 < known[20_000:24_000].mean() < 0.2


def test_labelled_edges_are_erased_by_the_deadline():
    edges, pipeline = payments()[0], new(max_age_s=100 * DAY_S)
    pipeline.process(edges[:LABELLED_BY])
    labels = Labels.joined([of_edges(chargebacks(), True), Labels.of("nodes", [5000], [False])])
    assert pipeline.teach(labels).all()
    pipeline.process(edges[LABELLED_BY : LABELLED_BY + 10])
    pipeline.pass_time(100 * DAY_S)
    assert not pipeline.teach(labels).any()
    held = [each for name, each in pipeline.state_views().items() if "_precedents._rows" in name]
    assert [len(each) for each in held] == [0] == [pipeline.status().labels]


def test_a_raised_edge_says_that_it_is_like_the_confirmed():
    (edges, fraud), detector = payments(), OddGraph(learns=False)
    detector.score_and_learn(edges[:LABELLED_BY])
    detector.teach(of_edges(chargebacks(), True))
    detector.score_and_learn(edges[LABELLED_BY:7000])
    is_told = np.array(["confirmed" in str(detector.explain(row)) for row in range(600, 1000)])
    assert is_told[fraud[6600:7000]].mean() > 0.7 > 0.2 > is_told.mean()


def test_queries_are_of_unlabelled_edges_and_change_nothing():
    pipeline = taught()
    asked = pipeline.queries(20)
    ids = [each.tags["id"] for each in asked]
    assert len(set(ids)) == 20
    assert [each.src for each in asked] == [str(payments()[0].src[at]) for at in ids]
    assert [each.worth for each in asked] == sorted((each.worth for each in asked), reverse=True)
    assert np.array_equal(later(pipeline).score, untaught().score)
    pipeline.teach(of_edges(ids, False))
    assert not set(ids) & {each.tags["id"] for each in pipeline.queries(20)}
    assert new().queries(5) == []


def test_the_selector_asks_once_about_each_crowd_that_has_no_label():
    crowds = np.repeat(10 * np.eye(4, dtype=np.float32), [50, 20, 20, 20], axis=0)
    chosen = least_convincing(crowds, crowds[-5:], 3)
    assert sorted(crowds[at].argmax() for at, _ in chosen) == [0, 1, 2]
