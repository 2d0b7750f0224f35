"""Files as tools write them and as people save them. The samples are made up."""

import bz2
import gzip
import io
import json
from datetime import UTC, datetime

import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from stream.errors import InputError
from stream.ingest.files import text
from stream.ingest.files.history import History
from stream.ingest.files.sorting import Sorter
from stream.settings import Settings
from tests.support import logs

CSV = "src,dst,time\n007,7,1\n9223372036854775809,é,2.5\n"
ROWS = [("007", "7", 1.0), ("9223372036854775809", "é", 2.5)]
JSON_LINES = '{"src":"007","dst":7,"time":1}\n{"src":9223372036854775809,"dst":"é","time":"2.5"}\n'


@pytest.fixture(scope="module")
def read(tmp_path_factory):
    folder = tmp_path_factory.mktemp("files")

    def read(*contents, **given):
        paths, report = [folder / str(number) for number in range(len(contents))], io.BytesIO()
        for path, content in zip(paths, contents, strict=True):
            path.write_bytes(content.encode() if isinstance(content, str) else content)
        history = History(paths, Settings(**given), id_bytes=10**6, rejected=report)
        edges = pl.concat(history.edges(""))
        history.close()
        rejected = map(json.loads, report.getvalue().splitlines())
        return edges, {each.get("line") or each["row"]: each["reason"] for each in rejected}

    return read


def triples(edges):
    return edges.select("src", "dst", "time").rows()


def parquet(frame):
    frame.write_parquet(buffer := io.BytesIO())
    return buffer.getvalue()


@pytest.mark.parametrize(
    ("content", "given"),
    [
        (CSV, {}),
        (CSV.rstrip(), {}),
        ("\ufeff" + CSV.replace("\n", "\r\n"), {}),
        (CSV.replace("\n", "\r"), {}),
        ("\n" + CSV.replace("1\n", "1\n\n,,\n  \n"), {}),
        (gzip.compress(CSV.encode(), mtime=0), {}),
        (bz2.compress(CSV.encode()), {}),
        *((CSV.replace(",", mark), {}) for mark in ("\t", ";", "|", " ", " \t ", ", ")),
        (CSV.replace(",", ";").replace(".", ","), {}),
        (CSV.replace("2.5", '"2,5"'), {}),
        (CSV.replace(",", "^"), {"separator": "^"}),
        (CSV.replace("\n", ",\n"), {}),
        (CSV.replace("1\n", "1,\n").replace("5\n", "5,\n"), {}),
        ("Logins from A to B\nMade in 2024, by a tool\n\n" + CSV, {}),
        ("Logins,,\n,,\n" + CSV, {}),
        ("sep=;\n" + CSV.replace(",", ";"), {}),
        ("# " + CSV.replace(",", " "), {}),
        (CSV.replace("1\n", "1\nsrc,dst,time\n"), {}),
        (CSV.replace("src,dst,time", '"From","TO"," Timestamp"'), {}),
        (CSV.replace("src,dst", "dst,^.*$"), {"src": "dst", "dst": "^.*$"}),
        (CSV.partition("\n")[2], {"columns": "from,to,time"}),
        (CSV.encode("latin-1"), {"encoding": "latin-1"}),
        (CSV.encode("utf-16"), {"encoding": "utf-16"}),
        ("\ufeff" + JSON_LINES.replace("\n", "\r\n\r\n"), {}),
        (
            parquet(
                pl.DataFrame(
                    [({"src": s}, d, t) for s, d, t in ROWS], ["a", "b.c", "time"], orient="row"
                )
            ),
            {"src": "a.src", "dst": "b.c"},
        ),
    ],
    ids=lambda value: repr(value)[:40],
)
def test_a_file_as_people_save_it_gives_the_same_edges(read, content, given):
    edges, rejected = read(content, **given)
    assert (triples(edges), rejected) == (ROWS, {})


@pytest.mark.parametrize("name", logs.WRITERS)
def test_a_tools_log_needs_no_settings(read, name):
    flows = logs.flows(50)
    edges, rejected = read(logs.WRITERS[name](flows))
    assert rejected == {}
    assert edges.select(pl.col("src", "dst").cast(str), "time").equals(
        flows.select("src", "dst", "time")
    )
    attributes = [each.cast(str).to_list() for each in edges.select("^attr:.*$")]
    if name in logs.TOOLS:
        assert flows["port"].cast(str).to_list() in attributes
        assert ("id" in edges.columns) == name.startswith(("zeek", "suricata", "cic"))


