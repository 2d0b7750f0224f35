"""Which of an event's fields are which, and how checked edges become the pipeline's batch."""

from collections.abc import Collection
from dataclasses import dataclass
from typing import Self

import polars as pl

from detectors.graph.batch import EdgeBatch
from stream.errors import InputError, SettingsError
from stream.settings import Settings, flag

EXTRA = "field:"
"""Begins the column name of an attribute or a kept field, so that none clashes with one of ours."""

_ROLES = ("src", "dst", "time", "id", "src_type", "dst_type", "graph")
_ORIGIN = ("id", "topic", "partition", "offset")
_RESULTS = ("src", "dst", "time", "score", "p_value", "flagged", *_ORIGIN)
_SHOWN = 20


@dataclass(frozen=True, slots=True)
class Fields:
    """The user's field for each of our columns, and the settings that chose them."""

    names: dict[str, str]
    settings: Settings

    @classmethod
    def of(cls, settings: Settings) -> Self:
        """Take the mapping from the settings."""
        names = {role: name for role in _ROLES if (name := getattr(settings, role))}
        names |= {EXTRA + name: name for name in (*settings.attrs, *settings.keep)}
        fields = cls(names, settings)
        columns: dict[str, str] = {}
        for column, name in names.items():
            if (other := columns.setdefault(name, column)) != column:
                both = f"{fields._option(other)} and {fields._option(column)}"
                raise SettingsError(f"{both} both name {name!r}")
        results = _RESULTS + ("graph",) * bool(settings.graph)
        if taken := [name for name in settings.keep if name in results]:
            raise SettingsError(f"--keep cannot name {taken[0]!r}, because results have that field")
        if settings.undirected and (settings.bipartite or settings.src_type or settings.dst_type):
            raise SettingsError("--undirected cannot go with ends of different types")
        if settings.graph and settings.model:
            raise SettingsError("--model holds one graph's state, so it cannot go with --graph")
        return fields

    @property
    def quoted(self) -> list[str]:
        """The columns whose values results and alerts repeat."""
        kept = (EXTRA + name for name in self.settings.keep)
        return [column for column in ("src", "dst", "graph", "id", *kept) if column in self.names]

    def require(self, seen: Collection[str], where: str, *, optional: Collection[str] = ()) -> None:
        """Stop if one of the fields is not among those seen, unless its column is optional."""
        for column, name in self.names.items():
            if name not in seen and column not in optional:
                shown = ", ".join(repr(each[:60]) for each in list(seen)[:_SHOWN]) or "none"
                raise InputError(
                    f"{where} has no field {name!r}. Its fields are: {shown}"
                    f"{', ...' * (len(seen) > _SHOWN)}. "
                    f"Name the right one with {self._option(column)}"
                )

    def tags(self, edges: pl.DataFrame) -> list[pl.Series]:
        """The columns that say which event an edge was. Results and alerts carry them."""
        origin = [edges[name] for name in _ORIGIN if name in edges.columns]
        return origin + [
            edges[EXTRA + name].alias(name) for name in dict.fromkeys(self.settings.keep)
        ]

    def batch(self, edges: pl.DataFrame) -> EdgeBatch:
        """Hand checked edges to the pipeline."""
        settings = self.settings
        src_type, dst_type = (
            edges[role].cast(pl.String).fill_null("")
            if role in self.names
            else role * settings.bipartite
            for role in ("src_type", "dst_type")
        )
        typed = settings.bipartite or settings.src_type or settings.dst_type
        return EdgeBatch.of(
            edges["src"].to_arrow(),
            edges["dst"].to_arrow(),
            edges["time"].to_numpy(),
            attrs={name: edges[EXTRA + name].to_arrow() for name in settings.attrs},
            tags={column.name: column.to_arrow() for column in self.tags(edges)},
            types=(src_type, dst_type) if typed else None,
            directed=not settings.undirected,
        )

    def _option(self, column: str) -> str:
        if column in _ROLES:
            return flag(column)
        if self.names[column] == self.settings.label:
            return "--label"
        return "--attrs" if self.names[column] in self.settings.attrs else "--keep"
