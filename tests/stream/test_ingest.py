"""From records to edges: decoding, choosing fields, filters, and what is rejected."""

import json
from datetime import UTC, datetime
from itertools import chain
from types import SimpleNamespace

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pydantic import ValidationError

from detectors import Pipeline
from stream.errors import InputError
from stream.ingest.duplicates import Duplicates
from stream.ingest.edges import KEY, batch, fan_out, joined
from stream.ingest.mapping.choice import choose, require
from stream.ingest.mapping.events import check, events
from stream.ingest.mapping.times import to_seconds
from stream.ingest.records.json import JsonDecoder
from stream.ingest.records.table import ROW
from stream.settings import Settings
from stream.settings.events import condition, link
from tests.support.streams import traffic

GOOD = b'{"src": "a", "dst": 7, "time": 1.5, "other": [{}]}'


def decode(records, seen=("src", "dst", "time"), stand_in=None, **given):
    settings = Settings(**given)
    fields = choose(settings, seen, "it", closed=False)
    assert choose(settings, fields.marks, "it", closed=False) == fields
    checked = check(
        JsonDecoder().decode(records, fields.wanted), fields, settings.pseudonym_key, stand_in
    )
    found = events(checked, fields)
    return SimpleNamespace(
        events=found, edges=fan_out(found), rejected=checked.rejected, fields=fields
    )


def mapped(*objects, **given):
    records = [json.dumps(each).encode() for each in objects]
    return decode(records, [*dict.fromkeys(chain(*JsonDecoder().paths(records)))], **given)


