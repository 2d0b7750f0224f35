"""The commands for those who read alerts."""

import json
from argparse import Namespace
from contextlib import suppress
from threading import Event
from typing import Any

from stream.cli.flags import KAFKA, command
from stream.settings import Settings


def register(menu: Any) -> None:
    """Add these commands."""
    sub = command(menu, alerts, *KAFKA, "until_end")
    sub.add_argument("--json", action="store_true", help="Print JSON")


def alerts(settings: Settings, arguments: Namespace) -> None:
    """Print the retained alerts, and follow new ones"""
    import msgspec

    from stream.runtime.follow import describe, follow
    from stream.runtime.setup import open_client

    with suppress(KeyboardInterrupt), open_client(settings) as client:
        for alert in follow(client, settings, Event(), until_end=settings.until_end):
            line = json.dumps(msgspec.to_builtins(alert)) if arguments.json else describe(alert)
            print(line, flush=True)
