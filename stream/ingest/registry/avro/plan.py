"""The steps that walk a schema's records, and mark where the wanted fields lie."""

from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from stream.ingest.registry.avro import sieve
from stream.ingest.registry.avro.meanings import meaning
from stream.ingest.registry.avro.schemas import Type, Types, has_fields, is_scaled_number
from stream.ingest.registry.columns import Found, decimals

_Sought = list[tuple[str, str]]
"""Wanted paths, each with what is left of it at some place in the schema."""

_PRIMITIVES = {
    "null": (sieve.SKIP, 0),
    "boolean": (sieve.BOOLEAN, 0),
    "int": (sieve.LONG, 0),
    "long": (sieve.LONG, 0),
    "float": (sieve.SKIP, 4),
    "double": (sieve.SKIP, 8),
    "bytes": (sieve.SIZED, 0),
    "string": (sieve.SIZED, 0),
}
_SLOTS = {"int": "long", "long": "long", "enum": "long", "string": "bytes", "bytes": "bytes"} | {
    name: name for name in ("boolean", "float", "double")
}


class Leaf(NamedTuple):
    """A place in the schema that a wanted path leads to, and how to read its slots."""

    path: str
    slots: list[int]
    kind: str
    read: Callable[..., pl.Series]
    inner: str = ""

    def found(self, columns: list[pl.Series]) -> Found:
        """Its values, given the column of each slot."""
        own = [columns[slot] for slot in self.slots]
        return Found(self.path, own[0].is_not_null(), self.read(*own), self.kind, self.inner)


class Plan:
    """A program for :func:`sieve.locate`.

    Attributes
    ----------
    steps
        (steps, 2): an action and its argument.
    slots
        For each run of bytes that is cut out, its Avro type, or ``unsized``.
    """

    def __init__(self, types: Types, paths: Iterable[str]) -> None:
        self._types = types
        self._steps: list[list[int]] = []
        self._calls: list[tuple[list[int], Type]] = []
        self.slots: list[str] = []
        self.leaves: list[Leaf] = []
        self._walk(types.root, [(path, path) for path in paths])
        self._add(sieve.RETURN)
        # A record with nothing wanted in it is walked by one routine, so it may contain itself.
        routines: dict[str, int] = {}
        for call, record in self._calls:
            if record["name"] not in routines:
                routines[record["name"]] = len(self._steps)
                self._fields(record, [])
                self._add(sieve.RETURN)
            call[1] = routines[record["name"]]
        self.steps = np.array(self._steps, np.int64)

    def _add(self, action: int, argument: int = 0) -> list[int]:
        self._steps.append([action, argument])
        return self._steps[-1]

    def _walk(self, kind: Any, sought: _Sought) -> None:
        kind = self._types.resolved(kind)
        if isinstance(kind, list):
            return self._union(kind, sought)
        name = kind["type"]
        here = [(path, rest) for path, rest in sought if not rest or name == "map"]
        if here and is_scaled_number(kind):
            scale, unscaled = (self._cut(field["type"], []) for field in kind["fields"])
            self.leaves += (Leaf(path, [unscaled, scale], "decimal", decimals) for path, _ in here)
        elif here and name != "null":
            slot, how = self._cut(kind, sought), meaning(kind, self._types)
            self.leaves += (Leaf(path, [slot], *how, inner=rest) for path, rest in here)
        else:
            self._pass(kind, sought)
        return None

    def _cut(self, kind: Any, sought: _Sought) -> int:
        kind, slot = self._types.resolved(kind), len(self.slots)
        self.slots.append(_SLOTS.get(kind["type"], "unsized"))
        self._add(sieve.OPEN, slot)
        self._pass(kind, sought)
        self._add(sieve.CLOSE, slot)
        return slot

    def _pass(self, kind: Type, sought: _Sought) -> None:
        name = kind["type"]
        if name in _PRIMITIVES:
            self._add(*_PRIMITIVES[name])
        elif name == "fixed":
            self._add(sieve.SKIP, kind["size"])
        elif name == "enum":
            self._add(sieve.ENUM, len(kind["symbols"]))
        elif name in ("array", "map"):
            self._add(sieve.LOOP)
            top, test = len(self._steps), self._add(sieve.NEXT)
            for part in [kind["items"]] if name == "array" else ["string", kind["values"]]:
                self._walk(part, [])
            self._add(sieve.JUMP, top)
            test[1] = len(self._steps)
        elif sought and has_fields(kind):
            self._fields(kind, sought)
        else:
            self._calls.append((self._add(sieve.CALL), kind))

    def _fields(self, record: Type, sought: _Sought) -> None:
        taken = {field["name"] for field in record["fields"]}
        for field in record["fields"]:
            # A field that was renamed still answers to its old name.
            names = field["name"], *(each for each in field.get("aliases", ()) if each not in taken)
            within = [
                (path, rest[len(name) + 1 :])
                for path, rest in sought
                for name in names
                if f"{rest}.".startswith(f"{name}.")
            ]
            self._walk(field["type"], within)

    def _union(self, branches: list[Any], sought: _Sought) -> None:
        self._add(sieve.UNION, len(branches))
        jumps, exits = [self._add(sieve.JUMP) for _ in branches], []
        for jump, branch in zip(jumps, branches, strict=True):
            if branch == "null":
                exits.append(jump)
            else:
                jump[1] = len(self._steps)
                self._walk(branch, sought)
                exits.append(self._add(sieve.JUMP))
        for jump in exits:
            jump[1] = len(self._steps)
