"""The stages of a sharded graph, against one worker, and under every order of delivery."""

import random
from collections import defaultdict, deque

import numpy as np
import pytest

from detectors import EdgeBatch, Limits, Pipeline
from detectors.contract import Options
from detectors.shards import Judge, Router, Shard, ShardedGraph
from detectors.shards.letters import owners
from detectors.shards.mail import Kind, Mail
from tests.support.streams import batch, cut, traffic

COARSE = Options(snapshot_events=500)


def with_ports(edges):
    ports = np.random.default_rng(0).zipf(2, len(edges))
    return EdgeBatch.of(edges["src"], edges["dst"], edges["time"], attrs={"port": ports})


@pytest.mark.parametrize("shards", [2, 7])
def test_with_the_same_weights_shards_score_nearly_as_one_worker(shards):
    edges, untaught = with_ports(traffic(3000, 1)), Limits(learning_share=1e-6)
    one = Pipeline(limits=untaught).process(edges).score
    many = Pipeline(ShardedGraph(shards), limits=untaught).process(edges).score
    assert np.corrcoef(one, many)[0, 1] > 0.999
    assert np.median(abs(one - many)) < 0.02


def test_an_incident_that_spans_the_shards_is_one_and_has_the_reasons_of_one_worker():
    edges = traffic(8000, 0)
    times = edges["time"][-1] + np.arange(1, 81) / 100
    scan = EdgeBatch.of(["intruder"] * 80, edges["dst"].unique(maintain_order=True)[:80], times)
    assert len(set(owners(scan.ends[:, 1], 4))) == 4
    found = []
    for pipeline in (Pipeline(), Pipeline(ShardedGraph(4))):
        pipeline.process(batch(edges))
        alerts = pipeline.process(scan).alerts + pipeline.close_incidents()
        (closed,) = (each for each in alerts if each.status == "closed")
        assert len({each.id for each in alerts}) == 1
        assert (closed.detector, closed.nodes[0].id) == ("oddgraph", "intruder")
        assert closed.edges > 60
        assert pipeline.status().loss > 0
        found.append((closed.reasons[0].code, closed.reasons[0].node))
    assert found[0] == found[1]


def restored(stage, build):
    fresh = build()
    fresh.limits = stage.limits
    fresh.load_state_dict(stage.state_dict())
    return fresh


def test_scores_depend_on_no_cut_no_order_of_delivery_and_no_restart():
    edges, tight = with_ports(traffic(7000, 0)), Limits(memory_bytes=1_500_000)
    whole = ShardedGraph(3, COARSE)
    whole.limits = tight
    expected = [whole.score_and_learn(edges[:4321])]
    whole.erase(100 * 10**6)
    expected.append(whole.score_and_learn(edges[4321:]))
    assert whole.status().evicted
    assert whole.status().expired

    builders = [lambda at=at: Shard(3, at, COARSE) for at in range(3)]
    builders += [lambda: Judge(3, COARSE), lambda: Router(3, COARSE)]
    stages, rng = [build() for build in builders], random.Random(0)
    for stage in stages:
        stage.limits = tight
    pending = deque(cut(edges, [4321, *rng.sample(range(len(edges)), 25)]))
    wires, scores = defaultdict(deque), []
    while pending or any(wires.values()):
        busy = [wire for wire, pieces in wires.items() if pieces]
        if pending and (not busy or rng.random() < 0.05):
            at = 4
            stages[at].score_and_learn(pending.popleft())
            if stages[at].edges == 4321:
                stages[at].erase(100 * 10**6)
        else:
            _, at = wire = rng.choice(busy)
            stages[at].mail.receive(wires[wire].popleft())
            stages[at].work()
        if at == 3:
            scores.append(stages[at].score_and_learn(edges[: stages[at].waiting]))
        for to, parcel in stages[at].mail.collect():
            wires[at, to].append(parcel)
        if rng.random() < 0.02:
            stages[at] = restored(stages[at], builders[at])
    assert np.array_equal(np.concatenate(scores), np.concatenate(expected))
    assert max(stage.mail.nbytes for stage in stages) < 100_000


def test_a_stretch_inside_a_large_snapshot_is_learned_from_however_it_is_cut():
    edges, large = batch(traffic(24_000, 0)), Options(snapshot_events=12_000)
    whole, parts = ShardedGraph(2, large), ShardedGraph(2, large)
    expected = whole.score_and_learn(edges)
    scores = [parts.score_and_learn(each) for each in cut(edges, [9999, 10_000, 21_000])]
    assert np.array_equal(np.concatenate(scores), expected)
    assert whole.status().loss > 0


def test_memory_levels_off_on_endless_new_nodes():
    limits = Limits(memory_bytes=4_000_000, learning_share=1e-6)
    pipeline, sizes = Pipeline(ShardedGraph(4, COARSE), limits=limits), []
    for start in range(0, 60_000, 15_000):
        ids = np.arange(start, start + 15_000)
        pipeline.process(EdgeBatch.of(ids, -1 - ids, ids))
        sizes.append(pipeline.status().memory_bytes)
    assert sizes[-1] < 1.1 * sizes[1]


def test_no_stage_keeps_a_key_past_the_age_limit():
    edges = batch(traffic(2750, 0))
    pipeline = Pipeline(ShardedGraph(3, COARSE), limits=Limits(max_age_s=3600))
    pipeline.process(edges)

    def known():
        held = b"".join(array.tobytes() for array in pipeline.state_views().values())
        return sum(key.tobytes() in held for key in edges.ends[-20:].ravel())

    assert known() == 40
    pipeline.pass_time(3600)
    assert (known(), pipeline.status().nodes) == (0, 0)


def test_letters_go_in_few_parcels_that_kafka_takes():
    sender, receiver, body = Mail(1), Mail(0), np.arange(300_000)
    sender.post(0, Kind.NODES, 7, body)
    sender.post(2, Kind.TALLY, 7, b"another's")
    sender.post(0, Kind.TALLY, 7, b"")
    parcels = sender.collect()
    assert [to for to, _ in parcels] == [0, 0, 0, 2]
    for _, parcel in parcels[:3]:
        assert len(parcel) < 10**6
        assert not receiver.has(Kind.NODES, 7)
        receiver.receive(parcel)
        receiver.load_state_dict(receiver.state_dict())
    assert receiver.has(Kind.NODES, 7)
    assert receiver.has(Kind.TALLY, 7)
    assert np.array_equal(receiver.take(Kind.NODES, 7, np.int64), body)
