"""AddGraph with the real torch_geometric_temporal's cells, and snapshots as its data."""

import copy
import os
import sys
import warnings
from functools import partial
from importlib import import_module

import numpy as np
import polars as pl
import pytest
import torch
from sklearn.metrics import roc_auc_score

from detectors import EdgeBatch, Limits, OddedgeError, Options, create
from detectors.graph.snapshots import Snapshot
from detectors.methods.addgraph import AddGraph
from detectors.state import part
from detectors.temporal import CELLS, package
from detectors.temporal.cells import fitted
from detectors.temporal.export import RollingSnapshots
from stream.runtime import models
from stream.runtime.setup import build_pipeline, detector_options
from stream.settings import Settings
from tests.support.commands import failure, oddedge
from tests.support.examples import ROOT, Reader
from tests.support.streams import batch, cut, traffic

APART = ROOT / ".cache" / "temporal"
EDGES = batch(traffic(ordinary=600, incidents=0))
every_cell = pytest.mark.parametrize("cell", CELLS)


@pytest.fixture(scope="module")
def layers():
    # torch_geometric takes other paths if it finds torch-sparse, and other tests must not.
    with warnings.catch_warnings(action="ignore"):
        import_module("torch_geometric")
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(sys, "path", [*sys.path, str(APART)])
        try:
            return package()
        except OddedgeError:
            pytest.skip("torch_geometric_temporal is not installed; `make temporal` installs it")


def detector(cell, **options):
    return create("addgraph", Options(cell=cell, **options))


@every_cell
def test_batch_cuts_and_restores_change_no_score(layers, cell):
    expected, state, scores = detector(cell).score_and_learn(EDGES), None, []
    for piece in cut(EDGES, [0, 1, 70, 200, 333]):
        restored = detector(cell)
        if state:
            restored.load_state_dict(state)
        scores.append(restored.score_and_learn(piece))
        state = restored.state_dict()
    assert all(array.dtype.kind in "biuf" for array in state.values())
    assert np.array_equal(np.concatenate(scores), expected)


@pytest.mark.parametrize("cell", ["gclstm", "evolvegcn-h"])
@pytest.mark.parametrize("forget", ["evicting", "erasing"])
def test_inner_state_is_restored_after_nodes_have_gone(layers, cell, forget):
    first, second = detector(cell), detector(cell)
    if forget == "evicting":
        first.limits = second.limits = Limits(memory_bytes=100_000)
    first.score_and_learn(EDGES[:300])
    if forget == "erasing":
        first.erase(10**7)
    assert first.status().evicted + first.status().expired > 0
    second.load_state_dict(first.state_dict())
    assert np.array_equal(first.score_and_learn(EDGES[300:]), second.score_and_learn(EDGES[300:]))


@pytest.mark.parametrize(("cell", "held"), [("gclstm", "memory"), ("evolvegcn-o", "shared")])
def test_inner_state_is_carried_from_one_snapshot_to_the_next(layers, cell, held):
    running, before = detector(cell, snapshot_events=2), []
    for time in (0, 1):
        running.score_and_learn(EdgeBatch.of([0, 1], [1, 2], [time, time]))
        before.append(running.state_dict()[f"_last.before.{held}"])
    assert not np.allclose(*before)


@every_cell
def test_each_cell_learns_to_rank_random_pairs_above_real_ones(layers, cell):
    edges, rng = traffic(ordinary=5000, incidents=0), np.random.default_rng(0)
    fake = (rng.random(len(edges)) < 0.05) & (np.arange(len(edges)) > 4000)
    nodes = np.unique([*edges["src"][:4000], *edges["dst"][:4000]])
    src, dst = (np.where(fake, rng.choice(nodes, len(edges)), edges[end]) for end in ("src", "dst"))
    learning = detector(cell, snapshot_events=100)
    first = part("_learner.network.cell", learning.state_dict())
    scores = learning.score_and_learn(EdgeBatch.of(src, dst, edges["time"]))
    assert roc_auc_score(fake[4000:], scores[4000:]) > 0.85
    # The counts alone would pass that, so see that the loss, and not only the penalty, got here.
    state = learning.state_dict()
    names = enumerate(part("_learner.network", state))
    squares = [state[f"_learner.adam.{n}.square"] for n, name in names if name.startswith("cell")]
    assert len(squares) == len(first)
    assert sum(each.max() > 1e-13 for each in squares) > len(squares) / 2


@every_cell
def test_awkward_snapshots_give_finite_scores(layers, cell):
    """One self-loop; one pair; a pair, with nodes that have no neighbour; a hub."""
    src = [1] * 20 + [1] * 20 + [*range(20)] + [0] * 40
    dst = [1] * 20 + [2] * 20 + [1, *range(1, 20)] + [*range(40)]
    scores = detector(cell, snapshot_events=20).score_and_learn(EdgeBatch.of(src, dst, [0] * 100))
    assert np.isfinite(scores).all()


