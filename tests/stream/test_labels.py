"""Labels from a file, through ``score`` and ``train``."""

import logging
import re

import numpy as np
import polars as pl
import pytest
from sklearn.metrics import roc_auc_score

from stream.errors import InputError
from stream.labels.file import read_labels
from stream.labels.schedule import Schedule
from stream.settings import Settings
from tests.support import pupils
from tests.support.streams import cut

DAY = 86_400


@pytest.fixture(autouse=True)
def _here(monkeypatch, tmp_path, caplog):
    pupils.enrol(monkeypatch)
    monkeypatch.chdir(tmp_path)
    caplog.set_level(logging.INFO, "stream")


def saved(name, text):
    with open(name, "w") as file:  # noqa: PTH123
        file.write(text)
    return name


def events(name, numbers):
    rows = "".join(f"e{n},u{n},shop,{n},{'xy'[n % 2]}\n" for n in numbers)
    return saved(name, f"ref,user,store,time,tenant\n{rows}")


def scores(command, file, *flags):
    done = command("score", file, "-o", "out.csv", *PUPIL, *flags)
    assert done.status == 0, done.error
    return pl.read_csv("out.csv")["score"].to_list()


PUPIL = "--detector", "pupil", "--id", "ref", "--edges", "user to store"
LABELS = """event,node,type,odd,time,graph
e3,,,undo,4.5,y
e0,,,true,1,x
e4,,,true,2,x
,u1,user,no,2.5,y
,u1,store,no,2.5,y
,u1,,no,2.5,y
e0,,,true,,x
e0,,,true,5,x
"""


def test_a_label_affects_only_the_edges_that_are_later_than_it(command, caplog):
    given = events("in.csv", range(6)), "--labels", saved("labels.csv", LABELS)
    assert scores(command, *given) == [0, 0, 1, 1001, 1001, 1_001_001]
    assert "line 7 of labels.csv: the node's type is missing" in caplog.text
    assert "line 8 of labels.csv: time is missing" in caplog.text
    told = "3 used; 2 of items that are unknown or no longer held; 1 too late .*; 2 rejected"
    assert re.search(told, caplog.text)
    hidden = "--pseudonym-key-file", saved("key", "a key that is long enough")
    assert scores(command, *given, *hidden, "--graph", "tenant") == [0, 0, 1, 1000, 1, 1_001_000]


def test_labels_fall_in_the_same_places_however_the_edges_are_cut():
    def taught_before_each_edge(points):
        schedule, counts = Schedule(labels), []
        for run in schedule.among(cut(edges, points), len):
            counts += [schedule.outcomes["used"]] * len(run)
        return np.array(counts)

    rng = np.random.default_rng(0)
    edges = pl.DataFrame({"time": np.sort(rng.integers(500, size=2000)).astype(float)})
    labels = pl.DataFrame({"time": np.sort(rng.integers(-5, 600, 400)).astype(float)})
    whole, arrived = (
        taught_before_each_edge([]),
        labels["time"].search_sorted(edges["time"], "left"),
    )
    for points in (range(2000), rng.integers(2000, size=9).tolist()):
        assert np.array_equal(taught_before_each_edge(points), whole)
    assert np.array_equal(whole[:500], arrived[:500])
    assert (whole <= arrived.to_numpy()).all()
    assert len(set(whole)) < 130  # the later ones are gathered


def test_train_takes_untimed_labels_after_the_history_and_score_refuses_them(command):
    events("old.csv", range(3)), events("new.csv", [3]), saved("bad.csv", "Ref\ne0\ne2\n")
    given = "--labels", "bad.csv", "--labels-values", "odd=true"
    assert command("train", "old.csv", "-o", "model", *PUPIL, *given).status == 0
    assert scores(command, "new.csv", "--model", "model") == [2]
    done = command("score", "old.csv", "-o", "out.csv", *PUPIL, *given)
    assert "bad.csv has no times" in done.error
    done = command("score", "old.csv", "-o", "out.csv", "--detector", "midas", *given)
    assert "midas does not learn from labels" in done.error


