"""Settings that say how to read events."""

import codecs
import re
from typing import Annotated, Any, Literal, NamedTuple, Self

from pydantic import AfterValidator, Field, SecretStr, model_validator

from stream.settings.values import Group, Listed, Names, readable_by

FormatName = Literal[
    "zeek", "suricata", "argus", "nfdump", "aws-vpc", "cicflowmeter", "ecs", "plain"
]
TIME_UNITS = {"s": 1.0, "ms": 1e3, "us": 1e6, "ns": 1e9, "excel": 1 / 86_400}

_LEAST_KEY_BYTES, _LONGEST_VECTOR = 16, 4096
_END = r"(\S.*?)(?: as (\S+?))?"


class Link(NamedTuple):
    """An edge that a record gives: the field and the node type of each end."""

    src: str
    dst: str
    src_type: str = ""
    dst_type: str = ""
    name: str = ""
    optional: bool = False


def link(text: str) -> Link:
    """Read one of ``--edges``. A node's type is its field's name, unless it is given.

    Examples
    --------
    >>> link("payer as account to device?")[:4]
    ('payer', 'device', 'account', 'device')
    """
    parts = re.fullmatch(rf"{_END} to {_END}(\?)?", text)
    if not parts or parts[1] == parts[3]:
        raise ValueError("expected edges such as 'user to card' or 'payer as user to device?'")
    src, src_type, dst, dst_type, optional = parts.groups()
    return Link(src, dst, src_type or src, dst_type or dst, f"{src} to {dst}", bool(optional))


class Condition(NamedTuple):
    """A test of a field. With no operator, the field must have a value."""

    field: str
    operator: str = ""
    values: tuple[str, ...] = ()

    def __str__(self) -> str:
        return f"{self.field}{self.operator}{'|'.join(self.values)}"


def condition(text: str) -> Condition:
    """Read one of ``--where``.

    Examples
    --------
    >>> condition("status != failed|void")
    Condition(field='status', operator='!=', values=('failed', 'void'))
    """
    parts = re.fullmatch(r"([^=!<>]+?) *(?:(==?|!=|[<>]=?(?= *-?\d+(?:\.\d+)?$)) *(.*))?", text)
    if not parts:
        raise ValueError("expected tests such as proto=tcp|udp, status!=failed or amount>=10")
    if not parts[2]:
        return Condition(parts[1])
    values = tuple(value.strip() for value in parts[3].split("|"))
    return Condition(parts[1], parts[2].replace("==", "="), values)


def vector(text: str) -> tuple[str, int]:
    """Read ``--vector``, as a field and a length."""
    if not (parts := re.fullmatch(r"(.+):([1-9]\d{0,3})", text)) or int(parts[2]) > _LONGEST_VECTOR:
        raise ValueError(f"expected a field and a length of up to {_LONGEST_VECTOR}, as text:384")
    return parts[1], int(parts[2])


def _time_format(text: str) -> str:
    if text not in TIME_UNITS and "%" not in text:
        raise ValueError("expected s, ms, us, ns, excel, or a pattern such as '%d/%m/%Y %H:%M:%S'")
    return text


def _separator(text: str) -> str:
    text = {"tab": "\t", r"\t": "\t", "space": " "}.get(text, text)
    if len(text) != 1 or not text.isascii() or text in '\r\n"':
        raise ValueError("expected one character, or the word tab or space")
    return text


def _encoding(name: str) -> str:
    try:
        "x".encode(name)
    except LookupError:
        raise ValueError("expected a name such as latin-1, cp1252 or utf-16") from None
    return codecs.lookup(name).name


def _key(key: SecretStr) -> SecretStr:
    if len(key.get_secret_value().encode()) < _LEAST_KEY_BYTES:
        raise ValueError(f"expected at least {_LEAST_KEY_BYTES} bytes; try `openssl rand -hex 32`")
    return key


_Field = Annotated[str, Field(min_length=1)]
TimeFormat = Annotated[str, AfterValidator(_time_format)]
Vector = Annotated[str, readable_by(vector)]


