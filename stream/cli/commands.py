"""What each command does. Each imports only what it needs, so that all of them start quickly."""

import json
import signal
from argparse import Namespace
from contextlib import closing, suppress
from threading import Event, Thread

from detectors.registry import CATALOGUE, DEFAULT
from stream.errors import SettingsError
from stream.settings import Settings


def run(settings: Settings, _: Namespace) -> None:
    """Score a topic's events, publish alerts and serve metrics"""
    topic = _input(settings)
    from stream.serve.endpoints import Endpoints

    # Until the service runs there is nothing to finish, so a signal just ends the command.
    with suppress(KeyboardInterrupt), closing(Endpoints(settings.http)) as endpoints:
        from stream.runtime.setup import open_client
        from stream.service.worker import Worker

        with open_client(settings) as client:
            Worker(settings, topic, client, endpoints).run(_stop_on_signal())


def state(settings: Settings, arguments: Namespace) -> None:
    """Inspect, reset or rebuild a service's stored state"""
    from stream.runtime.setup import open_client
    from stream.service import upkeep

    with open_client(settings) as client:
        if arguments.verb == "reset":
            upkeep.reset(settings, client, confirmed=arguments.yes)
        elif arguments.verb == "rebuild":
            upkeep.rebuild(settings, client)
        else:
            report = upkeep.inspect(settings, client)
            print(json.dumps(report, indent=2) if arguments.json else upkeep.as_text(report))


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


def alerts(settings: Settings, arguments: Namespace) -> None:
    """Print the retained alerts, and follow new ones"""
    import msgspec

    from stream.runtime.follow import describe, follow
    from stream.runtime.setup import open_client

    with suppress(KeyboardInterrupt), open_client(settings) as client:
        for alert in follow(client, settings.name, Event(), until_end=settings.until_end):
            line = json.dumps(msgspec.to_builtins(alert)) if arguments.json else describe(alert)
            print(line, flush=True)


def demo(settings: Settings, _: Namespace) -> None:
    """Run the whole service on generated traffic, with no Kafka to set up"""
    stop = _stop_on_signal()
    from stream.demo.show import demo

    demo(settings, stop)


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


def _stop_on_signal() -> Event:
    """An event that SIGTERM or Ctrl-C sets. A second signal ends the process at once."""
    stop = Event()

    def handle(number: int, _: object) -> None:
        signal.signal(number, signal.SIG_DFL)
        # The handler may have interrupted a wait that holds the event's lock.
        Thread(target=stop.set).start()

    for number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(number, handle)
    return stop
