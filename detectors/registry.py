"""The catalogue of detectors. Reading it loads none of them."""

from dataclasses import dataclass
from pkgutil import resolve_name
from typing import TYPE_CHECKING

from detectors.errors import InvalidOptionError

if TYPE_CHECKING:
    from detectors.contract import EdgeDetector, Options


@dataclass(frozen=True, slots=True)
class Entry:
    """A detector's name, where its class is, what it flags, and what it needs beyond edges."""

    name: str
    target: str
    summary: str
    flags: str = "edges"
    needs: tuple[str, ...] = ()


DEFAULT = "oddgraph"

CATALOGUE = {
    entry.name: entry
    for entry in (
        Entry(
            "oddgraph",
            "detectors.methods.oddgraph:OddGraph",
            "Unlikely contacts, scans, rings, floods and odd attributes, with reasons",
        ),
        Entry(
            "addgraph",
            "detectors.methods.addgraph:AddGraph",
            "Unlikely contacts, by a GCN with an attention GRU that learns online",
        ),
        Entry("midas", "detectors.methods.midas:Midas", "Bursts on one pair, by a sketch"),
        Entry(
            "midas-r",
            "detectors.methods.midas:MidasR",
            "Bursts on a pair or a node, with a short memory",
        ),
        Entry(
            "midas-f",
            "detectors.methods.midas:MidasF",
            "As midas-r, and keeps attacks out of what it counts as usual",
        ),
    )
}


def create(name: str = DEFAULT, options: "Options | None" = None) -> "EdgeDetector":
    """Build a detector by name.

    Examples
    --------
    >>> type(create("midas-f")).__name__
    'MidasF'
    """
    if name not in CATALOGUE:
        raise InvalidOptionError(
            f"no detector is named {name!r}; use one of {', '.join(CATALOGUE)}"
        )
    detector: EdgeDetector = resolve_name(CATALOGUE[name].target)(options)
    return detector


def name_of(detector: "EdgeDetector") -> str:
    """A detector's name in the catalogue, or else the name of its class."""
    kind = type(detector)
    names = {entry.target: entry.name for entry in CATALOGUE.values()}
    return names.get(f"{kind.__module__}:{kind.__name__}", kind.__name__)
