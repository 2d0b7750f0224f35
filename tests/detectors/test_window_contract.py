"""What every window method in the catalogue must do. Training is cut short, to save time."""

import numpy as np
import polars as pl
import pytest
import torch

from detectors import CATALOGUE, EdgeBatch, Limits, Options, Pipeline, Results, create
from detectors.windows.method import Trainer
from detectors.windows.windowed import Windowed
from tests.support.streams import EDGE_DETECTORS
from tests.support.windows import Loud, labels, node_records, rich

EDGES, TAUGHT = rich(750), 330
NODES = node_records(40, np.arange(40) * 2)
OPTIONS = Options(snapshot_events=150)


@pytest.fixture(params=["loud", *(name for name in CATALOGUE if name not in EDGE_DETECTORS)])
def new(request, monkeypatch):
    def new(options=OPTIONS):
        if request.param == "loud":
            return Windowed(Trainer(Loud, options))
        windowed = create(request.param, options)
        if kind := getattr(windowed.detector, "kind", None):
            monkeypatch.setattr(kind, "first_steps", 2)
            monkeypatch.setattr(kind, "steps", 1)
        assert windowed.detector.flags == CATALOGUE[request.param].flags
        return windowed

    return new


def run(new, cuts=(), restart=None):
    pipeline, parts, start = Pipeline(new()), [], 0
    for end in sorted({*cuts, TAUGHT, len(EDGES)}):
        rows = slice(start, start := end)
        parts.append(pipeline.process(EDGES[rows], nodes=NODES.among(rows)))
        if end == TAUGHT:
            pipeline.teach(labels(150))
        if end == restart:
            state, pipeline = pipeline.state_dict(), Pipeline(new())
            assert all(array.dtype.kind in "biuf" for array in state.values())
            pipeline.load_state_dict(state)
    return Results.joined([*parts, pipeline.finish()])


def test_batch_cuts_restarts_and_other_generators_change_nothing(new):
    before = EDGES.vector.copy(), EDGES.ends.copy()
    whole = run(new)
    torch.manual_seed(5)
    cut = run(new, cuts=(1, 40, 150, 151, 500, 599), restart=500)
    assert np.isfinite(whole.score).all()
    assert np.array_equal(whole.score, cut.score)
    assert whole.alerts == cut.alerts
    assert len(whole.findings) == len(cut.findings)
    assert all(map(pl.DataFrame.equals, whole.findings, cut.findings))
    assert all(each["score"].is_finite().all() for each in whole.findings)
    assert all(map(np.array_equal, (EDGES.vector, EDGES.ends), before))


def test_awkward_streams_give_finite_scores_and_leave_nothing_once_erased(new):
    pipeline, row = (
        Pipeline(new(Options(snapshot_events=40)), limits=Limits(max_age_s=9e5)),
        np.arange(40),
    )
    for src, dst, time in (
        (row * 0, row * 0, row),
        (row + 9000, row + 9100, row * 0 + 50),
        (row * 0, row, 99 - row),
        ([1], [2], [100]),
    ):
        ones = np.ones(len(src))
        names = [[f"secret{each}" for each in end] for end in (src, dst)]
        given = {
            "attrs": {"n": ones * 1e300},
            "group": names[0],
            "vector": ones[:, None] * [0, 1e30],
        }
        batch = EdgeBatch.of(*names, time, **given)
        assert np.isfinite(pipeline.process(batch).score).all()
    pipeline.finish()
    pipeline.pass_time(1e6)
    state = b"".join(array.tobytes() for array in pipeline.state_dict().values())
    assert b"secret" not in state
    assert batch.ends[0, 0].tobytes() not in state
