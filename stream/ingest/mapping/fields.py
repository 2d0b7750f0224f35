"""A mapping with nothing left to choose: the path of every field that is read."""

from collections.abc import Iterator

import msgspec

from stream.ingest.records.table import Wanted
from stream.settings.events import Condition, Link


class Fields(msgspec.Struct, kw_only=True, frozen=True, omit_defaults=True):
    """The journal keeps one for each topic, so that a replay reads records as they were read.

    Attributes
    ----------
    title
        The known format, if any, in words.
    marks
        The fields on whose presence the choice rested. Given only these, it comes out the same.
    time
        No field, one, or a date and a time of day.
    attrs, keep
        For each name in results and alerts, its field.
    """

    title: str = ""
    marks: tuple[str, ...] = ()
    links: tuple[Link, ...]
    time: tuple[str, ...] = ()
    time_format: str | None = None
    id: str | None = None
    graph: str | None = None
    src_type: str | None = None
    dst_type: str | None = None
    group: str | None = None
    vector: tuple[str, int] | None = None
    attrs: dict[str, str] = {}
    keep: dict[str, str] = {}
    where: tuple[Condition, ...] = ()
    nulls: tuple[str, ...] = ()
    mixed: bool = False
    dedupe: bool = False

    @property
    def ends(self) -> list[str]:
        """The fields that hold node ids."""
        return [*dict.fromkeys(end for link in self.links for end in (link.src, link.dst))]

    @property
    def of_nodes(self) -> bool:
        """Whether the records describe nodes, each as an edge from its node to itself."""
        return self.links[0].src == self.links[0].dst

    @property
    def wanted(self) -> Wanted:
        """Every field that is read."""
        single = self.id, self.graph, self.src_type, self.dst_type, self.group
        vector = self.vector[:1] if self.vector else ()
        tested = (test.field for test in self.where)
        others = filter(
            None, [*single, *vector, *self.attrs.values(), *self.keep.values(), *tested]
        )
        return {
            **dict.fromkeys(self.ends, "node"),
            **{path: "time" for path in self.time if path not in self.ends},
            **{path: "value" for path in others if path not in (*self.ends, *self.time)},
        }

    @property
    def essentials(self) -> object:
        """Equal for two mappings that make the same graph of the same records."""
        return self.links, self.time, self.time_format, self.graph, self.src_type, self.dst_type

    def told(self, where: str) -> str:
        """How a file or a topic is read, in words."""
        title = f" as {self.title}" if self.title else ""
        told = f"{where}{title}: {'; '.join(self._roles())}"
        return told if self.of_nodes else f"{told}. {self._id_spaces()}"

    def _roles(self) -> Iterator[str]:
        first = self.links[0]
        if self.of_nodes:
            yield f"records of the nodes {first.src!r}"
        elif first.name:
            yield f"edges {', '.join(repr(link.name) for link in self.links)}"
        else:
            yield f"src {first.src!r}; dst {first.dst!r}"
        yield f"time {'+'.join(self.time)!r}" if self.time else "no time field"
        for role in ("id", "graph", "group"):
            yield from [f"{role} {path!r}"] if (path := getattr(self, role)) else []
        yield from [f"vector {self.vector[0]!r}"] if self.vector else []
        for role, names in (("attrs", self.attrs), ("keep", self.keep), ("where", self.where)):
            yield from [f"{role} {', '.join(repr(str(name)) for name in names)}"] if names else []

    def _id_spaces(self) -> str:
        types = {kind for link in self.links for kind in (link.src_type, link.dst_type)}
        if self.src_type or self.dst_type or (self.links[0].name and len(types) > 1):
            return "Each node type has its own id space"
        if len(types) > 1:
            return "Sources and targets have separate id spaces"
        return "Both ends share one id space" + "; if they do not, add --bipartite" * (
            not self.title and not self.links[0].name
        )