class MappingSettings(Group):
    """Which fields are which. What is unset comes from a known format, or from common names."""

    src: _Field | None = Field(default=None, description="The field that holds the source's id")
    dst: _Field | None = Field(default=None, description="The field that holds the target's id")
    edges: Listed[Annotated[str, readable_by(link)]] = Field(
        default=(),
        max_length=32,
        description="Typed edges in place of src and dst, as 'user to card,user to device?'",
    )
    time: _Field | None = Field(
        default=None, description="The field that holds the event's time, or two, as date+clock"
    )
    time_format: TimeFormat | None = Field(
        default=None,
        description="How times are written: s, ms, us, ns, excel, or as %d/%m/%Y %H:%M",
    )
    untimed: bool = Field(
        default=False, description="Use no time field, but a file's order or Kafka's timestamps"
    )
    id: str | None = Field(
        default=None, description="A field to copy into results as the event's id"
    )
    attrs: Names | None = Field(
        default=None, description="Fields that hold edge attributes, as a,b"
    )
    keep: Names = Field(default=(), description="Fields to copy into results and alerts, as a,b")
    src_type: str | None = Field(
        default=None, description="The field that holds the source's node type"
    )
    dst_type: str | None = Field(
        default=None, description="The field that holds the target's node type"
    )
    edge_type: _Field | None = Field(
        default=None, description="The field that holds an edge's type"
    )
    group_by: _Field | None = Field(
        default=None, description="The field that groups events into threads or sequences"
    )
    vector: Vector | None = Field(
        default=None, description="A field with a ready-made vector, and its length, as text:384"
    )
    bipartite: bool = Field(
        default=False, description="Sources and targets are different sorts of node"
    )
    graph: str | None = Field(
        default=None, description="A field, such as a tenant, whose every value is its own graph"
    )
    where: Listed[Annotated[str, readable_by(condition)]] = Field(
        default=(), description="Skip records that fail a test, as proto=tcp|udp,bytes>0"
    )
    dedupe: bool = Field(default=False, description="Skip a record whose id was seen lately")
    format: FormatName | None = Field(
        default=None, description="The events' format, if it is not recognised; plain for none"
    )

    @model_validator(mode="after")
    def _agree(self) -> Self:
        plain = "src", "dst", "src_type", "dst_type", "edge_type", "bipartite"
        if self.edges and (both := [name for name in plain if getattr(self, name)]):
            raise ValueError(f"--edges names both ends and their types, so {both[0]} must go")
        if self.src and self.src == self.dst:
            raise ValueError(f"--src and --dst both name {self.src!r}")
        if self.untimed and self.time:
            raise ValueError("--untimed cannot go with --time")
        return self

    @property
    def is_typed(self) -> bool:
        """Whether they give nodes types."""
        return bool(self.bipartite or self.src_type or self.dst_type or self.edges)

    @property
    def is_of_nodes(self) -> bool:
        """Whether they read node records, which no user's own can, as both ends are one field."""
        return bool(self.src) and self.src == self.dst

    def under(self, shared: "MappingSettings") -> dict[str, Any]:
        """The changes that these, a topic's own settings, make to those of all topics."""
        own = self.model_dump(exclude_unset=True)
        ends = "src", "dst", "src_type", "dst_type"
        if self.edges:
            own = dict.fromkeys((*ends, "edge_type")) | {"bipartite": False} | own
        elif shared.edges and own.keys() & ends:
            own["edges"] = ()
        return {"untimed": False} | own if self.time else own


class EventSettings(MappingSettings):
    """Those, and what holds for the whole graph."""

    undirected: bool = Field(default=False, description="It does not matter which end comes first")
    graph_slots: int = Field(
        default=8, ge=1, le=256, description="Into how many slots the graphs are spread"
    )
    pseudonym_key: Annotated[SecretStr, AfterValidator(_key)] | None = Field(
        default=None, description="Replace every id by its hash under this key"
    )


class FileSettings(Group):
    """How a text file is written, where it does not show."""

    separator: Annotated[str, AfterValidator(_separator)] | None = Field(
        default=None, description="What separates a row's fields: a character, tab or space"
    )
    columns: Names = Field(default=(), description="Names for the fields of a file with no header")
    decimal: Literal[".", ","] | None = Field(
        default=None, description="The decimal mark, where a number such as 1,234 leaves it open"
    )
    encoding: Annotated[str, AfterValidator(_encoding)] = Field(
        default="utf-8", description="The text's encoding"
    )


MAPPING = tuple(EventSettings.model_fields)
"""The settings that say what a record means."""
