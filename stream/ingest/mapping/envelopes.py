"""Wrappers that other tools put around an event."""

import re
from collections.abc import Collection
from dataclasses import dataclass

from stream.ingest.mapping.formats import ZEEK

_DEBEZIUM = re.compile(r"(before|after|source|transaction)\.|op$|ts_[mun]s$")
_ZEEK_LOG = re.compile(r"(\w+)\.ts")


@dataclass(frozen=True, slots=True)
class Envelope:
    """Where in a record the event is, and which records hold one.

    Attributes
    ----------
    marks
        The fields by which it was known.
    time
        The field to use if the event has no time of its own.
    outer
        Matches the names that are outside the event.
    """

    title: str = ""
    prefix: str = ""
    marks: tuple[str, ...] = ()
    where: tuple[str, ...] = ()
    time: str | None = None
    base: str = ""
    outer: re.Pattern[str] | None = None

    def path(self, name: str) -> str:
        """A field's whole path, given either that or its name within the event."""
        if name.startswith(self.prefix) or (self.base and name.startswith(self.base)):
            return name
        return self.base + name if self.outer and self.outer.match(name) else self.prefix + name

    def within(self, paths: Collection[str]) -> list[str]:
        """The names of the event's fields."""
        return [each.removeprefix(self.prefix) for each in paths if each.startswith(self.prefix)]


def opened(paths: Collection[str]) -> tuple[Envelope, list[str]]:
    """The envelope of records that have these fields, and the fields that their events have."""
    base = "payload." if "schema.type" in paths or "payload.op" in paths else ""
    inside = [each.removeprefix(base) for each in paths if each.startswith(base)]
    if "op" in inside and any(each.partition(".")[0] in ("before", "after") for each in inside):
        envelope = Envelope(
            title="Debezium's changes",
            prefix=f"{base}after.",
            marks=(f"{base}op", f"{base}after"),
            where=(f"{base}op=c|r",),
            time=f"{base}source.ts_ms",
            base=base,
            outer=_DEBEZIUM,
        )
        rows = (each.replace(f"{base}before.", f"{base}after.", 1) for each in paths)
        return envelope, [*dict.fromkeys(rows)]
    if base:
        return Envelope(prefix=base, marks=("schema.type",)), list(paths)
    logs = {found[1] for each in paths if (found := _ZEEK_LOG.fullmatch(each))}
    ids = (each for each in paths if each.endswith((".uid", ".fuid", ".id.orig_h", ".id.resp_h")))
    if any(each.partition(".")[0] in logs for each in ids):
        marks = tuple(f"conn.{name}" for name in (ZEEK.src, ZEEK.dst, ZEEK.time))
        envelope = Envelope("tagged logs", "conn.", marks, where=("conn.ts",))
        return envelope, [*dict.fromkeys([*paths, *marks])]
    return Envelope(), list(paths)
