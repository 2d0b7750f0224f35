"""The commands that run the service and look after its state."""

import json
from argparse import Namespace
from contextlib import closing, suppress
from typing import Any

from stream.cli.flags import CONSOLE, DETECTOR, SERVICE, command, require_input
from stream.cli.signals import stop_on_signal
from stream.settings import Settings


def register(menu: Any) -> None:
    """Add these commands."""
    command(menu, demo, "seconds", *DETECTOR, "client", "name", *CONSOLE, "scores")
    own = "scores", "rejected_payload", "until_end", "from_", "checkpoint_s", "step_over"
    command(menu, run, *SERVICE, *own, *CONSOLE)
    sub = command(menu, state, *SERVICE)
    sub.add_argument(
        "verb",
        nargs="?",
        choices=("inspect", "reset", "rebuild"),
        default="inspect",
        help="inspect it (the default), delete it, or learn it again from the retained input",
    )
    sub.add_argument("--yes", action="store_true", help="Confirm a reset")
    sub.add_argument("--json", action="store_true", help="Print JSON")


def demo(settings: Settings, _: Namespace) -> None:
    """Run the whole service on generated traffic, with no Kafka to set up"""
    stop = stop_on_signal()
    from stream.demo.show import demo

    demo(settings, stop)


def run(settings: Settings, _: Namespace) -> None:
    """Score a topic's events, publish alerts, and serve the console and metrics"""
    require_input(settings)
    from stream.serve.endpoints import Endpoints

    # Until the service runs there is nothing to finish, so a signal just ends the command.
    with suppress(KeyboardInterrupt), closing(Endpoints(settings)) as endpoints:
        from stream.runtime.setup import open_client
        from stream.service.worker import Worker

        with open_client(settings) as client:
            Worker(settings, client, endpoints).run(stop_on_signal())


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
