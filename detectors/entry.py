"""What the catalogue says of a detector."""

from dataclasses import dataclass
from typing import Literal

Flagged = Literal["edges", "paths", "nodes", "groups", "snapshots"]
Need = Literal["attrs", "value", "vector", "types", "group", "labels", "incidents"]
"""Attributes of edges or nodes; a number on each edge; a ready-made vector on each; types of nodes
or edges; a key that groups events; labels; or the flags of an edge detector beside it."""


@dataclass(frozen=True, slots=True)
class Entry:
    """A detector's name, where its class is, what it flags, and what it needs beyond edges.

    It is ``experimental`` until it has beaten a simple baseline on real data.
    """

    name: str
    target: str
    summary: str
    flags: Flagged = "edges"
    needs: tuple[Need, ...] = ()
    experimental: bool = False
