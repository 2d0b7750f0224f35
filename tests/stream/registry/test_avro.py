import json
import uuid
from datetime import UTC, date, datetime
from decimal import Decimal
from io import BytesIO

import fastavro
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from stream.ingest.records.table import ROW
from stream.ingest.registry.api import Schema
from stream.ingest.registry.avro import AvroDecoder
from tests.support.registry import record

WHEN = datetime(2023, 11, 14, 22, 13, 20, 500_000, UTC)
MONEY = {"type": "bytes", "logicalType": "decimal", "precision": 50, "scale": 2}


def logical(kind, name):
    return {"type": kind, "logicalType": name}


def encoded(schema, event):
    fastavro.schemaless_writer(file := BytesIO(), schema, event)
    return file.getvalue()


def decoder_of(schema):
    return AvroDecoder(Schema("AVRO", json.dumps(schema), {}))


def read(schema, events, **wanted):
    values = [encoded(schema, event) for event in events]
    records, rejected = decoder_of(schema).decode(values, wanted)
    assert rejected == []
    return records.drop(ROW).rows()


@pytest.mark.parametrize(
    ("kind", "value", "text"),
    [
        ("long", 2**63 - 1, "9223372036854775807"),
        ("int", -7, "-7"),
        ("string", "007 é", "007 é"),
        ("string", "x" * 20_000, "x" * 20_000),
        ("boolean", False, "false"),
        ("float", 0.1, "0.1"),
        ("double", 2.5, "2.5"),
        ("bytes", b"\x0a\0\0\1", "0a000001"),
        ({"type": "fixed", "name": "F", "size": 200}, b"\xff" * 200, "ff" * 200),
        ({"type": "enum", "name": "K", "symbols": ["TCP", "UDP"]}, "UDP", "UDP"),
        (MONEY, Decimal("-" + "9" * 45 + ".10"), "-" + "9" * 45 + ".10"),
        (MONEY | {"scale": 12}, Decimal("1e-12"), "0.000000000001"),
        (logical("fixed", "decimal") | {"name": "D", "size": 8, "precision": 9}, Decimal(5), "5"),
        (
            record("io.debezium.data.VariableScaleDecimal", scale="int", value="bytes"),
            {"scale": -2, "value": b"\x7b"},
            "12300",
        ),
        (logical("long", "timestamp-millis"), WHEN, "2023-11-14T22:13:20.500Z"),
        (logical("int", "date"), date(2023, 11, 14), "2023-11-14"),
        (
            logical("fixed", "uuid") | {"name": "U", "size": 16},
            uuid.UUID(int=255).bytes,
            str(uuid.UUID(int=255)),
        ),
        ({"type": "array", "items": record("P", n="int")}, [{"n": 1}], '[{"n":1}]'),
        (record("a.P", n=["null", "a.P"]), {"n": {"n": None}}, '{"n":{"n":null}}'),
    ],
    ids=lambda each: f"{each!s:.20}",
)
def test_each_type_is_read_as_text(kind, value, text):
    schema = record("E", it=["null", kind], last="int")
    events = [{"it": None, "last": 1}, {"it": value, "last": 2}]
    assert read(schema, events, it="value", last="node") == [(None, "1"), (text, "2")]
    assert read(schema, events, last="node") == [("1",), ("2",)]


@pytest.mark.parametrize(
    ("kind", "count"),
    [
        (logical("long", "timestamp-millis"), 1500),
        (logical("long", "timestamp-micros"), 1_500_000),
        (logical("long", "local-timestamp-nanos"), 1_500_000_999),
        ({"type": "long", "connect.name": "io.debezium.time.MicroTimestamp"}, 1_500_000),
    ],
)
def test_a_timestamp_has_its_schemas_unit_whatever_its_size(kind, count):
    table = decoder_of(record("E", at=kind)).decode([encoded("long", count)], {"at": "time"})
    assert table.records["at"].to_list() == [datetime(1970, 1, 1, 0, 0, 1, 500_000)]


def test_unions_of_several_types_and_of_records():
    login, payment = record("Login", who=["long", "string"]), record("Payment", n="int", who="int")
    events = [("Login", {"who": 42}), ("Payment", {"n": 1, "who": 7}), ("Login", {"who": "x"})]
    assert read([login, payment], events, who="node", n="value") == [
        ("42", None),
        ("7", "1"),
        ("x", None),
    ]


def test_a_path_leads_into_a_map():
    schema = record("E", tags={"type": "map", "values": "string"})
    events = [{"tags": {"k8s.pod": "a"}}, {"tags": {}}]
    assert read(schema, events, **{"tags.k8s.pod": "node"}) == [("a",), (None,)]
    assert decoder_of(schema).paths([encoded(schema, each) for each in events]) == [
        ["tags", "tags.k8s.pod"],
        ["tags"],
    ]


