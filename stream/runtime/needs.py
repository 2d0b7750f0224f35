"""Saying at start-up what a detector lacks."""

import logging

from detectors import temporal
from detectors.registry import entry_of, is_windowed
from stream.errors import SettingsError
from stream.kafka.topics import OwnTopics
from stream.settings import Settings, flag

_log = logging.getLogger(__name__)
_WANTED = {
    "attrs": "attributes. Name those of edges with --attrs, or of nodes with --node-attrs",
    "value": "a rating or a reading on each edge. Name its field with --value",
    "vector": "a ready-made vector on each edge. Name its field and length with --vector",
    "types": "a typed graph. Use --edges, --src-type and --dst-type, --edge-type or --bipartite",
    "group": "events in threads or sequences. Name the field that groups them with --group-by",
    "incidents": "the flags of an edge detector. Name both, as --detector oddgraph,{name}",
}


def require_needs(settings: Settings) -> None:
    """Stop if the settings do not give a detector what it needs."""
    entries = [entry_of(name) for name in settings.detector.split(",")]
    given = {"incidents"} if any(each.flags == "edges" for each in entries) else set()
    for own in [*map(settings.of_topic, settings.topics)] or [settings]:
        if not own.is_of_nodes:
            given |= {need for need in ("value", "vector") if getattr(own, need)}
            given |= {"group"} if own.group_by else set()
            given |= {"attrs"} if own.attrs or own.value or own.vector else set()
            given |= {"types"} if own.is_typed or own.edge_type else set()
    if settings.nodes or settings.nodes_topic:
        given.add("attrs")
    for entry in entries:
        for need in entry.needs:
            if need in _WANTED.keys() - given:
                raise SettingsError(f"{entry.name} needs {_WANTED[need].format(name=entry.name)}")
    if settings.cell:
        if all(entry.name != "addgraph" for entry in entries):
            raise SettingsError("only addgraph takes --cell. Add --detector addgraph")
        temporal.package()


def supervised(settings: Settings) -> list[str]:
    """The detectors that find nothing until they have had labels."""
    return [name for name in settings.detector.split(",") if "labels" in entry_of(name).needs]


def require_labels(settings: Settings) -> None:
    """Stop a command on files if a detector needs labels, and has no way to get them."""
    if (names := supervised(settings)) and not (settings.labels or settings.model):
        raise SettingsError(
            f"{names[0]} needs labels. Name a file of them with --labels, or a model from "
            "`oddedge train --labels` with --model"
        )


def tell_of_labels(settings: Settings) -> None:
    """Say where the service's labels must come from, if it seems to expect some."""
    where = f"{OwnTopics.of(settings).feedback.name}, where `oddedge teach` sends them"
    if settings.labels:
        _log.warning("The service reads no file of labels, but only %s", where)
    if (names := supervised(settings)) and not settings.model:
        _log.warning("%s finds nothing until it has had labels from %s", names[0], where)


def tell_of_nodes(settings: Settings, source: str) -> None:
    """Say if node records are described, but will not be read. A command takes one source."""
    if not (settings.node_attrs or settings.node_vector):
        return
    if not getattr(settings, source):
        _log.warning("No node record is read, since this command takes them from %s", flag(source))
    elif not has_findings(settings):
        _log.warning(
            "Node records change no score of %s. Only window methods, such as dominant, read them",
            settings.detector,
        )


def has_findings(settings: Settings) -> bool:
    """Whether some detector reports on windows."""
    return any(map(is_windowed, settings.detector.split(",")))
