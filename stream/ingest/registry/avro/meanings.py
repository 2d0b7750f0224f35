"""What the value of each Avro type stands for."""

from collections.abc import Callable
from functools import partial
from io import BytesIO
from typing import Any

import fastavro
import msgspec
import polars as pl

from stream.ingest.registry.avro.schemas import Type, Types
from stream.ingest.registry.columns import dates, decimals, each, texts, timestamps

_PER_S = {
    f"{local}timestamp-{unit}": per_s
    for local in ("", "local-")
    for unit, per_s in (("millis", 10**3), ("micros", 10**6), ("nanos", 10**9))
} | {
    "io.debezium.time.Timestamp": 10**3,
    "io.debezium.time.MicroTimestamp": 10**6,
    "io.debezium.time.NanoTimestamp": 10**9,
}
_UUID = "^(.{8})(.{4})(.{4})(.{4})"


def meaning(kind: Type, types: Types) -> tuple[str, Callable[[pl.Series], pl.Series]]:
    """What to call a type's values, and how to read them from a slot."""
    name, logical = kind["type"], str(kind.get("logicalType") or kind.get("connect.name"))
    if name in ("int", "long") and logical in _PER_S:
        return "timestamp", partial(timestamps, per_s=_PER_S[logical])
    if name == "int" and logical in ("date", "io.debezium.time.Date"):
        return "date", dates
    if name in ("bytes", "fixed") and logical == "decimal":
        scale = kind.get("scale") or 0
        return "decimal", lambda raw: decimals(raw, pl.repeat(scale, len(raw), eager=True))
    if name == "fixed" and logical == "uuid":
        return "UUID", lambda raw: raw.bin.encode("hex").str.replace(_UUID, "$1-$2-$3-$4-")
    if name == "string":
        return "UTF-8 string", texts
    if name == "enum":
        return name, pl.Series(kind["symbols"], dtype=pl.String).gather
    if name in ("array", "map", "record", "error"):
        return name, partial(_as_json, types.whole(kind))
    return name, lambda raw: raw


def _as_json(schema: Any, encoded: pl.Series) -> pl.Series:
    def read(value: bytes) -> bytes:
        holder: Any = fastavro.schemaless_reader(BytesIO(value), schema, None)
        return msgspec.json.encode(holder["it"])

    given = encoded.is_not_null()
    values, _ = each(read, encoded.drop_nulls().to_list(), ValueError, ArithmeticError)
    found = encoded.clear(len(encoded)).scatter(
        given.arg_true(), pl.Series(values, dtype=pl.Binary)
    )
    return found.cast(pl.String)
