"""Choosing the fields: what the settings name, then a known format, then common names."""

import re
from collections.abc import Collection, Iterator
from itertools import product

from msgspec.structs import replace

from stream.errors import InputError
from stream.ingest.mapping.envelopes import Envelope, opened
from stream.ingest.mapping.fields import Fields
from stream.ingest.mapping.formats import (
    END_SUFFIXES,
    ENDS,
    FORMATS,
    TIMES,
    TWO_SORTS,
    Format,
)
from stream.settings import Settings, flag
from stream.settings.events import Link, condition, link, vector
from stream.settings.sources import suggestion
from stream.settings.windows import typed_field

_SHOWN = 30
_OF_NODES = {"src": "node_id", "src_type": "node_type"}
_OF_NODES |= {name: f"node_{name}" for name in ("time", "attrs", "vector")}


def choose(settings: Settings, paths: Collection[str], where: str, *, closed: bool) -> Fields:
    """Map records that were seen to have some fields.

    They are ``closed`` if no record can have others, as under a header. If not, a known format
    brings all of its fields, seen or not.
    """
    envelope, paths = _opened(settings, paths)
    names = envelope.within(paths)
    known = known_format(settings, names)

    def offered(*fields: str | None) -> list[str]:
        return [each for each in fields if each and (each in names or not closed)]

    def whole(name: str | None) -> str | None:
        return envelope.path(name) if name else None

    links = [*map(link, settings.edges)] or [_link(settings, known, names, where)]
    time = [] if settings.untimed else _time(settings, known, names, where)
    if not (time or settings.untimed or closed):
        time = [envelope.time or "time"]
    event_id = settings.id
    if event_id is None and known:
        event_id = next(iter(offered(known.id)), None)
    attrs = settings.attrs
    if attrs is None:
        attrs = (*offered(*known.attrs),) if known else ()
    named = {name: name for name in (*attrs, settings.value) if name}
    named |= {"edge": settings.edge_type} if settings.edge_type else {}
    field, width = vector(settings.vector) if settings.vector else ("", 0)
    own = [
        test._replace(field=envelope.path(test.field)) for test in map(condition, settings.where)
    ]
    implied = [*map(condition, envelope.where)] + [
        test._replace(field=envelope.path(test.field))
        for test in map(condition, known.where if known else ())
        if test.field in names
    ]
    fields = Fields(
        title=" in ".join(filter(None, [known.title if known else "", envelope.title])),
        links=tuple(
            each._replace(src=envelope.path(each.src), dst=envelope.path(each.dst))
            for each in links
        ),
        time=tuple(map(envelope.path, time)),
        time_format=settings.time_format,
        id=whole(event_id),
        graph=whole(settings.graph),
        src_type=whole(settings.src_type),
        dst_type=whole(settings.dst_type),
        group=whole(settings.group_by),
        vector=(envelope.path(field), width) if width else None,
        attrs={name: envelope.path(path) for name, path in named.items()},
        keep={name: envelope.path(name) for name in settings.keep},
        where=(*own, *(test for test in implied if all(test.field != o.field for o in own))),
        nulls=known.nulls if known else (),
        mixed=bool(known and known.mixed and not (settings.src or settings.dst or settings.edges)),
        dedupe=settings.dedupe,
    )
    signs = known.marks if known else ()
    marks = [*envelope.marks, *map(envelope.path, signs), *(t.field for t in implied)]
    marks += [path for path in (*fields.ends, *fields.time) if path in paths]
    return replace(fields, marks=(*dict.fromkeys(marks),))


def require(settings: Settings, paths: Collection[str], where: str) -> None:
    """Stop if a field that the settings name is not among those seen."""
    envelope, paths = _opened(settings, paths)
    for option, name in _named(settings):
        parts = name.split("+") if option == "time" and name not in paths else [name]
        for part in parts:
            if envelope.path(part) not in paths:
                names = envelope.within(paths)
                is_label = settings.label and name == condition(settings.label).field
                option = _OF_NODES.get(option, option) if settings.is_of_nodes else option
                option = "by" if option == "keep" and name == settings.by else option
                raise InputError(
                    f"{where} has no field {part!r}{suggestion(part, names) or '.'} "
                    f"{listed(names)}. Name the right one with "
                    f"{'--label' if is_label else flag(option)}"
                )


def known_format(settings: Settings, names: Collection[str]) -> Format | None:
    """The format that the settings name, or else the one whose marks are among these."""
    allowed = [each for each in FORMATS if settings.format in (None, each.name)]
    found = (
        each
        for each in allowed
        if {*each.marks} <= {*names} or {*(each.other_signs or each.marks)} <= {*names}
    )
    return next(found, allowed[0] if allowed and settings.format else None)


