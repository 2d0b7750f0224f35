"""The wanted fields of one kind of Protobuf message."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import compress, islice, repeat
from operator import is_not
from typing import Any

import msgspec
import numpy as np
import polars as pl
import pyarrow as pa
from google.protobuf import json_format, message_factory
from google.protobuf.descriptor import Descriptor, FieldDescriptor
from google.protobuf.message import DecodeError, Message

from stream.ingest.records.table import LISTED_DEPTH, Rejection, Table, Wanted
from stream.ingest.registry import columns
from stream.ingest.registry.columns import MOST_PATHS, Found, each, only

_TIMESTAMP, _DECIMAL = "google.protobuf.Timestamp", "confluent.type.Decimal"
_STRUCT = "google.protobuf.Struct"
_WRAPPERS = {"google.type.Decimal"} | {
    f"google.protobuf.{name}Value"
    for name in ("Double", "Float", "Int64", "UInt64", "Int32", "UInt32", "Bool", "String", "Bytes")
}
_VALUES = {_TIMESTAMP, _DECIMAL, _STRUCT, *_WRAPPERS}
_ARROW = {
    FieldDescriptor.CPPTYPE_STRING: pa.large_binary(),
    FieldDescriptor.CPPTYPE_UINT64: pa.uint64(),
    FieldDescriptor.CPPTYPE_DOUBLE: pa.float64(),
    FieldDescriptor.CPPTYPE_FLOAT: pa.float32(),
    FieldDescriptor.CPPTYPE_BOOL: pa.bool_(),
}


class MessageDecoder:
    """A field that can be unset is then null. Any other has its default, as Protobuf defines."""

    def __init__(self, message: Descriptor) -> None:
        self._message = message

    def paths(self, values: Sequence[bytes | None]) -> list[list[str]]:
        """For each record that can be read, the paths of its fields, null ones included."""
        leaves = dict(islice(_leaves(self._message, "", ()), MOST_PATHS))
        maps = [path for path, field in leaves.items() if _has_keys(field)]
        return columns.listed(self, values, list(leaves), maps)

    def decode(self, values: Sequence[bytes | None], wanted: Wanted) -> Table:
        """Read the wanted fields, and no others."""
        parse = message_factory.GetMessageClass(self._message).FromString
        messages, failed = each(parse, values, DecodeError)
        if failed:
            messages = list(compress(messages, map(is_not, messages, repeat(None))))
        reason = f"the record is not a valid Protobuf {self._message.full_name}"
        everywhere = pl.Series(np.ones(len(messages), np.bool_))
        found = _found(self._message, messages, everywhere, [(path, path) for path in wanted])
        rows = np.delete(np.arange(len(values)), failed)
        return columns.table(rows, found, wanted, [Rejection(row, reason) for row in failed])


def _found(
    message: Any, messages: list[Any], present: pl.Series, sought: list[tuple[str, str]]
) -> Iterator[Found]:
    """``sought`` has wanted paths, each with what is left of it at these messages."""
    for field in message.fields if messages else ():
        steps = ((path, *rest.partition(".")) for path, rest in sought)
        within = [(path, rest) for path, name, _, rest in steps if name == field.name]
        if not within:
            continue
        values, given = list(map(getattr, messages, repeat(field.name))), present
        if field.has_presence:
            is_set = map(type(messages[0]).HasField, messages, repeat(field.name))
            given = present & pl.Series(np.fromiter(is_set, np.bool_, len(messages)))
        if here := [(path, rest) for path, rest in within if not rest or _has_keys(field)]:
            kind, column = _read(field, values)
            yield from (Found(path, given, only(column, given), kind, rest) for path, rest in here)
        if field.message_type and not field.is_repeated and not _has_keys(field):
            yield from _found(field.message_type, values, given, within)


def _read(field: Any, values: list[Any]) -> tuple[str, pl.Series]:
    """What to call a field's values, and a column of them."""

    def part(name: str) -> pl.Series:
        inner = field.message_type.fields_by_name[name]
        return _read(inner, list(map(getattr, values, repeat(name))))[1]

    name = field.message_type and not field.is_repeated and field.message_type.full_name
    if name == _TIMESTAMP:
        seconds, nanos = columns.timestamps(part("seconds"), 1), part("nanos")
        micros = only(nanos, nanos.is_between(0, 10**9 - 1)) // 1000
        return "timestamp", seconds + micros.cast(pl.Duration("us"))
    if name == _DECIMAL:
        return "decimal", columns.decimals(part("value"), part("scale"))
    if name in _WRAPPERS:
        return "value", part("value")
    if field.message_type or field.is_repeated:
        encoded, _ = each(_JSON.encode, values, json_format.Error, ValueError, TypeError)
        return "message", pl.Series(encoded, dtype=pl.Binary).cast(pl.String)
    column = pl.Series(pa.array(values, _ARROW.get(field.cpp_type, pa.int64())))
    if field.enum_type:
        symbols = {str(each.number): each.name for each in reversed(field.enum_type.values)}
        return "enum", column.cast(pl.String).replace(symbols)
    if field.type == FieldDescriptor.TYPE_STRING:  # proto2 does not check them
        return "UTF-8 string", columns.texts(column)
    return "value", column


def _plain(value: Any) -> Any:
    if isinstance(value, Message):
        return json_format.MessageToDict(value, preserving_proto_field_name=True)
    return {str(key): value[key] for key in value} if isinstance(value, Mapping) else list(value)


_JSON = msgspec.json.Encoder(enc_hook=_plain, order="sorted")


def _has_keys(field: Any) -> bool:
    inner = field.message_type
    return bool(inner) and (inner.full_name == _STRUCT or inner.GetOptions().map_entry)


def _leaves(message: Any, prefix: str, outer: tuple[str, ...]) -> Iterator[tuple[str, Any]]:
    outer = (*outer, message.full_name)
    for field in message.fields:
        inner = None if field.is_repeated or len(outer) >= LISTED_DEPTH else field.message_type
        if inner and inner.fields and inner.full_name not in {*_VALUES, *outer}:
            yield from _leaves(inner, f"{prefix}{field.name}.", outer)
        else:
            yield prefix + field.name, field
