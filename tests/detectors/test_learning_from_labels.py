"""The default detector with feedback, on simulated payments whose frauds it cannot see alone."""

from functools import cache

import numpy as np
import pytest
from sklearn.metrics import average_precision_score

from detectors import EdgeBatch, Labels, Limits, Pipeline, Results
from detectors.labels.feedback.cases import CASE, Cases
from detectors.labels.feedback.feedback import Feedback
from detectors.labels.feedback.lift import FOLDS, Lesson, Lift
from detectors.labels.feedback.listed import Listed
from detectors.labels.feedback.selector import least_convincing
from detectors.labels.feedback.store import ROW
from detectors.labels.feedback.traits import WIDTH, Scale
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


def test_a_kind_that_was_found_anyway_at_one_source_needs_little_raising():
    def need(score, sources):
        cases = Cases()
        cases.rows = np.zeros(40, CASE)
        cases.rows["y"], cases.rows["score"], cases.rows["src"] = 1, score, np.arange(40) % sources
        return cases.need()

    assert 0 < need(12, 1) < 0.2 < need(12, 40) < need(3, 1) == 1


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
    edges, pipeline = payments()[0], new(memory_bytes=4 * 10**6)
    pipeline.process(edges)
    known = pipeline.teach(of_edges(np.arange(COUNT), False))
    assert known.sum() * ROW.itemsize < 1.05 * pipeline.limits.memory_bytes / 8
    within = round(pipeline.status().horizon_s / DAY_S * PER_DAY)
    assert within > 3000
    assert known[-within:].all()
    assert known[among_later(SCAN).start + ARRIVAL + 20 : SCAN.stop].all()
    assert 0.02 < known[20_000:24_000].mean() < 0.2


def test_a_first_label_that_is_90_days_late_finds_its_edge_in_memory_that_is_spare():
    edges, pipeline = payments()[0], new(memory_bytes=12 * 10**6)
    assert pipeline.limits.side_bytes < 90 * PER_DAY * ROW.itemsize
    pipeline.process(edges[:ARRIVAL])
    assert pipeline.teach(of_edges(np.arange(LABELLED_BY, ARRIVAL), False)).all()


@pytest.mark.parametrize(("nodes", "per_day"), [(50, 10**6), (10**6, PER_DAY)])
def test_with_no_label_the_store_stays_small_on_a_fast_stream_or_beside_a_full_graph(
    nodes, per_day, monkeypatch
):
    ids, (src, dst) = np.arange(12_000), np.random.default_rng(0).integers(nodes, size=(2, 12_000))
    src[:8000], dst[:8000] = src[:8000] % 50, dst[:8000] % 50  # so it has grown, and must yield
    edges = EdgeBatch.of(src, dst, ids * DAY_S / per_day, tags={"id": ids})
    pipeline, bare = new(memory_bytes=6 * 10**6), new(memory_bytes=6 * 10**6)
    scores = pipeline.process(edges).score
    held = pipeline.teach(of_edges(ids, False)).sum()
    assert held * ROW.itemsize < 1.05 * pipeline.limits.side_bytes
    monkeypatch.setattr(Feedback, "borrowed", lambda *_: 0)
    assert np.array_equal(bare.process(edges).score, scores)


def test_a_node_that_is_labelled_odd_is_flagged_from_its_first_edge_until_that_is_undone():
    edges, first, pipeline = payments()[0], new(), new()
    assert first.teach(Labels.of("nodes", [5001, 5000], [True, False])).tolist() == [False] * 2
    pipeline.load_state_dict(first.state_dict())
    pipeline.process(edges[:ARRIVAL])
    job, listed = among_later(JOBS[2]), pipeline.process(edges[ARRIVAL : JOBS[2].start + 30])
    assert np.array_equal(listed.score[: job.start], untaught().score[: job.start])
    assert listed.flagged[job].all()
    assert not untaught().flagged[job.start]
    assert "5001 has been labelled as odd" in str(listed.alerts[-1].reasons)
    assert pipeline.teach(Labels.of("nodes", [5001], [None])).all()
    rest = pipeline.process(edges[JOBS[2].start + 30 :]).score
    assert np.array_equal(rest, untaught().score[job.start + 30 :])


def test_the_list_of_odd_nodes_keeps_the_active_within_its_limit_and_age():
    listed, keys = Listed(), Labels.of("nodes", range(100), [True] * 100).keys
    listed.teach(Labels.of("nodes", range(100), [True] * 100), 0)
    listed.raised(EdgeBatch.of([7, 200], [200, 8], [0, 1]).ends, np.array([1.0, 2.0]), np.zeros(2))
    listed.fit(10 * listed.row_bytes)
    assert (listed.size, *listed.has(keys[[7, 8]])) == (10, True, True)
    listed.erase(1)
    assert np.flatnonzero(listed.has(keys)).tolist() == [8]


def test_an_update_that_does_worse_on_held_back_labels_leaves_the_last_in_force():
    rng, lift = np.random.default_rng(0), Lift()
    traits = rng.normal(128, 10, (1040, WIDTH)).astype(np.uint8)
    traits[:40, 3] += 40
    y = np.where(np.arange(1040) < 40, 1, np.nan).astype(np.float32)
    lesson, scale = Lesson(traits, y, np.ones(1040), np.arange(1040) % FOLDS), Scale.of(traits)
    assert lift.learn(lesson, scale, 1) == (True, False)
    # Now three labels count, two of them wrong, and none can be told from the other two.
    few = np.where(np.isin(np.arange(1040), [0, 501, 502]), 1, np.nan).astype(np.float32)
    assert lift.learn(lesson._replace(y=few), scale, 1) == (False, True)
    lift.calibrate(traits[40:], rng.random(1000))
    assert lift.deviations(traits[:40]).mean() > 3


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
    crowd, rows = np.repeat(range(4), [50, 20, 20, 20]), np.zeros(110, ROW)
    rows["src"] = rows["dst"] = range(110)
    rows["traits"][range(110), crowd] = 10
    scale = Scale(np.zeros(WIDTH, np.float32), np.ones(WIDTH, np.float32))
    assert sorted(crowd[at] for at, _ in least_convincing(rows, rows[-5:], scale, 3)) == [0, 1, 2]
    rows["src"][:50] = rows["src"][-1]  # which has a label
    assert sorted(crowd[at] for at, _ in least_convincing(rows, rows[-5:], scale, 2)) == [1, 2]
