"""Window detectors on a stream: their lag, their findings, and their part in incidents."""

import threading
from importlib.metadata import EntryPoint

import numpy as np
import polars as pl
import pytest
import torch

from detectors import (
    EdgeBatch,
    Entry,
    Labels,
    Limits,
    NodeBatch,
    Options,
    Pipeline,
    Results,
    Status,
    registry,
)
from detectors.errors import InvalidEdgesError, InvalidOptionError, MethodError
from detectors.parts.objectives.labelled import labelled_loss
from detectors.windows.contract import Findings, WindowDetector
from detectors.windows.method import Supervised, Trainer
from detectors.windows.windowed import Windowed
from tests.support.streams import batch, cut, traffic
from tests.support.windows import Loud, rich

LOUD = Entry("loud", "tests.support.windows:Loud", "Nodes with many targets", "nodes")


class Spy(WindowDetector):
    def __init__(self, flags="nodes", span=3, **options):
        super().__init__(Options(**{"snapshot_events": 100} | options))
        self.flags, self.span, self.windows, self.may_go = flags, span, [], threading.Event()
        self.may_go.set()

    def score_and_learn(self, window):
        assert self.may_go.wait(30)
        self.windows.append(window)
        count = {"nodes": window.num_nodes, "groups": window.num_groups, "snapshots": 1}
        return Findings(np.arange(count.get(self.flags, window.num_edges), dtype=float))

    def status(self):
        return Status(warmup=1, snapshots=0)


class Linear(Supervised):
    def __init__(self, shape, options):
        super().__init__(shape, options)
        self.layer = torch.nn.Linear(shape.node_width, 1)

    def loss(self, window, rng):
        return labelled_loss(self.score(window, rng), window.y)

    def score(self, window, rng):
        return self.layer(window.x)[:, 0]


def loud(**options):
    return Windowed(Trainer(Loud, Options(**{"snapshot_events": 1000} | options)))


def scanned(stop=14_000):
    edges = traffic(ordinary=stop, incidents=0)
    rows = np.arange(10_100, 10_900, 2)
    return edges.with_columns(
        edges["src"].clone().scatter(rows, "scanner"),
        edges["dst"].clone().scatter(rows, [f"victim-{row}" for row in rows]),
    )


def to_the_end(pipeline, *batches):
    return Results.joined([*map(pipeline.process, batches), pipeline.finish()])


def test_edges_are_scored_while_a_window_is_worked_on_and_its_findings_come_a_snapshot_later():
    pipeline, edges = Pipeline(Windowed(spy := Spy())), rich(200)
    spy.may_go.clear()
    assert not pipeline.process(edges[:199]).findings
    assert not spy.windows
    spy.may_go.set()
    [findings] = pipeline.process(edges[199:]).findings
    assert findings["snapshot"].unique().to_list() == [0]


@pytest.mark.parametrize("flags", ["nodes", "groups", "edges", "snapshots"])
def test_findings_name_the_items_of_the_newest_snapshot(flags):
    edges = rich(250)
    found = to_the_end(Pipeline(Windowed(Spy(flags))), edges).findings
    last = edges[200:]
    ids = {"nodes": [last.src, last.dst], "groups": [last.group], "edges": [last.tags["id"]]}
    expected = {str(each) for column in ids.get(flags, []) for each in column.to_pylist()} or {"2"}
    assert (len(found), set(found[-1]["id"])) == (3, expected)


def test_findings_tell_equal_ids_apart():
    edges = EdgeBatch.of(
        [1, 1], [1, 1], [0, 1], types=("user", ["card", "shop"]), tags={"edge": ["pays", "visits"]}
    )
    pipeline = Pipeline([Windowed(Spy()), Windowed(Spy("edges"))])
    of_nodes, of_edges = to_the_end(pipeline, edges[:1], edges[1:]).findings
    assert of_nodes["type"].to_list() == ["user", "card", "shop"]
    assert of_edges["edge"].to_list() == ["pays", "visits"]


class Told(Spy):
    """Gives each snapshot's items the next of some scores."""

    def __init__(self, flags, scores):
        super().__init__(flags, 1, snapshot_events=2)
        self.scores = iter(scores)

    def score_and_learn(self, window):
        return Findings(np.full(1, next(self.scores)))


