import gzip
import json
from datetime import UTC, datetime

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from stream.errors import InputError, SettingsError
from stream.ingest import files
from stream.ingest.fields import Fields
from stream.ingest.json_records import JsonDecoder
from stream.ingest.times import to_seconds
from stream.settings import Settings

DECODER = JsonDecoder(Fields.of(Settings()))
GOOD = b'{"src": "a", "dst": 7, "time": 1.5, "other": [{}]}'
CSV = "src,dst,time\n007,7,1\n9223372036854775809,é,2\n"
ROWS = [("007", "7", 1.0), ("9223372036854775809", "é", 2.0)]
JSON_LINES = '{"src":"007","dst":7,"time":1}\n{"src":9223372036854775809,"dst":"é","time":"2"}\n'


@pytest.mark.parametrize(
    "time",
    [
        1700000000.25,
        1700000000250,
        1700000000250000,
        1700000000250000000,
        " 1700000000.25 ",
        "2023-11-14T22:13:20.25Z",
        "2023-11-14 22:13:20.250",
        "2023-11-14T23:13:20.250000000+01:00",
        "2023-11-14T17:13:20.25-0500",
        datetime(2023, 11, 14, 22, 13, 20, 250_000, UTC),
    ],
)
def test_every_spelling_of_a_time_gives_the_same_seconds(time):
    assert to_seconds(pl.Series([time]))[0] == pytest.approx(1700000000.25, abs=4e-7, rel=0)


@pytest.mark.parametrize(
    "time", ["04/08/2025", "01-02-03", "2023-13-01", "nan", "inf", "1e30", "1,5"]
)
def test_a_doubtful_time_is_never_guessed(time):
    assert to_seconds(pl.Series([time, "5"])).to_list() == [None, 5]


