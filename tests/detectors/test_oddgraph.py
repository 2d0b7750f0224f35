import json
from pathlib import Path

import jsonschema
import msgspec
import numpy as np
import polars as pl
import pytest
import torch
from sklearn.metrics import average_precision_score, roc_auc_score

from detectors import EdgeBatch, Limits, Options, Pipeline
from detectors.alerts.alert import json_schema
from detectors.features import memory
from detectors.features.memory import GraphMemory
from detectors.learning.backgrounds import background
from detectors.learning.planting import KINDS, ORDINARY, plant
from detectors.learning.pretraining import Effort, pretrain
from detectors.methods.oddgraph import OddGraph, shipped_network
from detectors.state import part
from stream.evaluate import truth
from tests.support import scenarios
from tests.support.streams import START, batch, cut, rows_of, traffic


@pytest.fixture(scope="module")
def alerts():
    pipeline = Pipeline()
    return pipeline.process(batch(traffic())).alerts + pipeline.close_incidents()


def about(alerts, planted):
    return [alert for alert in alerts if any(s["id"] == planted for s in alert.samples)]


@pytest.mark.parametrize(
    ("planted", "shape", "code"),
    [
        ("planted-0", "fan_out", "new_targets"),
        ("planted-1", "fan_in", "new_sources"),
        ("planted-2", "dense_group", "new_targets"),
    ],
)
def test_each_planted_incident_gets_its_shape_and_its_reason(alerts, planted, shape, code):
    last = about(alerts, planted)[-1]
    assert (last.status, last.shape) == ("closed", shape)
    assert last.severity in ("high", "critical")
    reason = next(reason for reason in last.reasons if reason.code == code)
    assert reason.node in {node.id for node in last.nodes}
    assert reason.observed > 3 * reason.usual
    assert len(about(alerts, planted)) <= 8


def test_alerts_fit_the_published_schema(alerts):
    published = json.loads((Path(__file__).parents[2] / "docs/alert.schema.json").read_text())
    assert published == json_schema()
    assert alerts
    for alert in alerts:
        jsonschema.validate(json.loads(msgspec.json.encode(alert)), published)


def test_a_flood_of_hours_stays_flagged_as_one_incident_with_a_surge_for_its_reason():
    edges = scenarios.long_flood(seed=0, per_day=12_000).rename({"odd": "id"})
    results = Pipeline().process(batch(edges))
    assert results.flagged[edges["id"]][-5000:].mean() > 0.99
    told = about(results.alerts, True)
    assert len({alert.id for alert in told}) == 1
    assert (told[-1].shape, told[-1].status) == ("edge", "closed")
    assert "surge" in {reason.code for reason in told[-1].reasons}


def test_a_short_flood_on_one_pair_alerts_where_pairs_do_not_burst():
    edges = traffic(ordinary=8000, incidents=0)
    times = edges["time"][7000] + np.linspace(0, 10, 600)
    flood = scenarios.with_edges(edges.drop("id").with_columns(odd=False), "a", "b", times)
    told = about(Pipeline().process(batch(flood.rename({"odd": "id"}))).alerts, True)
    assert told[-1].shape == "edge"


def test_a_new_service_stops_being_odd():
    edges = scenarios.new_service(seed=0, per_day=8000)
    results = Pipeline().process(batch(edges))
    late = edges["time"] > 4 * scenarios.DAY
    assert results.flagged[late & edges["odd"]].mean() < 0.01
    assert results.flagged[late].mean() < 0.002


@pytest.mark.parametrize(
    ("rows", "skew_s"),
    [
        ([20_000], 3000),
        (slice(20_000, None, 3000), 1800),
        (slice(20_000, None, 10), 10_800),
        ([20_000], 2.4e9),
        ([20_000], -1.7e9),
        (slice(20_000, None), 1e7),
    ],
    ids=["one early", "a rare sensor", "a busy sensor", "2099", "1970", "a gap of months"],
)
def test_wrong_clocks_and_gaps_raise_no_alert_and_hide_none(rows, skew_s):
    edges = traffic(ordinary=50_000, incidents=1)
    time = START + np.arange(len(edges)) / 1000
    time[rows] += skew_s
    results = Pipeline(OddGraph(learns=False)).process(batch(edges.with_columns(time=time)))
    assert results.flagged[edges["id"].is_null()].mean() < 0.002
    assert about(results.alerts, "planted-0") == results.alerts != []


