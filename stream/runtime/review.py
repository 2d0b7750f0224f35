"""``oddedge feedback``, ``oddedge teach`` and ``oddedge mutes``."""

import getpass
import logging
import sys
import time
from contextlib import closing
from typing import Any

import msgspec

from detectors.alerts.alert import some
from stream.errors import InputError, SettingsError
from stream.kafka.client import Client
from stream.kafka.topics import OwnTopics
from stream.labels.file import read_labels
from stream.labels.topic import send
from stream.runtime.follow import describe, utc
from stream.runtime.setup import open_client
from stream.settings import Settings
from stream.triage.desk import Desk
from stream.triage.scopes import Scope
from stream.triage.text import printable
from stream.triage.verdicts import Feedback, Verdict, expiry

_log = logging.getLogger(__name__)


def give(client: Client, settings: Settings, said: dict[str, Any], *, confirmed: bool) -> None:
    """Show what a verdict would do, and publish it. A mute is asked about, unless confirmed."""
    try:
        text = msgspec.json.encode(said | {"by": said["by"] or getpass.getuser()})
        feedback = msgspec.json.decode(text, type=Feedback)
    except (ValueError, KeyError, OSError) as error:
        raise SettingsError(f"that is not feedback: {error}. Check --by and --note") from None
    if feedback.normal and feedback.verdict != "benign":
        raise SettingsError("--normal goes only with benign")
    with closing(Desk(client, settings)) as desk:
        if feedback.verdict == "undo":
            desk.read_feedback()
            if not desk.verdicts.get(feedback.incident):
                raise InputError(f"the incident {feedback.incident!r} has no verdict to undo")
            desk.judge(feedback)
            print("Undone. Its repeats will alert, and any labels from it are withdrawn")
            return
        desk.read_alerts()
        if not (incident := desk.index.get(feedback.incident)):
            raise InputError(
                f"there is no incident {feedback.incident!r}. `oddedge alerts` lists them"
            )
        print(describe(incident.alert()))
        if feedback.verdict == "benign":
            scope = Scope.of(incident, incident.latest)
            until = expiry(settings.mute_for, time.time())
            feedback = msgspec.structs.replace(feedback, scope=scope, until=until)
            print(printable(f"This mutes {scope}, {_until(until)}"), flush=True)
            _require_consent(confirmed=confirmed)
        count, label = desk.judge(feedback), "odd" if feedback.odd else "normal"
        labelled = f", and labelled {some(count, 'event')} as {label}" * bool(count)
        print(f"Marked as {feedback.verdict}{labelled}")


def send_labels(settings: Settings) -> None:
    """Send the labels of a file, with their ids hidden if there is a key."""
    records, rejected = read_labels(settings, timed=False)
    with open_client(settings) as client:
        send(client, settings, records)
    _log.info(
        "Sent %s to %s. Rejected: %s",
        *(some(len(records), "label"), OwnTopics.of(settings).feedback.name, f"{rejected:,}"),
    )


def active_mutes(client: Client, settings: Settings) -> list[Verdict]:
    """The benign verdicts that have not expired."""
    with closing(Desk(client, settings)) as desk:
        desk.read_feedback()
        return desk.verdicts.mutes()


def as_text(mutes: list[Verdict], settings: Settings) -> str:
    """Those and the mutes of the settings, for a person."""
    lines = []
    for mute in mutes:
        lines += [
            f"{mute.incident}  {mute.scope or 'nothing, since the incident is not known'}",
            f"    by {mute.by or 'nobody named'} at {utc(mute.at)}, {_until(mute.until)}"
            + (f": {mute.note}" if mute.note else ""),
        ]
    lines += [f"The settings mute {', '.join(settings.mute)}"] * bool(settings.mute)
    return "\n".join(map(printable, lines)) or "No active mutes"


def _until(until: float | None) -> str:
    return "until it is undone" if until is None else f"until {utc(until)}"


def _require_consent(*, confirmed: bool) -> None:
    if confirmed:
        return
    print("Go on? [y/N] " * sys.stdin.isatty(), end="", flush=True)
    if not sys.stdin.isatty() or sys.stdin.readline().strip().lower() not in ("y", "yes"):
        raise SettingsError("nothing was muted. To go on unasked, add --yes")
