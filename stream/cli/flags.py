"""Declaring a command. A setting's flag, help and default come from its declaration."""

from argparse import SUPPRESS, Action, ArgumentParser, BooleanOptionalAction, Namespace
from collections.abc import Callable
from typing import Any

from stream.errors import SettingsError
from stream.settings import SECRETS, Settings, flag
from stream.settings.cluster import ClusterSettings
from stream.settings.console import ConsoleSettings
from stream.settings.events import MAPPING
from stream.settings.registry import RegistrySettings
from stream.settings.windows import WindowSettings

GRAPH = tuple(name for name in MAPPING if name not in ("graph", "graph_slots"))
GRAPHS = ("graph", "graph_slots", *GRAPH)
LIMITS = ("incidents_per_day", "memory", "max_age")
_OPTIONS = ("cell", "snapshot_events", "snapshot_s", "seed", "value", "meta_paths")
DETECTOR = ("detector", *LIMITS, *_OPTIONS)
NODES = tuple(name for name in WindowSettings.model_fields if name.startswith("node_"))
KAFKA = tuple(ClusterSettings.model_fields)
CONSOLE = tuple(ConsoleSettings.model_fields)
SERVICE = (
    "input",
    *KAFKA,
    *RegistrySettings.model_fields,
    "state_dir",
    *GRAPHS,
    *DETECTOR,
    "nodes_topic",
    *NODES,
    "model",
    "shards",
)
"""What `run`, `state` and `check` share."""


class _Adding(Action):
    """A list's flag may be given again, and then adds to it."""

    def __call__(self, _: ArgumentParser, found: Namespace, value: Any, __: Any = None) -> None:
        before = getattr(found, self.dest, None)
        setattr(found, self.dest, f"{before},{value}" if before else value)


def command(menu: Any, action: Callable[..., None], *settings: str) -> ArgumentParser:
    """Add a command that takes some settings. One is left out of the result unless it was given."""
    summary = action.__doc__
    sub: ArgumentParser = menu.add_parser(
        action.__name__, help=summary, description=summary, allow_abbrev=False
    )
    sub.set_defaults(action=action, parser=sub)
    group = sub.add_argument_group("settings")
    group.add_argument("--config", metavar="FILE", help="A TOML file of settings")
    for name in settings:
        _add_setting(group, name)
    return sub


def require_input(settings: Settings) -> None:
    """Stop if no topic is named."""
    if not {*settings.topics} - {settings.nodes_topic}:
        raise SettingsError("name the topic of events with --input")


def _add_setting(group: Any, name: str) -> None:
    field = Settings.model_fields[name]
    default = f" (default: {field.default})" if field.default and not field.default_factory else ""
    meaning = f"{field.description}{default}".replace("%", "%%")
    kind: dict[str, Any]
    kind = {"action": BooleanOptionalAction} if field.annotation is bool else {"metavar": "VALUE"}
    if field.default == () or name == "attrs":
        kind["action"] = _Adding
    if name in SECRETS:  # any user of a machine can read a process's arguments
        meaning = f"{meaning}, in a file. Or set ODDEDGE_{name.upper()}"
        name, kind = f"{name}_file", {"metavar": "FILE"}
    group.add_argument(flag(name), dest=name, default=SUPPRESS, help=meaning, **kind)