def test_one_timestamp_for_everything_is_not_one_burst():
    edges = traffic(ordinary=40_000, incidents=1).with_columns(time=0)
    results = Pipeline().process(batch(edges))
    assert results.flagged[edges["id"].is_null()].mean() < 0.005
    assert about(results.alerts, "planted-0")


def test_a_slow_takeover_is_explained_by_its_run():
    edges, rows = traffic(ordinary=12_000, incidents=0), np.arange(11_000, 12_000, 100)
    host = edges["src"][10_990]
    unmet = edges.filter(~pl.col("dst").is_in(edges.filter(src=host)["dst"].implode()))
    edges = edges.with_columns(
        edges["src"].clone().scatter(rows, host),
        edges["dst"].clone().scatter(rows, unmet["dst"].unique(maintain_order=True)[:10]),
    )
    detector = OddGraph()
    scores = detector.score_and_learn(batch(edges))
    assert (scores[rows[3:]] > np.quantile(scores[6000:], 0.99)).all()
    assert "unlikely_run" in {reason.code for row in rows for reason in detector.explain(row)}


def test_odd_amounts_and_ports_are_found_and_named():
    edges = scenarios.odd_attributes(seed=0, per_day=20_000)
    ends, odd = (edges["src"], edges["dst"], edges["time"]), edges["odd"].to_numpy()
    detector = OddGraph(learns=False)
    scores = detector.score_and_learn(EdgeBatch.of(*ends, attrs=edges["amount", "port"].to_dict()))
    bare = OddGraph(learns=False).score_and_learn(EdgeBatch.of(*ends))
    assert roc_auc_score(odd, scores) > 0.85 > 0.6 > roc_auc_score(odd, bare)
    recent = np.flatnonzero(odd[-9000:]) + len(odd) - 9000
    for row in recent[np.argsort(-scores[recent])[:10]].tolist():
        name = "port" if edges["port"][row] not in (22, 53, 80, 443, 5432) else "amount"
        assert detector.explain(row)[0].text.startswith(f"{name} was {edges[name][row]:g}")


def test_attributes_give_the_same_scores_as_text_in_any_batches_and_across_a_restore():
    edges = scenarios.odd_attributes(seed=0, per_day=3000)
    edges = edges.with_columns(pl.when(pl.col("port") != 53).then("port"))
    ends, attrs = (edges["src"], edges["dst"], edges["time"]), edges["amount", "port"]
    expected = OddGraph().score_and_learn(EdgeBatch.of(*ends, attrs=attrs.to_dict()))
    scores, state = [], OddGraph().state_dict()
    for piece in cut(EdgeBatch.of(*ends, attrs=attrs.cast(pl.String).to_dict()), [1, 777, 2000]):
        detector = OddGraph()
        detector.load_state_dict(state)
        scores.append(detector.score_and_learn(piece))
        state = detector.state_dict()
    assert np.array_equal(np.concatenate(scores), expected)


def test_each_of_the_last_10000_rows_can_be_explained():
    edges = batch(traffic(ordinary=12_100, incidents=0))
    whole, short = (OddGraph(Options(snapshot_events=6000), learns=False) for _ in range(2))
    whole.score_and_learn(edges)
    short.score_and_learn(edges[:6000])
    rows = range(2100, 2140)
    reasons = [whole.explain(row) for row in rows]
    assert any(reasons)
    assert reasons == [short.explain(row) for row in rows]


def test_types_keep_equal_ids_apart_and_undirected_edges_have_no_first_end():
    def nodes(**options):
        detector = OddGraph()
        detector.score_and_learn(EdgeBatch.of([42, 42], ["42", "42"], [0, 1], **options))
        return detector.status().nodes

    assert (nodes(), nodes(types=("user", "shop")), nodes(types=(["a", "b"], "b"))) == (1, 2, 2)
    edges = traffic(ordinary=1000, incidents=0)
    one, other = (
        OddGraph().score_and_learn(EdgeBatch.of(edges[a], edges[b], edges["time"], directed=False))
        for a, b in (("src", "dst"), ("dst", "src"))
    )
    assert np.array_equal(one, other)


def test_typed_pairs_that_swap_their_ids_are_not_one_pair():
    graph, edges = GraphMemory(), EdgeBatch.of([1, 2], [2, 1], [0, 1], types=("user", "item"))
    graph.observe(edges.ends, np.arange(2))
    assert graph.pairs.size == 2


