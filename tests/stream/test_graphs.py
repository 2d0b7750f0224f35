"""A slot's graphs, with no Kafka: sharing memory, idling, and saving."""

from dataclasses import replace

import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from prometheus_client import CollectorRegistry

from detectors import Pipeline
from detectors.alerts.suspects import QUIET_S
from detectors.limits import Limits
from stream.runtime import graphs as graphs_module
from stream.runtime.graphs import Graphs
from stream.serve.metrics import Metrics, Totals
from stream.settings import Settings
from tests.support.streams import batch, cut, traffic

SKETCHES = Settings(graph="tenant", detector="midas-f", snapshot_events=100)


def tenants(count, edges, seed=0):
    """Traffic in which tenant 0 has half of the edges."""
    rng = np.random.default_rng(seed)
    names = rng.integers(count, size=edges) * (rng.random(edges) < 0.5)
    return traffic(edges, 0, seed).drop("id").with_columns(graph=names.astype(str))


def copied(graphs):
    return {name: array.copy() for name, array in graphs.state_views().items()}


def test_each_graph_is_scored_as_if_it_were_alone():
    edges = tenants(3, 3000)
    scores = Graphs(SKETCHES, Limits()).process(edges).score
    for (name,), own in edges.with_columns(score=scores).group_by("graph"):
        alone = Graphs(SKETCHES.model_copy(update={"graph": None}), Limits())
        assert (alone.process(own).score == own["score"].to_numpy()).all(), name


@settings(max_examples=6)
@given(st.lists(st.integers(0, 1500), max_size=4), st.sampled_from([3, 9]))
def test_cuts_and_restores_change_nothing_even_when_memory_is_short(points, count):
    chosen, limits = Settings(graph="tenant"), Limits(memory_bytes=10_000_000)
    edges = tenants(count, 1500).filter((pl.col("graph") != "8") | (pl.int_range(1500) % 7 == 0))
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(graphs_module, "_ROUND_EDGES", 400)
        whole, graphs, scores = Graphs(chosen, limits), Graphs(chosen, limits), []
        expected = whole.process(edges).score
        for part in cut(edges, points):
            scores.append(graphs.process(part).score)
            graphs = Graphs(chosen, limits, copied(graphs))
    assert (np.concatenate(scores) == expected).all()
    assert graphs.totals().graphs_evicted == whole.totals().graphs_evicted
    assert (whole.totals().graphs_evicted > 0) == (count > 8)


def test_a_flood_of_one_off_graphs_pushes_out_no_busy_one():
    edges, limits = tenants(10**6, 1500), Limits(memory_bytes=20_000_000)
    busy = (edges["graph"] == "0").to_numpy()
    graphs = Graphs(SKETCHES, limits)
    scores = graphs.process(edges).score
    assert (scores[busy] == Graphs(SKETCHES, limits).process(edges.filter(busy)).score).all()
    assert graphs.totals().memory_bytes <= limits.memory_bytes
    assert graphs.totals().graphs_evicted > 500
    graphs.set_limits(replace(limits, memory_bytes=2_500_000))
    assert graphs.totals().graphs == 2


def test_a_quiet_graph_closes_its_incidents_and_is_erased_while_another_is_busy():
    edges = traffic(incidents=1).drop("id")[:20_500].with_columns(graph=pl.lit("quiet"))
    graphs = Graphs(Settings(graph="tenant"), Limits(max_age_s=100_000))
    (opened, *_) = graphs.process(edges.with_columns(backfill=True)).alerts
    assert (opened.graph, opened.backfill) == ("quiet", True)
    graphs.conclude(1000, idle=False)
    assert not graphs.is_due(1000 + QUIET_S - 1)

    def go_on(now):
        graphs.process(edges[:1].with_columns(graph=pl.lit("busy")))
        assert graphs.is_due(now)
        return graphs.conclude(now, idle=True)

    assert (opened.id, "closed") in [(each.id, each.status) for each in go_on(1000 + QUIET_S)]
    assert not graphs.is_due(1001 + QUIET_S)
    go_on(101_000)
    assert (graphs.totals().graphs, graphs.totals().nodes) == (1, 2)
    assert b"quiet" not in b"".join(array.tobytes() for array in graphs.state_views().values())


def test_a_lone_graph_is_the_plain_pipeline():
    edges = traffic(2000, 0).drop("id")
    scores = Graphs(Settings(), Limits()).process(edges).score
    assert (scores == Pipeline().process(batch(edges)).score).all()


def test_the_number_of_series_does_not_follow_nodes_graphs_or_slots():
    metrics = Metrics(registry := CollectorRegistry())
    counts = set()
    for slot, size in enumerate((100, 10**6)):
        metrics.show(slot, Totals(nodes=size, graphs=size // 100))
        counts.add(sum(len(family.samples) for family in registry.collect()))
    assert (len(counts), registry.get_sample_value("oddedge_nodes")) == (1, 10**6 + 100)