@pytest.mark.parametrize(
    ("text", "given", "time"),
    [
        ("Chargebacks\n\nEvent;Odd;Time\r\n007;TRUE;2026-01-02 06:00\r\n", {}, 1.25),
        ('{"event": "007", "odd": true, "time": 1767333600000}\n', {}, 1.25),
        ("event,odd,time\n007,1,2026-01-02\n", {}, 2),  # at some time on that day
        ("event,odd,time\n007,1,13/01/2026\n", {}, 13),
        (
            "pay,group,seen\n007,retail,02/01/2026 00:00\n",
            {
                "labels_fields": "event=pay,time=seen",
                "labels_values": "odd=yes",
                "labels_time_format": "%d/%m/%Y %H:%M",
            },
            1,
        ),
    ],
)
def test_a_file_is_read_as_people_save_it(text, given, time):
    records, rejected = read_labels(Settings(labels=saved("in", text), **given), timed=True)
    expected = ("007", None, True, 1_767_225_600 + time * DAY)
    assert (records.select("event", "group", "odd", "time").rows(), rejected) == ([expected], 0)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("event,fraud,time\na,1,1\n", "--labels-fields odd=FIELD"),
        ("thing,odd,time\na,1,1\n", "--labels-fields event=FIELD"),
        ("event,odd,time\na,1,02/01/2026\n", "--labels-time-format '%d/%m/%Y'"),
        ("event,odd,time\na,perhaps,1\n", "no row of in is a label. Line 2: odd is not true"),
        ("event,node,odd,time\na,b,1,1\n", "more than one"),
        ("offset,partition,odd,time\n1,0,1,1\n", "needs a topic"),
    ],
)
def test_a_file_that_leaves_something_open_gets_a_message(text, message):
    with pytest.raises(InputError, match=message):
        read_labels(Settings(labels=saved("in", text)), timed=True)


def test_evaluate_grades_each_named_detector_against_the_last_labels(command):
    labels = "event,odd,time\ne1,1,1\ne1,undo,9\ne4,1,9\ne5,1,9\n"
    given = events("in.csv", range(6)), *PUPIL, "--labels", saved("labels.csv", labels)
    out = command("evaluate", *given, "--detector", "midas,pupil").out
    assert "6 edges in time order, 2 of them odd, by the labels in labels.csv" in out
    rows = dict(re.split("  +", line)[:2] for line in out.split("\n\n")[1].splitlines()[1:4])
    assert list(rows) == ["midas", "pupil", "pupil with labels"]
    assert (rows["pupil"], rows["pupil with labels"]) == ("0.500", "0.750")


def test_a_supervised_method_is_trained_and_served_or_learns_live(command):
    rng, count = np.random.default_rng(0), 4000
    user = rng.integers(200, size=count)
    device = np.where(user % 10 == 0, 1000 + rng.integers(3, size=count), user)
    edges = pl.DataFrame({"user": user, "device": device, "time": np.arange(count) * 3600})
    edges.write_csv("all.csv"), edges[:2500].write_csv("old.csv"), edges[2500:].write_csv("new.csv")
    known = np.arange(100)  # the others are never labelled
    labels = {"node": known, "type": "user", "odd": known % 10 == 0, "time": 90 * DAY}
    pl.DataFrame(labels).write_csv("labels.csv")
    flags = "--detector", "gem", "--edges", "user to device", "--snapshot-events", 500
    assert "gem needs labels" in command("train", "old.csv", "-o", "model", *flags).error
    assert command("train", "old.csv", "-o", "model", *flags, "--labels", "labels.csv").status == 0
    for given in (["new.csv", "--model", "model"], ["all.csv", "--labels", "labels.csv"]):
        command("score", *given, *flags, "-o", "out.csv", "--findings", "found.csv")
        found = pl.read_csv("found.csv").filter(pl.col("id").is_between(100, 199))
        assert roc_auc_score(found["id"] % 10 == 0, found["score"]) > 0.9
