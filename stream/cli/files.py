"""The commands that work on files."""

import json
from argparse import SUPPRESS, Namespace
from pathlib import Path
from typing import Any

from detectors.registry import CATALOGUE, DEFAULT
from stream.cli.flags import DETECTOR, GRAPH, GRAPHS, KAFKA, command
from stream.errors import SettingsError
from stream.settings import Settings
from stream.settings.events import MAPPING


def register(menu: Any) -> None:
    """Add these commands."""
    scoring = command(menu, score, *GRAPHS, "separator", *DETECTOR, "model")
    grading = command(menu, evaluate, "label", "order", *GRAPH, "separator", *DETECTOR)
    training = command(menu, train, *GRAPH, "separator", *DETECTOR, "model", "device")
    sending = command(menu, publish, "input", *KAFKA, *MAPPING, "separator")
    for sub in (scoring, grading, training, sending):
        sub.add_argument("file", type=Path, metavar="FILE", help="Parquet, CSV or JSON Lines")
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
    grading.add_argument("--report", type=Path, metavar="FILE", help="Write an HTML report")
    sending.add_argument("--topic", dest="input", default=SUPPRESS, help="The same as --input")
    command(menu, detectors).add_argument("--json", action="store_true", help="Print JSON")


def score(settings: Settings, arguments: Namespace) -> None:
    """Score a file's edges, as the service would"""
    from stream.runtime.score_file import score_file

    score_file(settings, arguments.file, arguments.output, arguments.alerts)


def evaluate(settings: Settings, arguments: Namespace) -> None:
    """Grade the detectors on a history, against its labels or planted incidents"""
    _one_graph(settings)
    from stream.evaluate.compare import compare

    print(compare(settings, arguments.file, arguments.report))


def train(settings: Settings, arguments: Namespace) -> None:
    """Learn from a history, and write a model for run or score to start from"""
    _one_graph(settings)
    from stream.runtime.train import train

    train(settings, arguments.file, arguments.output)


def pretrain(settings: Settings, arguments: Namespace) -> None:
    """Rebuild the default detector's shipped weights from generated streams"""
    from stream.runtime.train import pretrain

    pretrain(settings, arguments.output)


def publish(settings: Settings, arguments: Namespace) -> None:
    """Send a file's edges to a topic"""
    from stream.runtime.publish import publish

    publish(settings, arguments.file, _input(settings))


def detectors(_: Settings, arguments: Namespace) -> None:
    """List the detectors"""
    if arguments.json:
        keys = ("name", "flags", "needs", "summary")
        entries = [{key: getattr(entry, key) for key in keys} for entry in CATALOGUE.values()]
        print(json.dumps(entries, indent=2))
        return
    print(f"{'NAME':12}{'FLAGS':8}FINDS")
    for entry in CATALOGUE.values():
        print(
            f"{entry.name:12}{entry.flags:8}{entry.summary}{' (default)' * (entry.name == DEFAULT)}"
        )


def _input(settings: Settings) -> str:
    if not settings.input:
        raise SettingsError("name the topic of events with --input")
    return settings.input


def _one_graph(settings: Settings) -> None:
    if settings.graph:
        raise SettingsError("this command takes one graph's edges, so the setting graph must go")
