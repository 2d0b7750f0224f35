import numpy as np
import pytest
import torch
from sklearn.metrics import roc_auc_score

from detectors import EdgeBatch, Options
from detectors.features import activity
from detectors.graph.snapshots import Snapshot
from detectors.graph.table import Table, row_type
from detectors.learning.negatives import corrupt, draw_strangers
from detectors.methods.addgraph import COLUMNS, AddGraph
from detectors.state import part
from tests.support.streams import batch, rows_of, traffic

EDGES = batch(traffic(ordinary=1500, incidents=0))
NODE = row_type(**COLUMNS)


def test_learning_ranks_random_pairs_above_real_ones():
    edges, rng = traffic(ordinary=12_000, incidents=0), np.random.default_rng(0)
    fake = (rng.random(len(edges)) < 0.03) & (np.arange(len(edges)) > 6000)
    nodes = np.unique([*edges["src"][:6000], *edges["dst"][:6000]])
    src, dst = (np.where(fake, rng.choice(nodes, len(edges)), edges[end]) for end in ("src", "dst"))
    edges = EdgeBatch.of(src, dst, edges["time"])
    learning, never_closing = AddGraph(), AddGraph(Options(snapshot_events=100_000))
    assert roc_auc_score(fake[6000:], learning.score_and_learn(edges)[6000:]) > 0.95
    assert roc_auc_score(fake[6000:], never_closing.score_and_learn(edges)[6000:]) < 0.75


def test_the_loss_reaches_every_weight():
    detector = AddGraph()
    detector.score_and_learn(EDGES)
    state = detector.state_dict()
    weights = part("_learner.network", state)
    moments = [state[f"_learner.adam.{number}.square"] for number in range(len(weights))]
    assert {name.split(".")[0] for name in weights} == {"attention", "cell", "score"}
    # The penalty alone would leave these at about 1e-15.
    assert all(moment.max() > 1e-13 for moment in moments)


def test_only_touched_nodes_move():
    detector = AddGraph(Options(snapshot_events=2))
    detector.score_and_learn(EdgeBatch.of([0, 2], [1, 3], [0, 0]))
    before = rows_of(detector, "_nodes", NODE)["state"]
    detector.score_and_learn(EdgeBatch.of([0, 0], [1, 1], [0, 0]))
    moved = (rows_of(detector, "_nodes", NODE)["state"] != before).any(axis=1)
    assert moved.tolist() == [True, True, False, False]


def test_a_cell_with_the_temporal_convention_takes_the_place_of_ours():
    class Cell(torch.nn.Module):
        def __init__(self, in_channels, out_channels):
            super().__init__()
            self.gru = torch.nn.GRUCell(in_channels, out_channels)

        def forward(self, x, edge_index, edge_weight=None, h=None):
            source, target = edge_index
            return self.gru(x.index_add(0, target, x[source] * edge_weight[:, None]), h)

    scores = AddGraph(cell=Cell).score_and_learn(EDGES)
    assert np.isfinite(scores).all()
    assert not np.allclose(scores, AddGraph().score_and_learn(EDGES))


def test_the_callers_torch_settings_neither_matter_nor_change():
    expected, threads = AddGraph().score_and_learn(EDGES), torch.get_num_threads()
    generator = torch.manual_seed(123).get_state()
    with torch.no_grad():
        assert np.array_equal(AddGraph().score_and_learn(EDGES), expected)
    assert torch.equal(torch.get_rng_state(), generator)
    assert torch.get_num_threads() == threads


def test_negatives_replace_the_busier_end_and_are_never_real_edges():
    leaves = np.arange(1, 10)
    snapshot = Snapshot.of(np.c_[np.zeros(9, np.int64), leaves])
    slots = np.tile([[0], [1], [50]], 4000)
    replaces_src, usable = corrupt(snapshot, slots, np.random.default_rng(0))
    assert replaces_src.mean() == pytest.approx(0.9, abs=0.02)
    assert usable.all()
    slots[2] = 2  # a leaf: it has met the hub, but not the other leaf
    replaces_src, usable = corrupt(snapshot, slots, np.random.default_rng(0))
    assert np.array_equal(usable, replaces_src)


def test_strangers_are_never_nodes_of_the_future():
    src = np.arange(0, 2000, 2)
    assert (draw_strangers(src, src + 1, 0, 0, 0) <= src + 1).all()


def test_activity_is_the_faded_count_before_each_edge():
    nodes, rng = Table(row_type(**activity.COLUMNS)), np.random.default_rng(0)
    src, dst = nodes.slots(rng.integers(40, size=(2, 5000)).astype(np.uint64))
    features = activity.observe(nodes, np.stack([src, dst]), 0)
    ages = 4999 - np.arange(4999)
    counts = [
        (0.5 ** (ages[end[:-1] == src[-1], None] / activity.HALF_LIVES)).sum(axis=0)
        for end in (src, dst)
    ]
    assert features[0, -1] ** 4 == pytest.approx(np.concatenate(counts), rel=1e-3, abs=1e-6)