def test_konect_says_what_kind_of_graph_it_is(read):
    edges, _ = read("% bip positive\n% 2 1 2\n1 1  5 100 \n1\t2 3 200\n")
    assert edges.select("dst", "time", "attr:weight", "src_type", "dst_type").rows() == [
        ("1", 100, "5", "src", "dst"),
        ("2", 200, "3", "src", "dst"),
    ]


@pytest.mark.parametrize("block_chars", [40, 2**20])
def test_a_bad_row_is_reported_by_its_line_and_the_rest_are_read(read, monkeypatch, block_chars):
    monkeypatch.setattr(text, "_BLOCK_CHARS", block_chars)
    lines = [
        b"A title",
        b"src,dst,time,note",
        b'a,b,1,"two\nlines, and a ""quote"""',
        b"a,b",
        b"",
        b"a,,3,",
        b'a,b,4,"never closed',
        b'c,d,5,a 3" disk',
        b"a,b,soon,",
        b"\xe9,b,6,",
        b'e,f,7,"\xe9"',
    ]
    edges, rejected = read(b"\n".join(lines))
    assert triples(edges) == [("a", "b", 1), ("c", "d", 5), ("e", "f", 7)]
    assert {line: reason[:16] for line, reason in rejected.items()} == {
        5: "it has 2 fields,",
        7: "dst is missing",
        8: "a quote in it is",
        10: "time is neither ",
        11: "it is not UTF-8 ",
    }
    assert list(read(JSON_LINES + "\n{oops\n" + JSON_LINES)[1]) == [4]
    assert read("1 2 1e9\n# a note\n1\n1  3 2e9\n2 3 3e9")[1] == {3: "it has 1 field, not 3"}


ZEEK = logs.WRITERS["zeek"](logs.flows(2)).decode()


@pytest.mark.parametrize(
    ("content", "given", "message"),
    [
        ("who,whom,time\na,b,1", {}, r"'who', 'whom', 'time'. Name them with --src and --dst"),
        ("A title\nwho;whom;time\na;b;1", {"src": "x", "dst": "y"}, r"no field 'x'.*'who', 'whom'"),
        ('{"src": 1, "dst": 2, "at": 3}', {}, r"has no times.*'at'.*--time.*--untimed"),
        (JSON_LINES, {"attrs": "port"}, r"no field 'port'.*--attrs"),
        (JSON_LINES, {"src": "who"}, r"no field 'who'.*--src"),
        ("# FromNodeId\tToNodeId\n0\t1\n", {}, "has no times.*--untimed"),
        ("1,2,5\n1,3,-1\n2,3,4\n", {}, "has no times.*--columns"),
        ("1,2,5\n", {"columns": "a,b"}, "--columns has 2 names, but .* have 3"),
        (CSV.replace(",", "^"), {}, "--separator"),
        ("src,dst,time,src\na,b,1,c", {}, "more than one field 'src'"),
        (
            "src,dst,time\na,b,04/08/2025 10:00",
            {},
            "'%d/%m/%Y %H:%M' or --time-format '%m/%d/%Y %H:%M'",
        ),
        ("src,dst,time\na,b,24.08.25", {}, "day-first or month-first"),
        ("src,dst,time\na,b,4 August", {}, "Line 2: time is neither .*--time-format"),
        ("src,dst,time\na,b,20240102100000", {}, "--time-format %Y%m%d%H%M%S or --time-format ms"),
        ("src,dst,time\na,b,45352.5", {}, "--time-format excel or --time-format s"),
        ("src;dst;time;sum\na;b;1;1,234", {"attrs": "sum"}, "'1,234'.*--decimal"),
        (CSV.encode("utf-16"), {}, "not UTF-8 text.*--encoding utf-16"),
        (" \n", {}, "is empty"),
        ('[{"src": 1, "dst": 2, "time": 3}]', {}, "one object on each line"),
        (b"PAR1 and no more", {}, "cannot read"),
        (gzip.compress(CSV.encode(), mtime=0)[:-9], {}, "cannot read.*[Tt]runcated"),
        (b"PK\x03\x04", {}, "is a spreadsheet"),
        (parquet(pl.DataFrame({"src": [1.0], "dst": [1], "time": [1]})), {}, "holds Float64"),
        (ZEEK + ZEEK.replace("\tproto\t", "\tother\t"), {}, "joins Zeek logs whose fields differ"),
        (
            "2 123456789012 eni-1 - - - - - - - 1 2 - NODATA",
            {},
            "no edges .* have no source or target",
        ),
        (CSV, {"where": "src=x"}, "all 2 records fail the test src=x"),
    ],
    ids=lambda value: repr(value)[:30],
)
def test_an_unusable_file_gets_a_message_that_names_the_cause(read, content, given, message):
    with pytest.raises(InputError, match=message):
        read(content, **given)


