"""What a mute covers, with no Kafka."""

import time

import msgspec
import numpy as np
import polars as pl
import pytest

from detectors import Pipeline
from detectors.alerts.alert import Party
from stream.errors import SettingsError
from stream.ingest.mapping.pseudonyms import pseudonyms
from stream.settings import Settings
from stream.settings.sources import load
from stream.triage.index import Index
from stream.triage.scopes import Scope, known_mute
from stream.triage.tail import Record
from stream.triage.verdicts import Verdicts
from tests.detectors.test_pipeline import SHAPES, Scripted, background, odd
from tests.support.streams import batch
from tests.support.triage import alert

DAY = 86_400
WARM, QUIET = background(100_000), background(10_000, seed=1)


def record(value, at=None, offset=0):
    return Record(offset, at or time.time(), msgspec.json.encode(value))


def scope_of(*alerts):
    """That of the incident which was heard of last."""
    index = Index()
    for each in alerts:
        index.add(record(each))
    incident = index.all()[-1]
    return Scope.of(incident, incident.latest)


def run(*parts, mute=None):
    edges = pl.concat(parts).with_columns(time=pl.int_range(pl.len()) / 10)
    pipeline = Pipeline(Scripted(edges["score"].to_numpy()))
    pipeline.mute = mute
    return pipeline.process(batch(edges))


def joined_by(node):
    return [*alert().nodes, Party(id=node, role="src", edges=9, peers=9)]


@pytest.mark.parametrize(
    ("other", "is_covered"),
    [
        (alert("again", edges=80), True),
        (alert("still forming", edges=5, shape="path"), True),
        (alert("larger", edges=81), False),
        (alert("another node", "other"), False),
        (alert("another shape", shape="edge"), False),
        (alert("the other way", role="dst", edges=5), False),
        (alert("another graph", graph="b"), False),
        (alert("joined by a stranger", nodes=joined_by("stranger")), False),
    ],
    ids=lambda each: getattr(each, "id", ""),
)
def test_benign_covers_that_shape_at_those_nodes_up_to_that_size(other, is_covered):
    assert scope_of(alert(status="closed")).covers(other) == is_covered


def test_a_benign_pair_does_not_cover_its_source_with_another_target():
    scope = scope_of(alert(shape="edge", peers=["backup"]))
    assert scope.covers(alert("again", shape="edge", peers=["backup"]))
    assert not scope.covers(alert("elsewhere", shape="edge", peers=["outsider"]))


@pytest.mark.parametrize("shape", [shape for shape in SHAPES if shape != "snapshot"])
def test_a_repeat_is_quiet_from_its_first_edge_to_its_last_and_no_score_changes(shape):
    loud = run(WARM, *SHAPES[shape], QUIET)
    assert loud.alerts[-1].shape == shape
    muted = run(WARM, *SHAPES[shape], QUIET, mute=scope_of(*loud.alerts).covers)
    assert muted.alerts == []
    assert np.array_equal(muted.p_value, loud.p_value)
    assert np.array_equal(muted.flagged, loud.flagged)


@pytest.mark.parametrize("edges", [41, 400])
def test_an_escalation_alerts_even_if_it_ends_just_past_the_limit(edges):
    scope = Scope(shape="fan_out", nodes=["1"], max_edges=40)
    alerts = run(WARM, odd(1, 10 + np.arange(edges)), QUIET, mute=scope.covers).alerts
    assert (alerts[0].status, alerts[0].sequence, alerts[-1].status) == ("opened", 1, "closed")
    assert 40 < alerts[0].edges <= 80


def test_an_attack_cannot_hide_by_joining_an_open_benign_incident():
    scope = Scope(shape="fan_out", nodes=["1"], max_edges=10_000)
    scan, attack = odd(1, 5000 + np.arange(600)), odd(2, np.r_[1, 10 + np.arange(30)])

    def mute(each):
        return each.edges > 500 and scope.covers(each)

    alerts = run(WARM, scan, attack, mute=mute).alerts
    assert len({each.id for each in alerts}) == 1
    assert (alerts[-1].status, [node.id for node in alerts[-1].nodes]) == ("updated", ["1", "2"])


