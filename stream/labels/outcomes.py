"""What became of labels, and saying so."""

import logging
from collections import Counter

from detectors.registry import CATALOGUE, DEFAULT
from stream.settings import Settings

_log = logging.getLogger(__name__)
_TOLD = {
    "used": "used",
    "unknown": "of items that are unknown or no longer held",
    "late": "too late to affect any score",
    "rejected": "rejected",
    "ignored": "ignored",
}


def why_unlearned(settings: Settings) -> str | None:
    """Why no detector can learn from labels, if none can. A plug-in might."""
    if settings.shards:
        return "a graph in --shards does not learn from labels"
    entries = [CATALOGUE.get(name) for name in settings.detector.split(",")]
    if any(not each or each.name == DEFAULT or "labels" in each.needs for each in entries):
        return None
    return (
        f"{settings.detector} does not learn from labels. {DEFAULT} does, and so do the methods "
        "that `oddedge detectors` shows to need them"
    )


def report(outcomes: Counter[str], settings: Settings) -> None:
    """Log how many labels came to what, with a warning if any was lost."""
    told = "; ".join(f"{outcomes[name]:,} {text}" for name, text in _TOLD.items() if outcomes[name])
    if outcomes["ignored"]:
        told += f", because {why_unlearned(settings)}"
    elif outcomes["unknown"] and not outcomes["used"]:
        told += (
            ". Check that they are of the kind of item that the detector flags, and have the "
            "events' own ids (--id) and types. More --memory holds items for longer"
        )
        if DEFAULT in settings.detector.split(","):
            told += ". A node that is labelled odd is flagged all the same, whenever it comes"
    is_whole = outcomes["used"] + outcomes["late"] == outcomes.total()
    _log.log(logging.INFO if is_whole else logging.WARNING, "Labels: %s", told or "none")
