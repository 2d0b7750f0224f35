from datetime import datetime

import pytest
from google.protobuf.message_factory import GetMessageClass
from hypothesis import given
from hypothesis import strategies as st

from stream.errors import RegistryError
from stream.ingest.records.table import ROW
from stream.ingest.registry.api import Schema
from stream.ingest.registry.protobuf import ProtobufDecoder
from stream.ingest.registry.protobuf.compiler import compiled
from tests.support.registry import header

HOST = 'syntax = "proto3"; package net; message Host { string name = 1; bytes ip = 2; }'
EVENTS = """
syntax = "proto3";
package shop;
import "confluent/meta.proto";
import "confluent/type/decimal.proto";
import "google/protobuf/timestamp.proto";
import "google/protobuf/wrappers.proto";
import "google/type/money.proto";
import "net/host.proto";

message Payment {
  enum Kind { CARD = 0; CASH = 1; }
  net.Host from = 1;
  uint64 payee = 2 [(confluent.field_meta) = { doc: "who is paid" }];
  google.protobuf.Timestamp at = 3;
  confluent.type.Decimal amount = 4;
  optional int32 tries = 5;
  Kind kind = 6;
  google.protobuf.BoolValue is_new = 7;
  map<string, string> tags = 8;
  repeated net.Host route = 9;
  google.type.Money fee = 10;
}
message Other {
  message Refund { string payee = 1; }
}
"""
SCHEMA = Schema("PROTOBUF", EVENTS, {"net/host.proto": HOST})
FULL = {
    "from": {"name": "a", "ip": b"\x0a\0\0\1"},
    "payee": 2**64 - 1,
    "at": {"seconds": 1_700_000_000, "nanos": 500_000_000},
    "amount": {"value": (-1250).to_bytes(2, signed=True), "scale": 2},
    "tries": 0,
    "kind": "CASH",
    "is_new": {"value": False},
    "tags": {"shop": "s"},
    "route": [{"name": "r"}],
    "fee": {"units": 3},
}
READ = {  # from the full message, and from an empty one
    "from.name": ("a", None),
    "from.ip": ("0a000001", None),
    "payee": ("18446744073709551615", "0"),
    "at": (datetime(2023, 11, 14, 22, 13, 20, 500_000), None),
    "amount": ("-12.50", None),
    "tries": ("0", None),
    "kind": ("CASH", "CARD"),
    "is_new": ("false", None),
    "tags.shop": ("s", None),
    "route": ('[{"name":"r"}]', "[]"),
    "fee.units": ("3", None),
}
WANTED = dict.fromkeys(READ, "value") | {"at": "time"}


@pytest.fixture(scope="module")
def classes():
    return {each.name: GetMessageClass(each) for each in compiled(SCHEMA).values()}


@pytest.fixture(scope="module")
def decoder():
    return ProtobufDecoder(SCHEMA)


def test_types_references_and_message_indexes(registry, reader, classes):
    registry.add(HOST, "PROTOBUF", subject="net/host.proto")
    number = registry.add(EVENTS, "PROTOBUF", references={"net/host.proto": "net/host.proto"})
    full, empty = registry.protobuf([classes["Payment"](**FULL), classes["Payment"]()])
    (refund,) = registry.protobuf([classes["Refund"](payee="p")])
    late = classes["Payment"](at={"seconds": 2**60}).SerializeToString()
    bad = [full[:-1], header(number) + b"\2\x10", header(number), header(number) + b"\0" + late]
    records, rejected = reader.decode([full, refund, empty, *bad], WANTED)
    assert {path: (records[path][0], records[path][2]) for path in READ} == READ
    assert records.select("payee", "at", ROW).row(1) == ("p", None, 1)
    assert [(row, reason[-26:]) for row, reason in rejected] == [
        (3, "alid Protobuf shop.Payment"),
        (4, "age of its Protobuf schema"),
        (5, "age of its Protobuf schema"),
        (6, "t is not a valid timestamp"),
    ]
    first, second = reader.paths([full, refund, bad[0]])
    assert (set(READ) <= set(first), second) == (True, ["payee"])


@pytest.mark.parametrize(
    ("tags", "index"),
    [
        ("map<string, string> tags = 1;", 0),
        (
            "repeated TagsEntry tags = 1; message TagsEntry { option map_entry = true;"
            "optional string key = 1; optional string value = 2; }",
            1,
        ),
    ],
)
def test_a_map_counts_as_a_message_only_if_it_is_spelled_out(tags, index):
    text = f'syntax = "proto3"; message A {{ {tags} message B {{ int32 n = 1; }} }}'
    values = [b"\0\x0a\6\x0a\1k\x12\1v", bytes([4, 0, 2 * index, 8, 7])]
    decoder = ProtobufDecoder(Schema("PROTOBUF", text, {}))
    table = decoder.decode(values, {"tags.k": "node", "n": "node"})
    assert table.records.rows() == [("v", None, 0), (None, "7", 1)]


def test_an_import_cannot_name_a_file_of_this_machine(registry, reader):
    registry.add(HOST, "PROTOBUF", subject="host")
    number = registry.add(EVENTS, "PROTOBUF", references={"../host.proto": "host"})
    with pytest.raises(RegistryError, match="not a relative path"):
        reader.decode([header(number)], {})


def test_with_no_temporary_folder_the_records_wait(registry, reader, monkeypatch, tmp_path):
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path / "gone"))
    with pytest.raises(RegistryError, match="cannot run in the temporary folder"):
        reader.decode([header(registry.add(HOST, "PROTOBUF"))], {})


@given(st.lists(st.tuples(st.integers(0, 90), st.integers(0, 3), st.binary(max_size=6))))
def test_damage_costs_only_the_damaged_records(decoder, classes, cuts):
    sound = b"\0" + classes["Payment"](**FULL).SerializeToString()
    poll = [*(sound[:at] + patch + sound[at + lost :] for at, lost, patch in cuts), sound]
    records, rejected = decoder.decode(poll, WANTED)
    assert sorted([*records[ROW], *(row for row, _ in rejected)]) == list(range(len(poll)))
    assert records.row(-1) == (*(full for full, _ in READ.values()), len(cuts))