def test_what_can_be_read_in_one_way_only_is_read(read):
    rows = "src;dst;day;clock;sum\na;b;04/08/2025;10:00;1,234\na;b;13/08/2025;10:00;1.000,5\n"
    edges, _ = read(rows, time="day+clock", attrs="sum")
    days = [datetime(2025, 8, day, 10, tzinfo=UTC).timestamp() for day in (4, 13)]
    assert edges.select("time", "attr:sum").rows() == [(days[0], "1.234"), (days[1], "1000.5")]
    edges, _ = read(rows.replace("1.000,5", "7"), untimed=True, attrs="sum", decimal=".")
    assert edges.select("time", "attr:sum").rows() == [(0, "1234"), (1, "7")]


def test_amounts_lose_their_ornaments_and_units_are_mentioned(read, caplog):
    rows = "src,dst,time,sum,size\na,b,1,$5.50,3 kB\na,b,2,1 200.25,4 MB\na,b,3,-1'000 €,\n"
    edges, _ = read(rows, attrs="sum,size")
    assert edges["attr:sum"].to_list() == ["5.50", "1200.25", "-1000"]
    assert "'size' such as '3 kB' are not plain numbers" in caplog.text


def test_a_rare_field_of_json_is_found(read, monkeypatch):
    monkeypatch.setattr(text, "_BLOCK_CHARS", 50)
    edges, _ = read(JSON_LINES * 5 + '{"src":1,"dst":2,"time":9,"a":{"b":3}}', keep="a.b")
    assert edges["keep:a.b"].drop_nulls().to_list() == ["3"]


def test_files_of_several_kinds_are_one_history_without_duplicates(read):
    edges, _ = read(
        "from,to,ts,ref\na,b,3,x\na,c,1,y\n",
        '{"src":"a","dst":"b","time":3,"ref":"x"}\n{"src":"a","dst":"d","time":4}',
        parquet(pl.DataFrame({"src": [5], "dst": [6], "time": [2], "ref": [1]})),
        id="ref",
        dedupe=True,
    )
    assert triples(edges) == [("a", "c", 1), ("5", "6", 2), ("a", "b", 3), ("a", "d", 4)]


@settings(max_examples=15)
@given(
    st.integers(1, 3000),
    st.sampled_from([1, 5, 10**6]),
    st.sampled_from([1, 20_000, 10**9]),
    st.booleans(),
)
def test_sorting_on_disk_is_a_stable_sort(count, distinct, run_bytes, is_sorted):
    keys = np.random.default_rng(count).integers(0, distinct, count).astype(float)
    rows = pl.DataFrame(
        {"key": np.sort(keys) if is_sorted else keys, "text": map(str, range(count))}
    )
    sorter = Sorter("key", run_bytes)
    for part in rows.iter_slices(700):
        sorter.add(part)
    assert pl.concat(sorter).equals(rows.sort("key", maintain_order=True))
    sorter.close()


PIECES = ["src,dst,time\n", "#fields\tts\n", "% bip \n", "a", "1", "17e8", "é", "\0", "{", "}", ":"]
PIECES += [
    *',,;\t "\n\n\r#',
    "a,b,1\n",
    "1 2 1700000000\n",
    '{"src":1,"dst":2,"time":3}\n',
    "01/02/2020",
]


@settings(max_examples=400)
@given(st.lists(st.sampled_from(PIECES), max_size=25).map("".join) | st.binary(max_size=40))
def test_any_file_gives_edges_or_a_message(read, content):
    try:
        edges, _ = read(content)
    except InputError:
        return
    assert edges.select("src", "dst", "time").null_count().row(0) == (0, 0, 0)


@settings(max_examples=150)
@given(st.lists(st.text('ab1," \n', max_size=8), max_size=6))
def test_no_row_harms_the_good_ones_after_it(read, damage):
    """Each good row has a quoted field, so none can be the inside of another row's."""
    rows = "".join(f'{bad}\n"good",{number},1\n' for number, bad in enumerate(damage))
    edges, _ = read(f"src,dst,time\nfirst,b,1\n{rows}")
    assert edges.filter(src="good")["dst"].to_list() == list(map(str, range(len(damage))))
