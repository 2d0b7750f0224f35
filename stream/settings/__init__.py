"""Every setting, with its default and its checks. Flags and the reference are made from these."""

from typing import Self

from pydantic import model_validator

from detectors.registry import DEFAULT
from stream.settings.cluster import ClusterSettings
from stream.settings.console import ConsoleSettings, ForwardingSettings, LogSettings, network
from stream.settings.detector import DetectorSettings
from stream.settings.events import EventSettings, FileSettings
from stream.settings.labels import LabelSettings
from stream.settings.registry import RegistrySettings
from stream.settings.service import ServiceSettings, place
from stream.settings.windows import WindowSettings, typed_field

_ORIGIN = {"graph", "edge", "id", "topic", "partition", "offset"}
_RESULTS = {"src", "dst", "time", "score", "p_value", "flagged", *_ORIGIN}


class Settings(
    LogSettings,
    ForwardingSettings,
    ConsoleSettings,
    ServiceSettings,
    RegistrySettings,
    ClusterSettings,
    LabelSettings,
    WindowSettings,
    DetectorSettings,
    FileSettings,
    EventSettings,
):
    """A flag wins over an ``ODDEDGE_*`` variable, and that over the ``--config`` file."""

    @property
    def topics(self) -> tuple[str, ...]:
        """The input topics, in a fixed order."""
        return tuple(sorted({*self.input, *self.inputs, *filter(None, [self.nodes_topic])}))

    def of_nodes(self) -> Self:
        """These settings, as they read node records."""
        return self.model_copy(update=self.node_mapping())

    def of_topic(self, topic: str) -> Self:
        """These settings, with what ``inputs`` gives a topic of its own."""
        if topic == self.nodes_topic:
            return self.of_nodes()
        own = self.inputs.get(topic)
        return self.model_copy(update=own.under(self)) if own else self

    @model_validator(mode="after")
    def _agree_across_groups(self) -> Self:
        for each in [*map(self.of_topic, self.topics)] or [self]:
            if self.undirected and each.is_typed:
                raise ValueError("--undirected cannot go with ends of different types")
            if each.dedupe and not each.id:
                raise ValueError("--dedupe needs --id, to name a field that no two events share")
            if bool(each.graph) != bool(self.graph):
                raise ValueError("--graph must be set for all inputs, though each may rename it")
            if taken := [name for name in each.keep if name in _RESULTS]:
                raise ValueError(
                    f"--keep cannot name {taken[0]!r}, because results have that field"
                )
        for topic, _, _ in filter(None, map(place, self.step_over)):
            if self.topics and topic not in self.topics:
                raise ValueError(f"--step-over names {topic}, which is not an input")
        if self.nodes or self.nodes_topic:
            if not (self.node_attrs or self.node_vector or self.by):
                raise ValueError("name what node records hold, with --node-attrs or --node-vector")
            if self.is_typed and not (self.node_type or typed_field(self.node_id)[1]):
                example = "src" if self.bipartite else "user"
                raise ValueError(
                    "nodes have types here, so give that of the records: "
                    f"--node-id '{self.node_id} as {example}', or --node-type FIELD"
                )
        if self.graph and self.model:
            raise ValueError("--model holds one graph's state, so it cannot go with --graph")
        if self.pseudonym_key and self.rejected_payload:
            raise ValueError("--rejected-payload would publish the ids that --pseudonym-key hides")
        if self.pseudonym_key and any("/" in each and network(each) for each in self.mute):
            raise ValueError("--mute cannot name a range, because pseudonyms are not addresses")
        return self

    @model_validator(mode="after")
    def _can_be_sharded(self) -> Self:
        obstacles = {
            f"--detector {self.detector}: only {DEFAULT}, by itself, can be sharded": (
                self.detector != DEFAULT
            ),
            "--graph, whose graphs are shared out whole": self.graph,
            "node records, which only window methods read": self.nodes or self.nodes_topic,
            "--labels, since shards do not learn from them": self.labels,
            "--model, which holds the graph in one piece": self.model,
            "--delivery at-least-once: the shards need transactions": (
                self.delivery == "at-least-once"
            ),
        }
        if self.shards and (obstacle := next(filter(obstacles.get, obstacles), None)):
            raise ValueError(f"--shards cannot go with {obstacle}. Leave one of them out")
        return self


SECRETS = tuple(
    name for name, field in Settings.model_fields.items() if "SecretStr" in str(field.annotation)
)
"""The settings that no message quotes. Each has a twin, ending in ``_file``, that names a file."""


def flag(name: str) -> str:
    """A setting's spelling on the command line."""
    return "--" + name.rstrip("_").replace("_", "-")
