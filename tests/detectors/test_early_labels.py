"""Labels that arrive before their item's snapshot has closed."""

import polars as pl

from detectors import Labels, Options, Pipeline, Results, create
from tests.support.windows import rich


def test_they_wait_for_it_across_a_restart_and_teach_as_if_they_had_come_just_after(monkeypatch):
    def new():
        windowed = create("gem", Options(snapshot_events=150))
        monkeypatch.setattr(windowed.detector.kind, "first_steps", 2)
        return Pipeline(windowed)

    edges, findings = rich(450), []
    users = [*map(str, edges.src[:6].to_pylist()), "nobody"]
    labels = Labels.of("nodes", users, [1, 0, 1, 0, None, 0, 1], types="user")
    for taught in (100, 150):
        first, pipeline = new(), new()
        first.process(edges[:taught])
        assert first.teach(labels).tolist() == [True] * 6 + [False]
        pipeline.load_state_dict(first.state_dict())
        results = Results.joined([pipeline.process(edges[taught:]), pipeline.finish()])
        findings.append(pl.concat(results.findings))
    assert len(findings[0])
    assert findings[0].equals(findings[1])
