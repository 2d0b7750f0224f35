"""The commands for those who read alerts."""

import json
from argparse import Namespace
from contextlib import suppress
from threading import Event
from typing import Any

from stream.cli.flags import KAFKA, command
from stream.cli.signals import stop_on_signal
from stream.settings import Settings
from stream.settings.console import ForwardingSettings
from stream.settings.labels import READING


def register(menu: Any) -> None:
    """Add these commands."""
    forwarding = *ForwardingSettings.model_fields, "state_dir", "from_"
    following = command(menu, alerts, "until_end", *forwarding, *KAFKA)
    judging = command(menu, feedback, "mute_for", *KAFKA)
    judging.add_argument("incident", metavar="INCIDENT", help="The id that its alerts have")
    judging.add_argument(
        "verdict",
        choices=("benign", "confirmed", "undo"),
        help="benign mutes its repeats, confirmed says that it is real, and undo takes either back",
    )
    judging.add_argument("--note", default="", metavar="TEXT", help="Why")
    judging.add_argument(
        "--by", dest="who", metavar="NAME", help="Who says so, if not the user logged in"
    )
    judging.add_argument("--yes", action="store_true", help="Mute without asking")
    judging.add_argument(
        "--normal", action="store_true", help="With benign: its edges were ordinary, so learn that"
    )
    reading = *READING, "encoding", "id", "graph", "pseudonym_key"
    command(menu, teach, *reading, *KAFKA).add_argument(
        "labels", metavar="FILE", help="Labels, as CSV, JSON Lines or Parquet; - for standard input"
    )
    for sub in (following, command(menu, mutes, *KAFKA)):
        sub.add_argument("--json", action="store_true", help="Print JSON")


def alerts(settings: Settings, arguments: Namespace) -> None:
    """Print the retained alerts and follow new ones, or forward them"""
    import msgspec

    from stream.runtime.follow import describe, follow
    from stream.runtime.setup import open_client
    from stream.triage.forward import Forwarder, destination

    url = destination(settings)
    with suppress(KeyboardInterrupt), open_client(settings) as client:
        if url:
            Forwarder(client, settings, url, stop_on_signal()).run()
            return
        for alert in follow(client, settings, Event(), until_end=settings.until_end):
            line = json.dumps(msgspec.to_builtins(alert)) if arguments.json else describe(alert)
            print(line, flush=True)


def feedback(settings: Settings, arguments: Namespace) -> None:
    """Mark an incident as benign or confirmed, or undo that"""
    from stream.runtime.review import give
    from stream.runtime.setup import open_client

    said = {name: getattr(arguments, name) for name in ("incident", "verdict", "note", "normal")}
    with open_client(settings) as client:
        give(client, settings, said | {"by": arguments.who}, confirmed=arguments.yes)


def teach(settings: Settings, _: Namespace) -> None:
    """Send a file of labels to a service's feedback topic"""
    from stream.runtime.review import send_labels

    send_labels(settings)


def mutes(settings: Settings, arguments: Namespace) -> None:
    """List the active mutes, with who set them and why"""
    import msgspec

    from stream.runtime.review import active_mutes, as_text
    from stream.runtime.setup import open_client

    with open_client(settings) as client:
        found = active_mutes(client, settings)
    keys = "incident", "scope", "by", "note", "at", "until"
    entries = [{key: each[key] for key in keys} for each in msgspec.to_builtins(found)]
    print(json.dumps(entries, indent=2) if arguments.json else as_text(found, settings))