def test_one_off_ids_do_not_push_out_established_nodes():
    regulars, bots = np.random.default_rng(0).integers(50, size=4000), np.arange(1000, 7000)
    detector = OddGraph(learns=False)
    detector.limits = Limits(memory_bytes=1_300_000)
    src, dst = np.r_[regulars, bots], np.r_[100 + regulars % 5, np.full(len(bots), 100)]
    detector.score_and_learn(EdgeBatch.of(src, dst, np.arange(len(src))))
    assert detector.status().evicted > 5000
    held = rows_of(detector, "_graph.nodes", memory.NODE)["key"]
    assert np.isin(EdgeBatch.of(regulars, regulars, regulars).ends[:, 0], held).all()


def test_rehearsals_leave_no_trace_in_the_graph():
    edges, states = batch(traffic(ordinary=3000, incidents=0)), []
    for learns in (True, False):
        detector = OddGraph(learns=learns)
        detector.score_and_learn(edges)
        states.append(part("_graph", detector.state_dict()))
        states[-1]["nodes.rows"].view(memory.NODE)["run"] = 0  # this follows the head, which learns
    np.testing.assert_equal(*states)


def test_a_smaller_share_of_learning_puts_training_off_and_does_not_give_it_up():
    edges, steps = batch(traffic(ordinary=12_000, incidents=0)), {}
    for share in (1, 0.1):
        detector = OddGraph()
        detector.limits, steps[share] = Limits(learning_share=share), []
        for part_of_it in edges.chunks(3000):
            detector.score_and_learn(part_of_it)
            steps[share].append(detector.state_dict().get("_adaptation._learner.adam.0.steps", 0))
    assert steps[0.1][0] == 0 < steps[0.1][-1] < steps[1][0]


def test_a_fork_sees_what_the_graph_itself_would():
    edges, advance = batch(traffic(ordinary=3000, incidents=0)), shipped_network().states.advancer()
    ends, elapsed = edges.ends, np.arange(3000) * 1000
    graph = GraphMemory()
    graph.observe(ends[:2000], elapsed[:2000])
    graph.close(advance)
    fork = graph.fork()
    fork.borrow(graph, ends[2000:])
    assert fork.nodes.size < graph.nodes.size
    ours, theirs = (each.observe(ends[2000:], elapsed[2000:]) for each in (fork, graph))
    np.testing.assert_equal(*(tuple(seen._replace(slots=None)) for seen in (ours, theirs)))


def test_planting_keeps_the_real_edges_in_order_and_plants_every_kind():
    rng = np.random.default_rng(0)
    ends = background(rng, 6000)[0].astype(np.uint64)
    planted = plant(rng, ends, 1000, (ends[:1000, 0], ends[:1000, 1]), 600)
    real = planted.kind == ORDINARY
    assert np.array_equal(planted.ends[real], ends[1000:])
    assert np.array_equal(planted.row[real], np.arange(len(ends) - 1000))
    assert (np.diff(planted.row) >= 0).all()
    assert set(planted.kind[~real]) == set(range(len(KINDS)))


def test_adapting_ranks_planted_incidents_better_than_the_shipped_weights_alone():
    edges = truth.planted(traffic(ordinary=60_000, incidents=0, seed=1), seed=0)
    odd = edges["incident"].is_not_null()
    adapted, fixed = (
        average_precision_score(odd, OddGraph(learns=learns).score_and_learn(batch(edges)))
        for learns in (True, False)
    )
    assert adapted > max(fixed, 0.5)


def test_the_shipped_node_states_tell_nodes_apart_and_move_the_score():
    edges, detector = batch(traffic(ordinary=3000, incidents=0)), OddGraph(learns=False)
    scores = detector.score_and_learn(edges)
    assert rows_of(detector, "_graph.nodes", memory.NODE)["window"][:, 0].std(axis=0).mean() > 0.02
    deaf = shipped_network()
    deaf.head.weights[0].data[memory.STATES :] = 0
    assert (
        np.abs(OddGraph(network=deaf, learns=False).score_and_learn(edges) - scores).mean() > 0.02
    )


def test_pretraining_repeats_exactly_and_trains_the_states_end_to_end():
    effort = Effort(first_streams=2, first_steps=30, joint_rounds=1, last_streams=2, last_steps=30)
    network, again = (pretrain(effort, 3, lambda _: None) for _ in range(2))
    untrained = pretrain(Effort(2, 30, 0, 2, 30), 3, lambda _: None)
    assert network.fingerprint() == again.fingerprint()
    assert not any(map(torch.equal, network.states.parameters(), untrained.states.parameters()))
    assert network.head.weights[0][memory.STATES :].abs().sum() > 0
    assert network.state_dict().keys() == shipped_network().state_dict().keys()