def test_a_merge_is_followed_by_the_incident_that_goes_on():
    alerts = run(WARM, odd(1, np.arange(10, 16)), odd(np.arange(20, 26), 2), odd(1, [2] * 4)).alerts
    assert [each.status for each in alerts[-2:]] == ["merged", "updated"]
    assert {node.id for node in alerts[-1].nodes} == {"1", "2"}


def test_muted_incidents_spend_none_of_the_budget():
    scans = [odd(node, 5000 + 10 * node + np.arange(6)) for node in range(1, 31)]
    assert "30" not in {each.nodes[0].id for each in run(WARM, *scans).alerts}
    known = known_mute(Settings(mute=[*map(str, range(1, 30))]))
    assert {each.nodes[0].id for each in run(WARM, *scans, mute=known).alerts} == {"30"}


@pytest.mark.parametrize(
    ("given", "is_covered"),
    [
        (alert("by name", edges=10**6), True),
        (alert("in a range", "10.9.3.4"), True),
        (alert("in an IPv6 range", "2001:db8::7"), True),
        (alert("their target", "victim", role="dst", peers=["10.9.0.1", "scanner"]), True),
        (alert("outside", "10.90.3.4"), False),
        (alert("a longer name", "scanner2"), False),
        (alert("among others", "victim", role="dst", peers=["10.9.0.1", "outsider"]), False),
        (alert("joined by a stranger", nodes=joined_by("stranger")), False),
    ],
    ids=lambda each: getattr(each, "id", ""),
)
def test_the_settings_mute_nodes_and_ranges(given, is_covered):
    assert known_mute(Settings(mute="scanner, 10.9.0.0/16,2001:db8::/32"))(given) == is_covered


def test_the_settings_mute_real_ids_behind_pseudonyms():
    settings = Settings(mute="scanner,10.9.0.7", pseudonym_key="a key that is long enough")
    hidden = pseudonyms(pl.Series(["scanner", "10.9.0.7", "10.9.1.7"]), settings.pseudonym_key)
    assert [known_mute(settings)(alert(node=node)) for node in hidden] == [True, True, False]


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ({"mute": "10.0.0.0/33"}, "expected a range such as"),
        ({"mute": "10.0.0.0/24", "pseudonym_key": "x" * 16}, "cannot name a range"),
        ({"mute_for": "soon"}, "expected a number and its unit"),
        ({"token": "short"}, "is wrong: expected 16 or more"),
        ({"webhook": "file:///alerts"}, "expected an http or https URL"),
    ],
)
def test_a_wrong_setting_is_refused(flags, message):
    with pytest.raises(SettingsError, match=message):
        load(flags, {}, None)


@pytest.mark.parametrize(
    ("age_s", "said", "is_active"),
    [
        (6 * DAY, {}, True),
        (8 * DAY, {}, False),
        (8 * DAY, {"until": None}, True),
        (60, {"until": 1}, False),
    ],
)
def test_a_mute_expires_after_a_week_unless_it_says_otherwise(age_s, said, is_active):
    verdicts = Verdicts(Settings())
    said = {"incident": "scan", "verdict": "benign", "scope": scope_of(alert())} | said
    verdicts.add(record(said, time.time() - age_s))
    assert bool(verdicts.covering(alert("again"))) == bool(verdicts.mutes()) == is_active
    assert verdicts.get("scan").verdict == "benign"


@pytest.mark.parametrize("later", ["undo", "confirmed"])
def test_the_latest_verdict_stands_and_a_bad_record_changes_nothing(later):
    verdicts = Verdicts(Settings())
    verdicts.add(record({"incident": "scan", "verdict": "benign", "scope": scope_of(alert())}))
    for bad in (b"", b"\xff", b"[" * 10**5, b'{"incident": "scan", "verdict": "fine"}'):
        verdicts.add(Record(1, time.time(), bad))
    assert (verdicts.rejected, len(verdicts.mutes())) == (4, 1)
    verdicts.add(record({"incident": "scan", "verdict": later}))
    assert not verdicts.covering(alert("again"))


def test_at_its_limit_the_index_drops_the_oldest_incidents():
    index = Index(100_000)
    for number in range(200):
        index.add(record(alert(str(number))))
    assert sum(each.nbytes for each in index.all()) <= 100_000
    assert [each.id for each in index.all()] == [*map(str, range(index.dropped, 200))]
    assert 0 < index.dropped < 190