def told(flags, scores, supervised=False):
    row = np.arange(2 * len(scores) + 2)
    edges = EdgeBatch.of(row * 0, row * 0 + 1, row, group=row // 2)
    detector = Told(flags, [*scores, 0])
    detector.supervised = supervised
    return Pipeline(Windowed(detector)).process(edges).alerts


def test_what_labels_have_taught_alerts_when_it_is_likely_however_common():
    common = told("groups", [-2, 4] * 5, supervised=True)
    assert "like those labelled odd, by 55 to 1" in common[0].summary
    rare_but_unlikely = [*np.random.default_rng(0).random(200) - 9, 0.5]
    assert told("groups", rare_but_unlikely)
    assert not told("groups", rare_but_unlikely, supervised=True)


def test_a_lone_item_needs_the_evidence_of_one_among_many():
    usual = [*np.random.default_rng(0).random(200)]
    assert not told("groups", [*usual, 1.1])
    assert told("snapshots", [*usual, 1.1])


def test_an_incident_closes_though_its_method_has_no_more_findings():
    alerts = told("groups", [*np.random.default_rng(0).random(200), 9, np.nan, np.nan])
    assert [alert.status for alert in alerts] == ["opened", "closed"]


def test_a_method_that_fails_on_the_other_thread_is_named():
    with pytest.raises(MethodError, match=r"Told failed on snapshot 1 with TypeError.*\.py:\d+"):
        told("groups", [1, "x"])


def test_a_node_is_erased_by_its_own_last_edge_and_not_by_its_windows():
    pipeline = Pipeline(detector := Windowed(Spy(snapshot_events=3)), limits=Limits(max_age_s=50))
    edges = EdgeBatch.of(["early", "a", "a", "a"], ["b"] * 4, [0, 20, 40, 55])
    pipeline.process(edges, nodes=NodeBatch.of(["early"], attrs={"age": [1]}))
    state = b"".join(array.tobytes() for array in detector.state_dict().values())
    assert [each.tobytes() in state for each in edges.ends[0]] == [False, True]


def test_a_window_rolls_over_its_span_or_holds_its_groups_whole():
    rolling, whole, row = Spy(span=2), Spy("groups", None), np.arange(400)
    edges = EdgeBatch.of(row, row + 1, row, group=np.where(row % 2, row // 100, 9))
    to_the_end(Pipeline([Windowed(rolling), Windowed(whole)]), edges)
    assert [each.num_edges for each in rolling.windows] == [100, 200, 200, 200]
    assert [each.num_edges for each in whole.windows] == [100, 150, 200, 250]


def test_a_node_record_counts_from_the_snapshot_in_which_it_came():
    pipeline, row = Pipeline(Windowed(spy := Spy(span=1))), np.arange(300)
    nodes = NodeBatch.of([0, 1, 0], vector=[[1.0], [1.0], [-1.0]], places=[0, 99, 200])
    pipeline.process(EdgeBatch.of(row % 2, row * 0 + 2, row), nodes=nodes)
    pipeline.finish()
    assert [each.x[:, -1].sign().tolist() for each in spy.windows] == [[1, 0, 1]] * 2 + [[-1, 0, 1]]


def test_vectors_of_another_width_are_refused():
    pipeline = Pipeline(Windowed(Spy()))
    pipeline.process(EdgeBatch.of([1], [2], [0], vector=[[1, 2]]))
    with pytest.raises(InvalidEdgesError, match="have had 2 numbers, but these have 3"):
        pipeline.process(EdgeBatch.of([1], [2], [0], vector=[[1, 2, 3]]))


def test_a_finding_opens_an_incident_that_closes_when_it_is_found_no_more():
    alerts = Pipeline(loud()).process(batch(scanned(16_000))).alerts
    own = [alert for alert in alerts if alert.nodes[0].id == "scanner"]
    assert [alert.status for alert in own] == ["opened", "closed"]
    assert (own[0].shape, own[0].edges, own[0].reasons[0].detector) == ("node", 400, "Loud")
    assert own[0].samples[0]["src"] == "scanner"


def test_detectors_on_one_stream_feed_one_incident():
    edges = batch(scanned())
    together = to_the_end(Pipeline(["oddgraph", loud()]), edges)
    own = [alert for alert in together.alerts if alert.nodes[0].id == "scanner"]
    assert len({alert.id for alert in own}) == 1
    assert {"new_targets", "finding"} <= {reason.code for reason in own[-1].reasons}
    assert (own[-1].shape, own[-1].detector) == ("fan_out", "oddgraph,Loud")
    assert np.array_equal(together.score, Pipeline().process(edges).score)


@pytest.mark.parametrize("options", [{}, {"snapshot_events": None, "snapshot_s": 83}])
def test_alerts_do_not_depend_on_batch_cuts_even_as_old_entries_are_erased(options):
    edges, points = batch(scanned()), np.random.default_rng(0).integers(14_000, size=40)
    whole, pieces = (
        to_the_end(
            Pipeline(["midas-r", "midas", loud(**options)], limits=Limits(max_age_s=400)), *each
        )
        for each in ([edges], cut(edges, points))
    )
    assert any(reason.detector for alert in whole.alerts for reason in alert.reasons)
    assert whole.alerts == pieces.alerts
    assert pl.concat(whole.findings).equals(pl.concat(pieces.findings))


def test_a_late_label_teaches_from_the_window_in_which_its_node_was_scored():
    pipeline, row = (
        Pipeline(Windowed(Trainer(Linear, Options(snapshot_events=200)))),
        np.arange(2000),
    )
    src = row // 200 * 20 + row % 20  # each snapshot has nodes of its own
    edges = EdgeBatch.of(src, row * 0 - 1, row, attrs={"amount": np.where(src % 10, 5, 500)})
    assert not pipeline.process(edges[:1500]).findings
    known = pipeline.teach(Labels.of("nodes", [0, 10, 20, 777], [True] * 4))
    edges.attrs["newcomer"] = edges.attrs["amount"]  # which must not cost it what it has learned
    last = to_the_end(pipeline, edges[1500:]).findings[-1]
    assert known.tolist() == [True, True, True, False]
    assert set(last.top_k(2, by="score")["id"]) == {"180", "190"}


@pytest.mark.parametrize("kind", [Loud, Linear])
def test_state_levels_off_on_endless_new_nodes_and_records(kind):
    detector = Windowed(Trainer(kind, Options(snapshot_events=1000)))
    pipeline, sizes = Pipeline(detector, limits=Limits(memory_bytes=8 * 10**6)), []
    for ids in np.arange(80_000).reshape(10, -1):
        nodes = NodeBatch.of(2 * ids, attrs={"age": ids})
        pipeline.process(EdgeBatch.of(2 * ids, 2 * ids + 1, ids), nodes=nodes)
        sizes.append(sum(array.nbytes for array in pipeline.state_dict().values()))
    assert max(sizes) <= 8 * 10**6
    assert max(sizes[7:]) <= 1.15 * max(sizes[:7])


@pytest.fixture
def plugged(monkeypatch):
    def plug(value):
        point = EntryPoint("loud", value, registry.PLUGINS)
        monkeypatch.setattr(registry, "entry_points", lambda group: [point])
        registry.plugins.cache_clear()

    yield plug
    registry.plugins.cache_clear()


def test_a_plug_in_is_found_by_its_entry_point(plugged):
    plugged(f"{__name__}:LOUD")
    assert to_the_end(Pipeline("loud"), rich(100)).findings[0]["detector"][0] == "loud"
    plugged("nowhere:ENTRY")
    with pytest.raises(InvalidOptionError, match="the plug-in nowhere:ENTRY does not load"):
        Pipeline("loud")


SKETCH = Entry("sketch", "detectors.methods.midas:Midas", "An edge detector")
ABSENT = Entry("absent", "detectors.methods.midas:Absent", "")
WRONG = Entry("wrong", "pathlib:Path", "")


def test_a_plug_in_is_of_the_kind_that_its_class_is(plugged):
    for name, is_windowed in (("loud", True), ("sketch", False)):
        plugged(f"{__name__}:{name.upper()}")
        assert registry.is_windowed(name) == is_windowed
    for name, message in (("absent", "does not load"), ("wrong", "must be a Method")):
        plugged(f"{__name__}:{name.upper()}")
        with pytest.raises(InvalidOptionError, match=message):
            Pipeline(name)
