"""What every edge detector in the catalogue must do."""

import pkgutil
from importlib import import_module

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.metrics import roc_auc_score

from detectors import CATALOGUE, EdgeBatch, EdgeDetector, Limits, Options, create, methods
from detectors.windows.contract import WindowDetector
from detectors.windows.method import Method
from tests.support.streams import EDGE_DETECTORS, batch, cut, traffic

EDGES = batch(traffic(ordinary=2500, incidents=0))
OPTIONS = st.sampled_from([Options(), Options(snapshot_s=7), Options(snapshot_events=300, seed=3)])
every_detector = pytest.mark.parametrize("name", EDGE_DETECTORS)


def test_the_catalogue_lists_every_method():
    modules = [
        import_module(m.name) for m in pkgutil.walk_packages(methods.__path__, "detectors.methods.")
    ]
    written = {
        f"{module.__name__}:{kind.__name__}"
        for module in modules
        for kind in vars(module).values()
        if isinstance(kind, type)
        and issubclass(kind, EdgeDetector | WindowDetector | Method)
        and kind.__module__ == module.__name__
    }
    assert written - {"detectors.methods.sequences.gdn:Forecaster"} == {  # which Gdn drives
        entry.target for entry in CATALOGUE.values()
    }


@every_detector
@settings(max_examples=6)
@given(options=OPTIONS, points=st.lists(st.integers(0, len(EDGES)), min_size=1, max_size=30))
def test_scores_do_not_depend_on_batch_cuts(name, options, points):
    detector = create(name, options)
    pieces = [detector.score_and_learn(piece) for piece in cut(EDGES, points)]
    assert np.array_equal(np.concatenate(pieces), create(name, options).score_and_learn(EDGES))


@every_detector
def test_one_edge_at_a_time_gives_the_same_scores_so_none_sees_a_later_edge(name):
    options = Options(snapshot_events=64)
    detector = create(name, options)
    singly = [detector.score_and_learn(edge)[0] for edge in EDGES[:400].chunks(1)]
    assert singly == create(name, options).score_and_learn(EDGES)[:400].tolist()


@every_detector
@settings(max_examples=6)
@given(options=OPTIONS, stop=st.integers(0, len(EDGES)))
def test_saving_and_restoring_equals_never_stopping(name, options, stop):
    first, second = create(name, options), create(name, options)
    first.score_and_learn(EDGES[:stop])
    state = first.state_dict()
    expected = first.score_and_learn(EDGES[stop:])
    assert all(array.dtype.kind in "biuf" for array in state.values())
    second.load_state_dict(state)
    assert np.array_equal(second.score_and_learn(EDGES[stop:]), expected)
    assert repr(second.status()) == repr(first.status())


@every_detector
def test_inputs_are_left_alone(name):
    columns = EDGES.time, EDGES.ends
    before = [column.copy() for column in columns]
    create(name).score_and_learn(EDGES)
    assert all(map(np.array_equal, columns, before))


@every_detector
def test_the_time_origin_does_not_matter(name):
    moved = EdgeBatch.of(EDGES.src, EDGES.dst, (EDGES.time - EDGES.time[0]).round(1))
    one, other = (create(name, Options(snapshot_s=7)).score_and_learn(e) for e in (EDGES, moved))
    assert np.array_equal(one, other)


@every_detector
@pytest.mark.parametrize(
    ("src", "dst", "time"),
    [
        pytest.param([], [], [], id="empty"),
        pytest.param([1] * 3000, [1] * 3000, range(3000), id="one self-loop"),
        pytest.param(range(3000), range(3000, 6000), [5] * 3000, id="new nodes at one moment"),
        pytest.param([0] * 3000, range(3000), range(3000, 0, -1), id="a hub, backwards in time"),
        pytest.param([1, 2] * 1500, [2, 1] * 1500, [0, 4e9, 7] * 1000, id="wild times"),
    ],
)
def test_awkward_streams_give_finite_scores(name, src, dst, time):
    scores = create(name).score_and_learn(EdgeBatch.of(src, dst, time))
    assert scores.shape == (len(src),)
    assert np.isfinite(scores).all()


@every_detector
def test_warmup_is_reported(name):
    detector = create(name)
    progress = [detector.status().warmup]
    for piece in batch(traffic(ordinary=8000, incidents=0)).chunks(500):
        detector.score_and_learn(piece)
        progress.append(detector.status().warmup)
    assert progress == sorted(progress)
    assert (progress[0], progress[-1]) == (0, 1)


@every_detector
def test_state_levels_off_on_endless_new_nodes(name):
    detector = create(name, Options(snapshot_events=1000))
    detector.limits = Limits(memory_bytes=8 * 10**6)
    ids, sizes = np.arange(240_000), []
    for piece in EdgeBatch.of(2 * ids, 2 * ids + 1, ids).chunks(15_000):
        detector.score_and_learn(piece)
        sizes.append(sum(array.nbytes for array in detector.state_dict().values()))
    assert max(sizes) <= 8 * 10**6
    assert max(sizes[12:]) <= 1.15 * max(sizes[:12])


@every_detector
def test_a_planted_burst_on_quiet_nodes_ranks_above_ordinary_edges(name):
    edges = traffic(ordinary=24_000, incidents=0)
    hosts = edges["src"].value_counts().sort("count", "src")["src"]
    rows = np.arange(22_000, 22_900, 15)
    edges = edges.with_columns(
        edges["src"].clone().scatter(rows, hosts[-1]),
        edges["dst"].clone().scatter(rows, hosts.gather(np.arange(60) // 3)),
    )
    planted = np.isin(np.arange(len(edges)), rows)
    scores = create(name).score_and_learn(batch(edges))
    assert roc_auc_score(planted[12_000:], scores[12_000:]) > 0.8
