"""An Avro schema, with its names resolved."""

import json
from collections.abc import Iterator
from itertools import islice
from typing import Any

import fastavro

from stream.ingest.records.table import LISTED_DEPTH
from stream.ingest.registry.api import Schema
from stream.ingest.registry.columns import MOST_PATHS

Type = Any
"""A union as a list, or anything else as a dict."""


class Types:
    """The type of a schema's records, and each type that has a name."""

    def __init__(self, schema: Schema) -> None:
        self.named: dict[str, Any] = {}
        for text in (*schema.references.values(), schema.text):
            # Defaults are for readers of other schemas, and registries let wrong ones in.
            bare = json.loads(text, object_hook=_without_default)
            self.root = self.resolved(fastavro.parse_schema(bare, self.named))

    def resolved(self, kind: Any) -> Type:
        """The type that a name stands for."""
        return self.named.get(kind, {"type": kind}) if isinstance(kind, str) else kind

    def whole(self, kind: Type) -> Any:
        """A schema by which fastavro can read one value of a type."""
        field = {"name": "it", "type": kind["name"] if has_fields(kind) else kind}
        holder = {"type": "record", "name": "_Holder", "fields": [field]}
        return fastavro.parse_schema(holder, dict(self.named))

    def paths(self) -> tuple[list[str], list[str]]:
        """The paths of all the fields, and of those that are maps."""
        leaves = list(islice(self._leaves(self.root, (), ()), MOST_PATHS))
        paths = [*dict.fromkeys(path for path, _ in leaves if path)]
        return paths, [*dict.fromkeys(path for path, kind in leaves if path and kind == "map")]

    def _leaves(
        self, kind: Any, path: tuple[str, ...], outer: tuple[str, ...]
    ) -> Iterator[tuple[str, str]]:
        kind = self.resolved(kind)
        if isinstance(kind, list):
            for branch in kind:
                yield from self._leaves(branch, path, outer) if branch != "null" else ()
        elif has_fields(kind) and kind["name"] not in outer and len(path) < LISTED_DEPTH:
            for field in kind["fields"]:
                yield from self._leaves(
                    field["type"], (*path, field["name"]), (*outer, kind["name"])
                )
        else:
            yield ".".join(path), kind["type"]


def has_fields(kind: Type) -> bool:
    """Whether a type is a record, other than one that stands for a number."""
    return kind["type"] in ("record", "error") and not is_scaled_number(kind)


def is_scaled_number(kind: Type) -> bool:
    """Whether a type is Debezium's for a numeric column of no fixed scale."""
    fields = [(field["name"], field["type"]) for field in kind.get("fields", ())]
    is_named = kind.get("name") == "io.debezium.data.VariableScaleDecimal"
    return is_named and fields == [("scale", "int"), ("value", "bytes")]


def _without_default(part: dict[str, Any]) -> dict[str, Any]:
    part.pop("default", None)
    return part