@every_cell
def test_no_cell_builds_a_dense_adjacency(layers, cell):
    ids = np.arange(1000)
    edges, running = EdgeBatch.of(ids, -1 - ids, ids), detector(cell, snapshot_events=1000)
    with Largest() as largest:
        for _ in range(2):
            running.score_and_learn(edges)
    assert 2000 < largest.size <= 2000 * 100


class Largest(torch.overrides.TorchFunctionMode):
    size = 0

    def __torch_function__(self, function, types, args=(), kwargs=None):
        if isinstance(result := function(*args, **kwargs or {}), torch.Tensor):
            self.size = max(self.size, result.numel())
        return result


def test_the_sparse_dcrnn_equals_the_package_s(layers):
    torch.manual_seed(0)
    graph = Snapshot.of(np.random.default_rng(0).integers(12, size=(80, 2)))
    links, weights = torch.from_numpy(graph.edge_index), torch.from_numpy(graph.edge_weight)
    x, h = torch.randn(2, 12, 4)
    dense = layers.DCRNN(4, 4, K=4)
    states, *_ = fitted(copy.deepcopy(dense))(x, links, weights, h, None, None)
    assert torch.allclose(states, dense(x, links, weights, h), atol=1e-5)


def test_a_class_from_the_package_serves_as_its_name_does(layers):
    by_class = AddGraph(cell=partial(layers.GCLSTM, K=2)).score_and_learn(EDGES)
    assert np.array_equal(by_class, detector("gclstm").score_and_learn(EDGES))


def test_the_latest_snapshots_export_as_a_signal(layers):
    edges = EdgeBatch.of([*"xxaaaccz"], [*"yybbcadz"], [0, 1, 10, 11, 12, 20, 21, 30])
    for points in ([], range(8)):
        rolling = RollingSnapshots(Options(snapshot_s=10), keep=2)
        assert rolling.export()[1] == []
        for piece in cut(edges, points):
            rolling.add(piece)
        signal, ids = rolling.export()
        assert isinstance(signal, layers.DynamicGraphTemporalSignal)
        assert ids == [*"abcd"]
        first, second = signal
        assert first.edge_index.T.tolist() == [[0, 1], [0, 2], [1, 0], [2, 0]]
        assert first.edge_attr.tolist() == pytest.approx([1 + np.log(2), 1] * 2)
        assert sorted(second.edge_index.T.tolist()) == [[0, 2], [2, 0], [2, 3], [3, 2]]
        assert second.x.expm1().round().tolist() == [[0, 1], [0, 0], [2, 0], [0, 1]]


def test_the_manual_s_page_runs(layers, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert Reader().follow(ROOT / "docs/temporal.md", ("python", "text")) >= 2


def test_the_command_takes_a_cell(layers, tmp_path):
    traffic(ordinary=600, incidents=0).write_parquet(tmp_path / "in.parquet")
    path = os.pathsep.join(filter(None, [os.environ.get("PYTHONPATH"), str(APART)]))
    flags = ["score", "in.parquet", "-o", "out.parquet", "--detector", "addgraph"]
    done = oddedge(*flags, "--cell", "gclstm", cwd=tmp_path, env=os.environ | {"PYTHONPATH": path})
    assert "Warning" not in done.stderr  # as the libraries give on import
    scores = pl.read_parquet(tmp_path / "out.parquet")["score"]
    assert np.allclose(scores, detector("gclstm").score_and_learn(EDGES), atol=1e-4)


def test_a_model_is_bound_to_its_cell(layers, tmp_path):
    settings = Settings(detector="addgraph", cell="TGCN")
    models.save(build_pipeline(settings), settings, tmp_path / "model")
    other = Settings(detector="addgraph", cell="dcrnn", model=str(tmp_path / "model"))
    with pytest.raises(OddedgeError, match="trained with --cell as tgcn, but it is now dcrnn"):
        build_pipeline(other)


@pytest.mark.parametrize(
    ("cell", "message"), [("gru", "one of gconvgru, tgcn"), ("tgcn", "Add --detector addgraph")]
)
def test_a_wrong_cell_is_refused(cell, message, tmp_path):
    (tmp_path / "in.csv").write_text("src,dst,time\na,b,1\n")
    assert message in failure("score", "in.csv", "-o", "out.csv", "--cell", cell, cwd=tmp_path)


def test_without_the_package_the_message_says_how_to_get_it(monkeypatch):
    monkeypatch.setitem(sys.modules, "torch_geometric_temporal", None)
    starting = partial(detector_options, Settings(detector="addgraph", cell="tgcn"))
    for needing in (starting, partial(detector, "tgcn"), RollingSnapshots):
        with pytest.raises(OddedgeError, match=r"needs torch_geometric_temporal.*`make temporal`"):
            needing()
