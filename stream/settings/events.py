"""Settings that say how to read events."""

from typing import Annotated

from pydantic import AfterValidator, Field

from stream.settings.values import Group, Names

MAPPING = ("src", "dst", "time", "id", "attrs", "keep", "src_type", "dst_type", "graph")
"""The settings that name fields of the input."""


def _separator(text: str) -> str:
    text = "\t" if text in ("tab", r"\t") else text
    if len(text) != 1 or not text.isascii() or text in '\r\n"':
        raise ValueError("expected one character, or the word tab")
    return text


class EventSettings(Group):
    """Which fields are which."""

    src: str = Field(
        default="src", min_length=1, description="The field that holds the source's id"
    )
    dst: str = Field(
        default="dst", min_length=1, description="The field that holds the target's id"
    )
    time: str = Field(
        default="time", min_length=1, description="The field that holds the event's time"
    )
    id: str | None = Field(
        default=None, description="A field to copy into results as the event's id"
    )
    attrs: Names = Field(default=(), description="Fields that hold edge attributes, as a,b")
    keep: Names = Field(default=(), description="Fields to copy into results and alerts, as a,b")
    src_type: str | None = Field(
        default=None, description="The field that holds the source's node type"
    )
    dst_type: str | None = Field(
        default=None, description="The field that holds the target's node type"
    )
    graph: str | None = Field(
        default=None, description="A field, such as a tenant, whose every value is its own graph"
    )
    graph_slots: int = Field(
        default=8, ge=1, le=256, description="Into how many slots the graphs are spread"
    )
    bipartite: bool = Field(
        default=False, description="Sources and targets are different sorts of node"
    )
    undirected: bool = Field(default=False, description="It does not matter which end comes first")
    separator: Annotated[str, AfterValidator(_separator)] | None = Field(
        default=None, description="A CSV file's separator, if not a comma (or a tab, for .tsv)"
    )