def names_ends(settings: Settings, names: Collection[str]) -> bool:
    """Whether a row of these names would do as a header."""
    named = [name for option, name in _named(settings) if option in ("src", "dst", "edges")]
    if named:
        return any(name in names for name in named)
    return bool(_pairs(names) or any({each.src, each.dst} <= {*names} for each in FORMATS))


def listed(paths: Collection[str]) -> str:
    """A sentence that gives the fields."""
    shown = ", ".join(repr(each[:60]) for each in list(paths)[:_SHOWN]) or "none"
    return f"Its fields are: {shown}{', ...' * (len(paths) > _SHOWN)}"


def _opened(settings: Settings, paths: Collection[str]) -> tuple[Envelope, list[str]]:
    return (Envelope(), list(paths)) if settings.format == "plain" else opened(paths)


def _named(settings: Settings) -> Iterator[tuple[str, str]]:
    options = "src", "dst", "time", "id", "graph", "src_type", "dst_type", "edge_type", "group_by"
    for option in (*options, *["value"] * (len(settings.topics) < 2)):
        yield from [(option, name)] if (name := getattr(settings, option)) else []
    yield from [("vector", vector(settings.vector)[0])] if settings.vector else []
    for each in map(link, settings.edges):
        yield from [("edges", each.src)] + [("edges", each.dst)] * (not each.optional)
    yield from (("attrs", name) for name in settings.attrs or ())
    yield from (("keep", name) for name in settings.keep)
    yield from (("where", test.field) for test in map(condition, settings.where))


def plain(name: str) -> str:
    """A field's name with no capitals, spaces or punctuation."""
    return re.sub(r"[\W_]+", "", name.lower())


def _pairs(names: Collection[str]) -> list[tuple[str, str, bool]]:
    """Fields whose names go together as source and target, and whether they are of two sorts."""
    spelled: dict[str, list[str]] = {}
    for name in dict.fromkeys(names):
        spelled.setdefault(plain(name), []).append(name)
    return [
        (src, dst, (source, target) in TWO_SORTS)
        for (source, target), suffix in product((*ENDS, *TWO_SORTS), END_SUFFIXES)
        for src in spelled.get(source + suffix, ())
        for dst in spelled.get(target + suffix, ())
    ]


def _link(settings: Settings, known: Format | None, names: Collection[str], where: str) -> Link:
    if settings.is_of_nodes:
        field, kind = typed_field(settings.node_id)
        return Link(field, field, kind or "")
    src, dst, two_sorts = settings.src, settings.dst, False
    if known:
        src, dst = src or known.src, dst or known.dst
    elif src or dst:
        src = src or _other_end(0, [name for name in names if name != dst], where)
        dst = dst or _other_end(1, [name for name in names if name != src], where)
    else:
        pairs = _pairs(names)
        pairs = [each for each in pairs if each[:2] == ("src", "dst")] or pairs
        if len(pairs) != 1:
            raise InputError(
                f"cannot tell which fields of {where} are the source and the target. "
                f"{listed(names)}. Name them with --src and --dst"
            )
        ((src, dst, two_sorts),) = pairs
    if src == dst:
        raise InputError(f"{src!r} would be both ends in {where}. Name both --src and --dst")
    if "bipartite" in settings.model_fields_set or settings.undirected:
        two_sorts = settings.bipartite
    return Link(src, dst, "src" * two_sorts, "dst" * two_sorts)


def _other_end(end: int, names: Collection[str], where: str) -> str:
    own, role = (("src", "source"), ("dst", "target"))[end]
    common = {pair[end] + suffix for pair, suffix in product((*ENDS, *TWO_SORTS), END_SUFFIXES)}
    found = [own] if own in names else [name for name in names if plain(name) in common]
    if len(found) != 1:
        raise InputError(
            f"cannot tell which field of {where} is the {role}. {listed(names)}. "
            f"Name it with --{own}"
        )
    return found[0]


def _time(
    settings: Settings, known: Format | None, names: Collection[str], where: str
) -> list[str]:
    if settings.time:
        return [settings.time] if settings.time in names else settings.time.split("+")
    if known:
        return [known.time]
    for common in TIMES:
        found = [name for name in names if plain(name) in common]
        if len(found) > 1:
            raise InputError(
                f"{where} has both {found[0]!r} and {found[1]!r}. Name the event's time with --time"
            )
        if found:
            return found
    return []
