"""Which of an event's fields are which."""

from collections.abc import Collection
from dataclasses import dataclass
from typing import Self

from stream.errors import InputError, SettingsError
from stream.settings import Settings

ATTRIBUTE = "attr:"
"""Begins the name of each attribute's column, so that none can clash with one of ours."""

_SHOWN = 20


@dataclass(frozen=True, slots=True)
class Fields:
    """The user's field for each of our columns: ``src``, ``dst``, ``time``, ``id``, attributes."""

    names: dict[str, str]

    @classmethod
    def of(cls, settings: Settings) -> Self:
        """Take the mapping from the settings."""
        names = {"src": settings.src, "dst": settings.dst, "time": settings.time}
        names |= {"id": settings.id} if settings.id else {}
        names |= {ATTRIBUTE + name: name for name in settings.attrs}
        columns: dict[str, str] = {}
        for column, name in names.items():
            if (other := columns.setdefault(name, column)) != column:
                raise SettingsError(f"{_option(other)} and {_option(column)} both name {name!r}")
        return cls(names)

    def require(self, seen: Collection[str], where: str, *, optional: Collection[str] = ()) -> None:
        """Stop if one of the fields is not among those seen, unless its column is optional."""
        for column, name in self.names.items():
            if name not in seen and column not in optional:
                shown = ", ".join(repr(each[:60]) for each in list(seen)[:_SHOWN]) or "none"
                raise InputError(
                    f"{where} has no field {name!r}. Its fields are: {shown}"
                    f"{', ...' * (len(seen) > _SHOWN)}. Name the right one with {_option(column)}"
                )


def _option(column: str) -> str:
    return "--attrs" if column.startswith(ATTRIBUTE) else f"--{column}"
