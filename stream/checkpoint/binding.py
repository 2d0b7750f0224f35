"""What a service's name is bound to: its input, its state store, and a few settings.

The binding is in Kafka, in the owners topic, where every worker of that name must find it.
"""

import time
import uuid
from collections.abc import Iterable, Mapping
from contextlib import closing
from typing import Any, Self

import msgspec

from stream.checkpoint.files import FORMAT, require_known
from stream.checkpoint.store import Store
from stream.errors import SettingsError, StateError
from stream.ingest.mapping.pseudonyms import fingerprint
from stream.kafka.client import Client, Offsets
from stream.kafka.lanes import Lanes
from stream.kafka.topics import OwnTopics, read_back
from stream.settings import Settings, flag
from stream.settings.events import vector

_MEANING = (
    *("detector", "cell", "snapshot_events", "snapshot_s", "seed"),
    *("value", "bipartite", "undirected", "shards"),
)
_TYPES = ("src_type", "dst_type")
_MAPPING = {"src", "dst", "edges", "time", "time_format", "untimed", "graph", "format", "bipartite"}


def model_settings(settings: Settings) -> dict[str, Any]:
    """The settings that give a stored state its meaning."""
    types: dict[str, str | None]
    types = {name: "set" if getattr(settings, name) else "unset" for name in _TYPES}
    types["meta_paths"] = ",".join(settings.meta_paths) or None
    for name in ("vector", "node_vector"):
        types[name] = f"of length {vector(text)[1]}" if (text := getattr(settings, name)) else None
    key = settings.pseudonym_key
    keyed = {"pseudonym_key": f"the key {fingerprint(key)}" if key else None}
    return {name: getattr(settings, name) for name in _MEANING} | types | keyed


def mapping_settings(settings: Settings, topics: Iterable[str]) -> dict[str, dict[str, Any]]:
    """For each topic, the settings that decide which graph its records make."""
    included = {*_MAPPING, *_TYPES}
    return {
        each: settings.of_topic(each).model_dump(mode="json", include=included) for each in topics
    }


def slot_count(settings: Settings) -> int:
    """Slot 0 reads the input. With a graph field it only routes, and the others score.

    With shards it routes too, to a slot for each of them, and one more slot has the judge.
    """
    if settings.shards:
        return settings.shards + 2
    return 1 + settings.graph_slots * bool(settings.graph)


def difference(stored: Mapping[str, Any], ours: Mapping[str, Any]) -> str | None:
    """The first setting that is not as it was, in words."""

    def shown(value: Any) -> str:
        text = ",".join(value) if isinstance(value, list) else value
        return "unset" if text in (None, "") else str(text)

    for name, value in ours.items():
        if stored.get(name) != value:
            return f"{flag(name)} as {shown(stored.get(name))}, but it is now {shown(value)}"
    return None


class Binding(msgspec.Struct, kw_only=True, frozen=True):
    """Of the records in the owners topic, the first of the highest revision is in force.

    Attributes
    ----------
    id
        Names the binding's folder. The store that has this folder is the service's store.
    topic_ids
        Kafka's ids of the topics that the stored offsets point into.
    start, history_end
        Where the first start began to read, and where the input then ended.
    """

    format: int = FORMAT
    id: str = msgspec.field(default_factory=lambda: uuid.uuid4().hex)
    revision: int = 0
    at: float = msgspec.field(default_factory=time.time)
    inputs: tuple[str, ...]
    topic_ids: dict[str, str]
    store: str
    slots: int
    settings: dict[str, Any]
    mappings: dict[str, dict[str, Any]]
    start: Offsets
    history_end: Offsets

    @property
    def lanes(self) -> Lanes:
        """How the stored offsets number the input's partitions."""
        return Lanes(self.inputs)

    def revised(self, settings: Settings, store: Store) -> Self:
        """The same stream, under other settings or in another store."""
        return msgspec.structs.replace(
            self,
            id=uuid.uuid4().hex,
            revision=self.revision + 1,
            store=store.location,
            settings=model_settings(settings),
            mappings=mapping_settings(settings, self.inputs),
        )

    def is_of(self, client: Client) -> bool:
        """Whether its input is a topic of this cluster, and not only one of the same name."""
        found = {topic: client.describe(topic) for topic in self.inputs}
        return any(each and each.id == self.topic_ids[topic] for topic, each in found.items())

    def start_of(self, slot: int) -> Offsets:
        """Where a slot began to read."""
        return {slot - 1: 0} if slot else self.start

    def require_stream(self, client: Client, settings: Settings) -> None:
        """Refuse another input, or topics that are not the ones that were bound."""
        name, anew = settings.name, "start again with `oddedge state reset`"
        if settings.topics and settings.topics != self.inputs:
            raise SettingsError(
                f"the name {name} is bound to the input {self.lanes}, not "
                f"{Lanes(settings.topics)}. Give this service a --name of its own, or {anew}"
            )
        for topic, bound in self.topic_ids.items():
            if not (found := client.describe(topic)) or found.id != bound:
                raise StateError(
                    f"the topic {topic} has been deleted since {name} first ran, so the stored "
                    f"offsets mean nothing; {anew}"
                )
        if (shards := self.settings.get("shards")) != settings.shards:
            was = f"--shards {shards}" if shards else "no --shards"
            raise SettingsError(
                f"{name} was first run with {was}, and its nodes cannot be shared out anew. Keep "
                f"to that, use a new --name, or {anew}"
            )
        if self.slots != slot_count(settings):
            was = f"--graph and --graph-slots {self.slots - 1}" if self.slots > 1 else "no --graph"
            raise SettingsError(f"{name} was first run with {was}. Keep to that, or {anew}")

    def require_store(self, store: Store, name: str) -> None:
        """Refuse a store that does not hold this binding's state."""
        if self.id not in store.marks():
            was = "" if self.store == store.location else f", but was stored in {self.store}"
            raise StateError(
                f"the state of {name} is not in {store.location}{was}. If this is "
                "another deployment, give it a --name of its own. If the state is elsewhere, name "
                "that with --state-dir. If it is lost, run `oddedge state rebuild`"
            )


class _Format(msgspec.Struct):
    format: int


def current(client: Client, settings: Settings) -> Binding | None:
    """The binding in force, if the name has one."""
    topic = OwnTopics.of(settings).owners.name
    values = [value for _, value in read_back(client, topic, 0)] if client.describe(topic) else []
    return max((decode(value, topic) for value in values), key=_revision, default=None)


def _revision(binding: Binding) -> int:
    return binding.revision


def decode(value: bytes, where: str) -> Binding:
    """Read a binding, as Kafka or a store has it."""
    try:
        require_known(msgspec.json.decode(value, type=_Format).format, where)
        return msgspec.json.decode(value, type=Binding)
    except msgspec.DecodeError:
        raise StateError(
            f"{where} holds something that is not a binding. Start again with `oddedge state reset`"
        ) from None


def propose(client: Client, store: Store, settings: Settings, binding: Binding) -> Binding:
    """Offer a binding, and give the one in force: another worker's may have come first."""
    topic, value = OwnTopics.of(settings).owners.name, msgspec.json.encode(binding)
    store.mark(binding.id, value)
    with closing(client.producer(topic)) as producer:
        producer.send(topic, [value], partition=0)
        producer.flush()
    winner = current(client, settings) or binding
    if winner.id != binding.id:
        store.remove(binding.id)
    return winner
