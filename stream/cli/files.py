"""The commands that work on files."""

import json
from argparse import SUPPRESS, Namespace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from detectors.registry import CATALOGUE, DEFAULT, plugins
from stream.cli.flags import DETECTOR, GRAPH, GRAPHS, KAFKA, NODES, command
from stream.errors import SettingsError
from stream.settings import Settings
from stream.settings.events import FileSettings
from stream.settings.labels import READING

if TYPE_CHECKING:
    from stream.runtime.reading import Files

_FILE = tuple(FileSettings.model_fields)
_BESIDE = ("nodes", *NODES, "labels", *READING)


def register(menu: Any) -> None:
    """Add these commands."""
    scoring = command(menu, score, *GRAPHS, *_FILE, *DETECTOR, *_BESIDE, "model", "shards", "mute")
    grading = command(menu, evaluate, "label", "by", "order", *GRAPH, *_FILE, *DETECTOR, *_BESIDE)
    training = command(menu, train, *GRAPH, *_FILE, *DETECTOR, *_BESIDE, "model", "device")
    sending = command(
        menu,
        publish,
        "input",
        *KAFKA,
        "graph",
        *GRAPH,
        *_FILE,
        "value",
        "nodes_topic",
        *NODES,
        "memory",
    )
    for sub in (scoring, grading, training, sending):
        meaning = "Logs, CSV, JSON Lines or Parquet, perhaps compressed; - for standard input"
        sub.add_argument("files", type=Path, nargs="+", metavar="FILE", help=meaning)
        sub.add_argument(
            "--rejected", type=Path, metavar="FILE", help="List every bad row, as JSON Lines"
        )
    outputs = {
        scoring: ".parquet, .csv or .jsonl",
        training: "The model file",
        command(menu, pretrain, "seed"): "The weights file",
    }
    for sub, meaning in outputs.items():
        sub.add_argument("-o", "--output", type=Path, required=True, metavar="OUT", help=meaning)
    scoring.add_argument(
        "--alerts", type=Path, metavar="FILE", help="Write the alerts, as JSON Lines"
    )
    scoring.add_argument(
        "--findings", type=Path, metavar="FILE", help="Write what window methods find, as OUT is"
    )
    grading.add_argument("--report", type=Path, metavar="FILE", help="Write an HTML report")
    sending.add_argument("--topic", dest="input", default=SUPPRESS, help="The same as --input")
    naming = command(menu, pseudonym, "pseudonym_key")
    naming.add_argument("ids", nargs="+", metavar="ID", help="A node's or an event's own id")
    command(menu, detectors).add_argument("--json", action="store_true", help="Print JSON")


def score(settings: Settings, arguments: Namespace) -> None:
    """Score the edges of files, as the service would"""
    from stream.runtime.score_file import score_files

    score_files(settings, _files(arguments), arguments.output, arguments.alerts, arguments.findings)


def evaluate(settings: Settings, arguments: Namespace) -> None:
    """Grade the detectors on a history, against its labels or planted incidents"""
    _one_graph(settings)
    from stream.evaluate.compare import compare

    print(compare(settings, _files(arguments), arguments.report))


def train(settings: Settings, arguments: Namespace) -> None:
    """Learn from a history, and write a model for run or score to start from"""
    _one_graph(settings)
    if settings.shards:
        raise SettingsError("a model holds the graph in one piece, so the setting shards must go")
    from stream.runtime.train import train

    train(settings, _files(arguments), arguments.output)


def pretrain(settings: Settings, arguments: Namespace) -> None:
    """Rebuild the default detector's shipped weights from generated streams"""
    from stream.runtime.train import pretrain

    pretrain(settings, arguments.output)


def publish(settings: Settings, arguments: Namespace) -> None:
    """Send the edges of files to a topic"""
    if len(settings.input) != 1:
        raise SettingsError("name one topic to publish to, with --input")
    from stream.runtime.publish import publish

    publish(settings, _files(arguments), settings.input[0])


def pseudonym(settings: Settings, arguments: Namespace) -> None:
    """Print the pseudonyms of ids, to look them up in alerts"""
    if not settings.pseudonym_key:
        raise SettingsError("name the key with --pseudonym-key-file")
    import polars as pl

    from stream.ingest.mapping.pseudonyms import pseudonyms

    print(*pseudonyms(pl.Series(arguments.ids), settings.pseudonym_key), sep="\n")


def detectors(_: Settings, arguments: Namespace) -> None:
    """List the detectors"""
    entries = (CATALOGUE | plugins()).values()
    if arguments.json:
        keys = ("name", "flags", "needs", "experimental", "summary")
        print(json.dumps([{key: getattr(each, key) for key in keys} for each in entries], indent=2))
        return
    rows = [("NAME", "FLAGS", "NEEDS", "FINDS")]
    for each in entries:
        note = " (default)" * (each.name == DEFAULT) + " (experimental)" * each.experimental
        rows.append((each.name, each.flags, ",".join(each.needs) or "-", each.summary + note))
    widths = [max(map(len, column)) + 2 for column in zip(*rows, strict=True)]
    for row in rows:
        print("".join(map(str.ljust, row, widths)).rstrip())


def _files(arguments: Namespace) -> "Files":
    from stream.runtime.reading import Files

    return Files(arguments.files, arguments.rejected)


def _one_graph(settings: Settings) -> None:
    if settings.graph:
        raise SettingsError("this command takes one graph's edges, so the setting graph must go")
