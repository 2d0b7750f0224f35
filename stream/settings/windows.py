"""Settings of the window methods, and of the node records that they read."""

import re
from typing import Annotated, Any

from pydantic import Field

from stream.settings.events import Vector
from stream.settings.values import Group, Listed, Names, TopicName, readable_by


def typed_field(text: str) -> tuple[str, str | None]:
    """Read ``--node-id``.

    Examples
    --------
    >>> typed_field("user_id as user"), typed_field("id")
    (('user_id', 'user'), ('id', None))
    """
    if not (parts := re.fullmatch(r"(\S.*?)(?: as (\S+))?", text)):
        raise ValueError("expected a field, perhaps with a type, as 'user_id as user'")
    return parts[1], parts[2]


class WindowSettings(Group):
    """What window methods read besides edges."""

    value: str | None = Field(
        default=None, description="The field that holds an edge's rating or reading"
    )
    meta_paths: Listed[str] = Field(
        default=(), description="Paths through node types, as user-device-user,user-card-user"
    )
    nodes: str | None = Field(default=None, description="A file of node records")
    nodes_topic: TopicName | None = Field(default=None, description="A topic of node records")
    node_id: Annotated[str, readable_by(typed_field)] = Field(
        default="id", description="A node record's id field; with a type, as 'user_id as user'"
    )
    node_type: str | None = Field(
        default=None, description="The field that holds a node record's type, if they differ"
    )
    node_time: str | None = Field(
        default=None, description="The field from whose time a node record counts; unset, at once"
    )
    node_attrs: Names = Field(default=(), description="A node record's attribute fields, as a,b")
    node_vector: Vector | None = Field(
        default=None, description="A node record's ready-made vector and its length, as bio:384"
    )

    def node_mapping(self) -> dict[str, Any]:
        """The mapping that reads a node record as an event whose two ends are its node."""
        field = typed_field(self.node_id)[0]
        unset = "id", "group_by", "value", "edge_type", "dst_type"
        return dict.fromkeys(unset) | {
            **dict.fromkeys(("edges", "keep", "where", "columns"), ()),
            **dict.fromkeys(("bipartite", "dedupe"), False),
            "src": field,
            "dst": field,
            "src_type": self.node_type,
            "time": self.node_time,
            "untimed": not self.node_time,
            "attrs": self.node_attrs,
            "vector": self.node_vector,
            "format": "plain",
        }