def triples(found):
    return found.edges.select("src", "dst", "time").rows()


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
        "2023/11/14 22:13:20,25",
        "2023-11-14 22:13:20.25 UTC",
        "2023-11-14 23:13:20.25 +0100",
        "20231114T221320.25Z",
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
        (b'{"src": null, "dst": "b", "time": 1}', "src is missing"),
        (b'{"src": 1.5, "dst": "b", "time": 1}', "got `float` - at `$.src`"),
        (b'{"src": "", "dst": "b", "time": 1}', "src is missing"),
        (b'{"src": "a", "time": 1}', "dst is missing"),
        (b'{"src": "%s", "dst": "b", "time": 1}' % (b"x" * 3000), "src is longer than 2,048"),
        (b'{"deep": %s}' % (b"[" * 100_000), "nested too deeply"),
        (GOOD[:-1] + b', "x": %s}' % (b"[" * 128 + b"]" * 128), "more than 128 levels"),
        (GOOD[:-1] + b', "x": "%s"}' % (b"x" * 2**22), "larger than 4,194,304 bytes"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_a_bad_record_is_rejected_and_its_neighbours_are_not(record, reason):
    decoded = decode([GOOD, record, None, GOOD])
    assert decoded.edges.select("src", "dst", "time", ROW).rows() == [
        ("a", "7", 1.5, 0),
        ("a", "7", 1.5, 3),
    ]
    ((row, given),) = decoded.rejected
    assert row == 1
    assert reason in given


VALUES = st.none() | st.booleans() | st.integers() | st.floats() | st.text() | st.just([1])
EVENTS = st.dictionaries(st.sampled_from(["src", "dst", "time"]), VALUES, min_size=2)


@given(
    st.lists(st.none() | st.binary() | st.just(GOOD) | EVENTS.map(lambda e: json.dumps(e).encode()))
)
def test_every_record_is_accounted_for_as_it_would_be_alone(records):
    decoded, alone = decode(records), [decode([record]) for record in records]
    rows = [*decoded.edges[ROW], *(row for row, _ in decoded.rejected)]
    assert sorted(rows) == [row for row, record in enumerate(records) if record is not None]
    assert decoded.edges.drop(ROW).rows() == [r for d in alone for r in d.edges.drop(ROW).rows()]


def test_only_a_missing_time_falls_back():
    records = [b'{"src":1,"dst":2}', b'{"src":1,"dst":2,"time":"soon"}', GOOD, b'{"src":1,"dst":2}']
    decoded = decode(records, stand_in=pl.Series([10, 20, 30, float("nan")], dtype=float))
    assert decoded.edges["time"].to_list() == [10, 1.5]
    assert [row for row, _ in decoded.rejected] == [1, 3]


def test_brackets_that_do_not_nest_are_no_fault():
    wide = GOOD[:-1] + b', "x": "\\"%s", "y": [%s]}' % (b"[" * 500, b",".join([b"{}"] * 500))
    assert len(decode([wide]).edges) == 1


@pytest.mark.parametrize(
    ("time", "written_as", "seconds"),
    [
        ("02/01/1970 00:00:01.5", "%d/%m/%Y %H:%M:%S.%f", 86_401.5),
        ("01/02/1970 01:00 AM", "%m/%d/%Y %I:%M %p", 90_000),
        ("02/Jan/1970:01:00:00 +0100", "%d/%b/%Y:%H:%M:%S %z", 86_400),
        (19700102, "%Y%m%d", 86_400),
        (1500, "ms", 1.5),
        (25_570.5, "excel", 129_600),
    ],
)
def test_a_stated_time_format(time, written_as, seconds):
    assert triples(mapped({"src": 1, "dst": 2, "time": time}, time_format=written_as)) == [
        ("1", "2", seconds)
    ]


@pytest.mark.parametrize(
    "names",
    [
        "Source,TARGET,Timestamp",
        "from,to,ts",
        "SrcIP,DstIP,event_time",
        "sender_id,recipient_id,date",
    ],
)
def test_common_names_need_no_settings(names):
    found = mapped(dict(zip(names.split(","), "ab5", strict=True)) | {"secret": 1})
    assert found.events.drop(ROW).rows(named=True) == [{"src": "a", "dst": "b", "time": 5}]
    assert all(repr(name) in found.fields.told("it") for name in names.split(","))
    assert "share one id space" in found.fields.told("it")


def test_customers_are_not_merchants_unless_that_is_said():
    event = {"customer_id": 1, "merchant_id": 1, "time": 1}
    for said, is_same in (({}, False), ({"bipartite": False}, True)):
        found = mapped(event, **said)
        edges = batch(found.edges, directed=True)
        assert (edges.ends[:, 0] == edges.ends[:, 1]).all() == is_same
        assert ("separate id spaces" in found.fields.told("it")) != is_same


@pytest.mark.parametrize(
    ("names", "message"),
    [
        (
            "a,b,time",
            "cannot tell .* Its fields are: 'a', 'b', 'time'. Name them with --src and --dst",
        ),
        ("src_ip,dst_ip,src_host,dst_host,time", "cannot tell which fields"),
        ("src,dst,ts,timestamp", "has both 'ts' and 'timestamp'.*--time"),
    ],
)
def test_fields_are_not_guessed(names, message):
    with pytest.raises(InputError, match=message):
        choose(Settings(), names.split(","), "it", closed=True)


def test_a_named_field_must_be_there():
    with pytest.raises(
        InputError, match=r"no field 'amont'; did you mean amount\? .* with --attrs"
    ):
        require(Settings(attrs="amont"), ["src", "dst", "amount"], "it")


def test_a_path_finds_nested_keys_and_keys_with_dots():
    found = mapped(
        {"a": {"b": {"c": 1}}, "to": "x", "time": 1},
        {"a.b": {"c": "2"}, "to": "x", "time": 2},
        {"a": {"b.c": 3}, "to": "x", "time": 3},
        {"a.b.c": 4, "a": "text", "to": "x", "time": 4},
        {"a": {"b": None}, "to": "x", "time": 5},
        src="a.b.c",
    )
    assert found.edges["src"].to_list() == ["1", "2", "3", "4"]
    assert found.rejected == [(4, "a.b.c is missing")]


def test_one_record_gives_several_typed_edges():
    found = mapped(
        {"user": 1, "card": 1, "device": "d", "payee": 2, "time": 1, "amount": 5},
        {"user": 2, "card": 9, "device": None, "payee": 1, "time": 2},
        {"user": 3, "card": None, "device": "d", "payee": 1, "time": 3},
        edges="user to card, user to device?, user to payee as user",
        attrs="amount",
    )
    assert found.edges.select("src", "dst", "edge").rows() == [
        ("1", "1", "user to card"),
        ("1", "d", "user to device"),
        ("1", "2", "user to payee"),
        ("2", "9", "user to card"),
        ("2", "1", "user to payee"),
    ]
    assert found.rejected == [(2, "card is missing")]
    edges = batch(found.edges, directed=True)
    assert edges.ends[0, 0] == edges.ends[4, 1] != edges.ends[0, 1]
    assert list(edges.attrs) == ["amount", "edge"]


@pytest.mark.parametrize(
    ("where", "times"),
    [
        ("proto=tcp|udp", [1, 2]),
        ("proto!=tcp", [2, 3]),
        ("n>=10,proto", [2]),
        ("ok=true", [1]),
        ("n=5", [1]),
    ],
)
def test_a_filter_skips_and_rejects_nothing(where, times):
    found = mapped(
        {"src": 1, "dst": 2, "time": 1, "proto": "tcp", "n": 5.0, "ok": True},
        {"src": 1, "dst": 2, "time": 2, "proto": "udp", "n": "10", "ok": False},
        {"src": 1, "dst": 2, "time": 3, "n": 20},
        where=where,
    )
    assert (found.edges["time"].to_list(), found.rejected) == (times, [])


CONN = {"ts": 1, "uid": "C1", "id.orig_h": "a", "id.resp_h": "b", "id.resp_p": 22}
X509 = {"ts": 2, "fuid": "F1"}


@pytest.mark.parametrize(
    "records",
    [
        [{"x509": X509}, {"dns": CONN}, {"conn": CONN}],
        [X509 | {"_path": "x509"}, CONN | {"_path": "dns"}, CONN | {"_path": "conn"}],
    ],
)
def test_of_zeeks_tagged_logs_connections_are_edges(records):
    found = mapped(*records)
    assert found.edges.select("src", "dst", "id", "attr:id.resp_p", ROW).rows() == [
        ("a", "b", "C1", "22", 2)
    ]
    assert found.rejected == []
    assert mapped(records[0]).fields == found.fields


@pytest.mark.parametrize(
    "wrap", [lambda each: each, lambda each: {"schema": {"type": "struct"}, "payload": each}]
)
@pytest.mark.parametrize("given", [{}, {"src": "payer", "dst": "after.payee"}])
def test_of_debeziums_changes_creates_and_reads_are_edges(wrap, given):
    def change(op, at):
        row = {"payer": op, "payee": "b"}
        rows = {"before": row if op in "ud" else None, "after": None if op == "d" else row}
        return wrap(rows | {"op": op, "source": {"ts_ms": 1_700_000_000_000 + at}})

    found = mapped(*(change(op, 1000 * n) for n, op in enumerate("drcu")), **given)
    assert triples(found) == [("r", "b", 1_700_000_001), ("c", "b", 1_700_000_002)]
    assert found.rejected == []
    assert mapped(change("d", 0), **given).fields == found.fields


def test_pseudonyms_hide_every_id_and_keep_the_graph():
    event = {"from": "alice", "to": 42, "time": 1, "ref": "alice-42"}
    given = {"id": "ref", "keep": "from", "attrs": "to", "pseudonym_key": "k" * 16}
    found = mapped(event, event | {"from": "42"}, **given).edges
    assert all(
        value.startswith("anon-") for row in found.select(pl.col(pl.String)).rows() for value in row
    )
    assert found["src"][0] != found["src"][1] == found["dst"][0]
    assert mapped(event, **given | {"pseudonym_key": "K" * 16}).edges["src"][0] != found["src"][0]
    assert mapped(event | {"from": found["src"][0]}, **given).edges["src"][0] == found["src"][0]


def test_an_absent_column_is_the_same_as_a_null_one():
    """A batch has the columns of whichever topics are in it, and scores must not show that."""
    edges = (
        traffic(4000, 0).drop("id").with_columns(pl.int_range(pl.len()).mod(7).alias("attr:port"))
    )
    other = edges[:1].with_columns(pl.lit("x").alias(n) for n in ("attr:kind", "src_type", "edge"))
    padded = joined([edges, other])[:-1]
    scores = [Pipeline().process(batch(each, directed=True)).score for each in (edges, padded)]
    assert np.array_equal(*scores)


@given(st.lists(st.integers(1, 9000), max_size=8))
def test_duplicates_are_found_within_the_limit_however_events_are_cut(points):
    keys = np.random.default_rng(0).integers(1, 3000, 9000).astype(np.uint64)
    frame, limit = pl.DataFrame({KEY: keys, "n": range(9000)}), 32 * 1024
    whole, parts, seen = Duplicates().remove(frame, limit)["n"].to_list(), [], Duplicates()
    for part in np.split(np.arange(9000), sorted(points)):
        parts += seen.remove(frame[part], limit)["n"].to_list()
        state, seen = seen.state_dict(), Duplicates()
        seen.load_state_dict(state)
        assert seen.nbytes <= limit + 8
    assert parts == whole
    assert set(np.unique(keys, return_index=True)[1]) <= set(whole)
    kept = keys[whole]
    assert not any((kept[gap:] == kept[:-gap]).any() for gap in range(1, limit // 64))


@given(st.text("ab =!<>|?1.to", max_size=12))
def test_any_test_or_edge_is_read_or_refused(text):
    for name, read in (("where", condition), ("edges", link)):
        try:
            (given,) = getattr(Settings(**{name: [text]}), name)
        except ValidationError:
            continue
        assert read(given)[0]
        mapped({"src": 1, "dst": 2, "time": 3, "a": 1}, **{name: [text]})
