"""Memory, age and several graphs."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from detectors import EdgeBatch, Limits, Pipeline
from tests.support.streams import batch, cut, traffic

TIGHT = Limits(memory_bytes=600_000, max_age_s=400)
with_nodes = pytest.mark.parametrize("name", ["oddgraph", "addgraph"])


def stored(pipeline):
    return b"".join(array.tobytes() for array in pipeline.state_views().values())


def with_a_secret():
    edges = traffic(ordinary=8000, incidents=0)
    rows = np.arange(7000, 7040)
    edges = edges.with_columns(edges["src"].clone().scatter(rows, "secret-name"))
    edges = edges.with_columns(edges["dst"].clone().scatter(rows, edges["src"][:40]))
    return batch(edges)


@with_nodes
@settings(max_examples=2)
@given(points=st.lists(st.integers(0, 8000), min_size=3, max_size=6))
def test_results_under_tight_limits_survive_any_cuts_with_a_restore_at_each(name, points):
    edges, whole = with_a_secret(), Pipeline(name, limits=TIGHT)
    expected, results, state = whole.process(edges), [], Pipeline(name).state_dict()
    for piece in cut(edges, points):
        pipeline = Pipeline(name, limits=TIGHT)
        pipeline.load_state_dict(state)
        results.append(pipeline.process(piece))
        state = pipeline.state_dict()
    assert whole.status().expired or whole.status().evicted
    assert np.array_equal(np.concatenate([each.p_value for each in results]), expected.p_value)
    assert [alert for each in results for alert in each.alerts] == expected.alerts


@with_nodes
@pytest.mark.parametrize("idle", [False, True])
def test_an_id_and_its_key_are_erased_by_the_deadline(name, idle):
    edges, pipeline = with_a_secret(), Pipeline(name, limits=Limits(max_age_s=600))
    pipeline.process(edges)
    pipeline.close_incidents()
    key = edges.ends[7000, 0].tobytes()
    assert key in stored(pipeline)
    assert b"secret-name" in stored(pipeline)
    if idle:
        pipeline.pass_time(600)
        assert pipeline.status().nodes == 0
    else:
        later = edges[:5100]
        pipeline.process(EdgeBatch.of(later.src, later.dst, later.time + 800))
    assert key not in stored(pipeline)
    assert b"secret-name" not in stored(pipeline)
    assert np.isfinite(pipeline.process(edges[:1000]).score).all()


def test_long_ids_and_attributes_stay_within_a_limit_that_is_lowered():
    rng, pipeline = np.random.default_rng(0), Pipeline()
    ids = [f"{number:x>2000}" for number in rng.integers(10**6, size=40_000)]
    edges = EdgeBatch.of(ids[::2], ids[1::2], range(20_000), attrs={"port": range(20_000)})
    pipeline.process(edges[:10_000])
    assert pipeline.status().memory_bytes > 20 * 10**6
    pipeline.limits = replace(pipeline.limits, memory_bytes=16 * 10**6)
    pipeline.process(edges[10_000:])
    assert len(stored(pipeline)) < 16 * 10**6
    assert pipeline.status().warmup == 1


def test_a_small_graph_is_small():
    pipeline = Pipeline()
    pipeline.process(batch(traffic(ordinary=200, incidents=0)))
    assert len(stored(pipeline)) < 10**6


def test_alerts_name_their_graph_and_say_whether_they_opened_in_a_backfill():
    edges, alerts = with_a_secret(), []
    for graph, backfill in (("a", True), ("b", False)):
        pipeline = Pipeline(graph=graph)
        told = pipeline.process(edges, backfill=backfill).alerts + pipeline.close_incidents()
        assert {(alert.graph, alert.backfill) for alert in told} == {(graph, backfill)}
        alerts.append({alert.id for alert in told})
    assert not set.intersection(*alerts)