def test_debezium_changes(registry, reader):
    row = record("db.Value", payer="long", payee=["null", "string"], amount=MONEY)
    source = record("io.debezium.Source", table="string", ts_ms="long")
    schema = record("Envelope", before=["null", row], after=["null", "db.Value"], source=source)
    schema["fields"].append({"name": "op", "type": "string"})
    state = {"payer": 1, "payee": "b", "amount": Decimal("12.50")}
    shared = {"before": None, "after": None, "source": {"table": "t", "ts_ms": 5}}
    changes = [shared | {"after": state, "op": "c"}, shared | {"before": state, "op": "d"}]
    values = [*registry.avro(schema, changes), None]
    wanted = {"after.payer": "node", "after.amount": "value", "op": "value", "source.ts_ms": "time"}
    records, rejected = reader.decode(values, wanted)
    assert records.rows() == [("1", "12.50", "c", 5.0, 0), (None, None, "d", 5.0, 1)]
    assert rejected == []
    inner = [f"{side}.{name}" for side in ("before", "after") for name in state]
    assert reader.paths(values) == [[*inner, "source.table", "source.ts_ms", "op"]] * 2


def test_references_that_have_references(registry, reader):
    registry.add(record("net.Ip", text="string"), subject="common/ip")
    registry.add(record("net.Host", ip="Ip"), subject="host", references={"net.Ip": "common/ip"})
    schema, references = record("Flow", a="net.Host", b="net.Host"), {"net.Host": "host"}
    event = {"a": {"ip": {"text": "x"}}, "b": {"ip": {"text": "y"}}}
    values = registry.avro(schema, [event], references)
    wanted = {"a.ip.text": "node", "b.ip.text": "node"}
    assert reader.decode(values, wanted).records.rows() == [("x", "y", 0)]


@pytest.mark.parametrize(
    ("kind", "value", "reason"),
    [
        ("string", b"\x08ab", "ends too soon"),
        ("string", b"\x02abc", "left over"),
        ("string", b"\x01", "out of range"),
        ("string", b"\x02\xff", "it is not a valid UTF-8 string"),
        ("long", b"\xff" * 11, "out of range"),
        ("boolean", b"\x02", "out of range"),
        (["null", "int"], b"\x04", "out of range"),
        (logical("long", "timestamp-millis"), encoded("long", 2**62), "not a valid timestamp"),
        (MONEY, encoded("bytes", b"\1" * 1000), "not a valid decimal"),
        ({"type": "array", "items": "null"}, encoded("long", 2**60) + b"\0", "without end"),
        (["null", "E"], b"\2" * 500 + b"\0", "nested too deeply"),
    ],
    ids=lambda each: f"{each!s:.20}",
)
def test_a_bad_record_is_rejected_alone(kind, value, reason):
    values = [b"\0", value, b"\0"]
    records, ((row, said),) = decoder_of(record("E", it=kind)).decode(values, {"it": "value"})
    assert (records[ROW].to_list(), row) == ([0, 2], 1)
    assert reason in said


def test_blocks_that_state_their_size():
    schema = record("E", ports={"type": "array", "items": "int"}, last="int")
    value = bytes([3, 4, 2, 4, 2, 6, 0, 14])  # two items in two bytes, then one more
    table = decoder_of(schema).decode([value], {"ports": "value", "last": "node"})
    assert table.records.rows() == [("[1,2,3]", "7", 0)]


@st.composite
def types(draw, name="T", depth=0):
    """A type, and a strategy for its values."""
    leaves = {
        "null": st.none(),
        "boolean": st.booleans(),
        "long": st.integers(-(2**63), 2**63 - 1),
        "double": st.floats(allow_nan=False),
        "string": st.text(max_size=5),
        "bytes": st.binary(max_size=5),
    }
    kind = draw(st.sampled_from([*leaves, *["array", "map", "record", "union"] * (depth < 3)]))
    if kind in leaves:
        return kind, leaves[kind]
    inner, values = draw(types(f"{name}a", depth + 1))
    if kind == "array":
        return {"type": kind, "items": inner}, st.lists(values, max_size=3)
    if kind == "map":
        return {"type": kind, "values": inner}, st.dictionaries(st.text("ab"), values, max_size=3)
    if kind == "union":
        return ["null", record(name, a=inner)], st.none() | st.fixed_dictionaries({"a": values})
    other, others = draw(types(f"{name}b", depth + 1))
    return record(name, a=inner, b=other), st.fixed_dictionaries({"a": values, "b": others})


@settings(max_examples=80)
@given(st.data())
def test_it_agrees_with_fastavro_on_any_schema_and_any_damage(data):
    kind, values = data.draw(types())
    schema = record("E", first="string", it=kind, last="long")
    event = st.fixed_dictionaries({"first": st.text(), "it": values, "last": st.integers(-99, 99)})
    sound = [encoded(schema, each) for each in data.draw(st.lists(event, min_size=1, max_size=3))]
    cuts = st.tuples(st.integers(0, len(sound[0])), st.integers(0, 3), st.binary(max_size=11))
    damaged = [
        sound[0][:at] + patch + sound[0][at + lost :]
        for at, lost, patch in data.draw(st.lists(cuts, min_size=5, max_size=20))
    ]
    poll = damaged + sound
    wanted = {"first": "node", "last": "node", "it": "value", "it.a": "time", "it.b.a": "node"}
    records, rejected = decoder_of(schema).decode(poll, wanted)
    assert sorted([*records[ROW], *(row for row, _ in rejected)]) == list(range(len(poll)))
    assert all(row < len(damaged) for row, _ in rejected)
    for first, last, row in records.select("first", "last", ROW).rows():
        whole = fastavro.schemaless_reader(file := BytesIO(poll[row]), schema, None)
        assert (first, last, file.read()) == (whole["first"], str(whole["last"]), b"")