@pytest.mark.parametrize(
    ("record", "reason"),
    [
        (b'{"src": "a", "dst"', "truncated"),
        (b"", "truncated"),
        (GOOD + GOOD, "trailing characters"),
        (b"[1, 2]", "Expected `object`, got `array`"),
        (b'{"src": "\xff", "dst": "b", "time": 1}', "UTF-8"),
        (b'{"src": "a", "dst": "b", "time": NaN}', "malformed"),
        (b'{"src": "a", "dst": "b", "time": "NaN"}', "time is neither"),
        (b'{"src": "a", "dst": "b", "time": 1e999}', "out of range"),
        (b'{"src": "a", "dst": "b"}', "time is missing"),
        (b'{"src": null, "dst": "b", "time": 1}', "got `null` - at `$.src`"),
        (b'{"src": "", "dst": "b", "time": 1}', "src is missing"),
        (b'{"src": "a", "time": 1}', "missing required field `dst`"),
        (b'{"src": "%s", "dst": "b", "time": 1}' % (b"x" * 3000), "src is longer than 2,048"),
        (b'{"deep": %s}' % (b"[" * 100_000), "nested too deeply"),
        (GOOD[:-1] + b', "x": %s}' % (b"[" * 128 + b"]" * 128), "more than 128 levels"),
        (GOOD[:-1] + b', "x": "%s"}' % (b"x" * 2**22), "larger than 4,194,304 bytes"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_a_bad_record_is_rejected_and_its_neighbours_are_not(record, reason):
    decoded = DECODER.decode([GOOD, record, None, GOOD])
    assert decoded.edges.rows() == [("a", "7", 1.5, 0), ("a", "7", 1.5, 3)]
    assert decoded.skipped == 1
    ((row, given),) = decoded.rejected
    assert row == 1
    assert reason in given


VALUES = st.none() | st.booleans() | st.integers() | st.floats() | st.text() | st.just([1])
EVENTS = st.dictionaries(st.sampled_from(["src", "dst", "time"]), VALUES, min_size=2)


@given(
    st.lists(st.none() | st.binary() | st.just(GOOD) | EVENTS.map(lambda e: json.dumps(e).encode()))
)
def test_every_record_is_accounted_for_as_it_would_be_alone(records):
    decoded, alone = DECODER.decode(records), [DECODER.decode([record]) for record in records]
    assert len(decoded.edges) + len(decoded.rejected) + decoded.skipped == len(records)
    assert decoded.edges.drop("row").rows() == [
        r for d in alone for r in d.edges.drop("row").rows()
    ]


def test_only_a_missing_time_falls_back():
    records = [b'{"src":1,"dst":2}', b'{"src":1,"dst":2,"time":"soon"}', GOOD, b'{"src":1,"dst":2}']
    decoded = DECODER.decode(records, np.array([10, 20, 30, np.nan]))
    assert decoded.edges["time"].to_list() == [10, 1.5]
    assert [row for row, _ in decoded.rejected] == [1, 3]


def read(tmp_path, name, content, **settings):
    path = tmp_path / name
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    return files.read(path, Settings(**settings))


@pytest.mark.parametrize(
    ("name", "content", "settings"),
    [
        ("a.csv", CSV, {}),
        ("A.CSV", "\ufeff" + CSV.replace("\n", "\r\n"), {}),
        ("a.csv", CSV.replace("1\n", "1\n\n,,\n"), {}),
        ("A.CSV.GZ", gzip.compress(CSV.encode(), mtime=0), {}),
        ("a.tsv", CSV.replace(",", "\t"), {}),
        ("a.csv", CSV.replace(",", ";"), {"separator": ";"}),
        ("a.csv", CSV.replace("src,dst", "dst,^.*$"), {"src": "dst", "dst": "^.*$"}),
        ("a.jsonl", "\ufeff" + JSON_LINES.replace("\n", "\r\n\r\n"), {}),
    ],
)
def test_files_give_ids_as_typed(tmp_path, name, content, settings):
    decoded = read(tmp_path, name, content, **settings)
    assert (decoded.edges.drop("row").rows(), decoded.rejected) == (ROWS, [])


def test_bad_rows_are_reported_by_number(tmp_path):
    decoded = read(
        tmp_path, "a.csv", "src,dst,time\na,b,1\na,b\n\na,,3\na,b,4,5\na,b,soon\nc,d,6\n"
    )
    assert decoded.edges["row"].to_list() == [2, 8]
    assert [row for row, _ in decoded.rejected] == [3, 5, 6, 7]
    assert read(tmp_path, "a.jsonl", JSON_LINES + "\n{oops\n").rejected[0].row == 4


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.csv", "from,dst,time\na,b,1", r"no field 'src'.*'from', 'dst', 'time'.*--src"),
        ("a.jsonl", '{"src": 1, "dst": 2, "ts": 3}', r"no field 'time'.*'ts'.*--time"),
        ("a.csv", CSV.replace(",", ";"), "--separator"),
        ("a.csv", "src,dst,time,src\na,b,1,c", "more than one field 'src'"),
        ("a.csv", "src,dst,time\na,b,04/08/2025", "Row 2: time is neither"),
        ("a.csv", CSV.encode("latin-1"), "UTF-?8"),
        ("a.csv", CSV.encode("utf-16"), "not UTF-8"),
        ("a.csv", "", "Empty CSV"),
        ("a.csv", b"src,dst,time\na,b,1\nc,\xe9,2,3\n", "not UTF-8"),
        ("a.csv", 'time,src,dst\n1,a,b\n2,c,"d\n3,e,f\n', "quote in row 3 .* is not closed"),
        ("a.csv", 'src,dst,time,note\na,b,1,"x\nc,d,2,y\n', "quote in row 2 .* is not closed"),
        ("a.csv", "src,dst,time\na,b,20240102100000", "dates written as YYYYMMDDhhmmss"),
        ("a.json", '[{"src": 1, "dst": 2, "time": 3}]', "one object on each line"),
        ("a.parquet", CSV, "cannot read"),
        ("a.xlsx", CSV, "expected a name ending in"),
    ],
)
def test_an_unusable_file_gets_a_message_that_names_the_cause(tmp_path, name, content, message):
    with pytest.raises(InputError, match=message):
        read(tmp_path, name, content)


def test_one_field_cannot_play_two_parts():
    with pytest.raises(SettingsError, match="--src and --dst both name 'src'"):
        Fields.of(Settings(dst="src"))


def test_brackets_that_do_not_nest_are_no_fault():
    wide = GOOD[:-1] + b', "x": "\\"%s", "y": [%s]}' % (b"[" * 500, b",".join([b"{}"] * 500))
    assert len(DECODER.decode([wide]).edges) == 1
