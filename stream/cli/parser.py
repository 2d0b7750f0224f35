"""The commands and their flags. A setting's flag, help and default come from its declaration."""

from argparse import SUPPRESS, ArgumentParser, BooleanOptionalAction
from collections.abc import Callable
from pathlib import Path
from typing import Any, NoReturn

from stream.cli import commands
from stream.errors import SettingsError
from stream.settings import MAPPING, Settings, flag

_GRAPH = (*(name for name in MAPPING if name != "graph"), "bipartite", "undirected")
_GRAPHS = ("graph", "graph_slots", *_GRAPH)
_LIMITS = ("incidents_per_day", "memory", "max_age")
_DETECTOR = ("detector", *_LIMITS, "snapshot_events", "snapshot_s", "seed")
_KAFKA = ("bootstrap", "client", "connect_timeout_s")
_SERVICE = ("name", "http", "scores")


class _Parser(ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise SettingsError(f"{message}. See `{self.prog} --help`")


def build() -> ArgumentParser:
    """The parser. It leaves a setting out of its result unless the flag was given."""
    parser = _Parser(
        prog="oddedge",
        description="Find odd edges in a stream of who contacted whom.",
        epilog="Every setting also has an ODDEDGE_* variable, and a key in the --config file.",
    )
    parser.add_argument("--version", action="store_true", help="Print the version")
    menu = parser.add_subparsers(title="commands", metavar="COMMAND")

    def command(action: Callable[..., None], *settings: str) -> ArgumentParser:
        summary = action.__doc__
        sub = menu.add_parser(
            action.__name__, help=summary, description=summary, allow_abbrev=False
        )
        sub.set_defaults(action=action, parser=sub)
        group = sub.add_argument_group("settings")
        group.add_argument("--config", metavar="FILE", help="A TOML file of settings")
        for name in settings:
            _add_setting(group, name)
        return sub

    command(commands.demo, "seconds", *_DETECTOR, "client", *_SERVICE)
    service = "input", *_KAFKA, *_SERVICE, "rejected_payload", "until_end", "from_"
    command(commands.run, *service, "state_dir", "checkpoint_s", *_GRAPHS, *_DETECTOR, "model")
    state = command(
        commands.state, "input", *_KAFKA, "name", "state_dir", *_GRAPHS, *_DETECTOR, "model"
    )
    state.add_argument(
        "verb",
        nargs="?",
        choices=("inspect", "reset", "rebuild"),
        default="inspect",
        help="inspect it (the default), delete it, or learn it again from the retained input",
    )
    state.add_argument("--yes", action="store_true", help="Confirm a reset")
    score = command(commands.score, *_GRAPHS, "separator", *_DETECTOR, "model")
    evaluate = command(commands.evaluate, "label", "order", *_GRAPH, "separator", *_DETECTOR)
    train = command(commands.train, *_GRAPH, "separator", *_DETECTOR, "model", "device")
    publish = command(commands.publish, "input", *_KAFKA, *MAPPING, "separator")
    for sub in (score, evaluate, train, publish):
        sub.add_argument("file", type=Path, metavar="FILE", help="Parquet, CSV or JSON Lines")
    outputs = {
        score: ".parquet, .csv or .jsonl",
        train: "The model file",
        command(commands.pretrain, "seed"): "The weights file",
    }
    for sub, meaning in outputs.items():
        sub.add_argument("-o", "--output", type=Path, required=True, metavar="OUT", help=meaning)
    score.add_argument(
        "--alerts", type=Path, metavar="FILE", help="Write the alerts, as JSON Lines"
    )
    evaluate.add_argument("--report", type=Path, metavar="FILE", help="Write an HTML report")
    publish.add_argument("--topic", dest="input", default=SUPPRESS, help="The same as --input")
    for sub in (
        command(commands.alerts, *_KAFKA, "name", "until_end"),
        command(commands.detectors),
        state,
    ):
        sub.add_argument("--json", action="store_true", help="Print JSON")
    return parser


def _add_setting(group: Any, name: str) -> None:
    field = Settings.model_fields[name]
    default = f" (default: {field.default})" if field.default else ""
    kind = {"action": BooleanOptionalAction} if field.annotation is bool else {"metavar": "VALUE"}
    meaning = f"{field.description}{default}"
    group.add_argument(flag(name), dest=name, default=SUPPRESS, help=meaning, **kind)
