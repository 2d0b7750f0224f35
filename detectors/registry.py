"""The catalogue of detectors. Reading it loads none of them."""

from functools import cache
from importlib import import_module
from importlib.metadata import entry_points
from pkgutil import iter_modules, resolve_name
from typing import TYPE_CHECKING, Any

from detectors import methods
from detectors.entry import Entry
from detectors.errors import InvalidOptionError

if TYPE_CHECKING:
    from detectors.contract import EdgeDetector, Options

PLUGINS = "oddedge.detectors"
"""The entry-point group in which a package names an :class:`Entry` of its own."""

DEFAULT = "oddgraph"

EDGE_ENTRIES = (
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
"""The edge detectors. The window methods are in families, each of which lists its own."""

CATALOGUE = {entry.name: entry for entry in EDGE_ENTRIES} | {
    entry.name: entry
    for family in iter_modules(methods.__path__, f"{methods.__name__}.")
    if family.ispkg
    for entry in import_module(family.name).ENTRIES
}


@cache
def plugins() -> dict[str, Entry]:
    """The detectors that installed packages add."""
    found = {}
    for point in entry_points(group=PLUGINS):
        try:
            entry = point.load()
        except Exception as error:
            raise InvalidOptionError(f"the plug-in {point.value} does not load: {error}") from error
        if not isinstance(entry, Entry) or entry.name in CATALOGUE:
            raise InvalidOptionError(f"the plug-in {point.value} must be an Entry with a new name")
        found[entry.name] = entry
    return found


def entry_of(name: str) -> Entry:
    """Look a detector up. Plug-ins are searched only for a name that is not ours."""
    if entry := CATALOGUE.get(name) or plugins().get(name):
        return entry
    names = ", ".join(CATALOGUE | plugins())
    raise InvalidOptionError(f"no detector is named {name!r}; use one of {names}")


def class_of(name: str) -> Any:
    """Load a detector's class."""
    entry = entry_of(name)
    try:
        kind = resolve_name(entry.target)
    except (ImportError, AttributeError, ValueError) as error:
        raise InvalidOptionError(f"{name}'s class {entry.target} does not load: {error}") from error
    if not (isinstance(kind, type) and {"score_and_learn", "loss"} & {*dir(kind)}):
        kinds = "a Method, a WindowDetector or an EdgeDetector"
        raise InvalidOptionError(f"{name}'s class {entry.target} must be {kinds}")
    return kind


def is_windowed(name: str) -> bool:
    """Whether a detector reports on windows. Only a plug-in is loaded to find out."""
    if name in CATALOGUE:
        return CATALOGUE[name] not in EDGE_ENTRIES
    from detectors.contract import EdgeDetector

    return not issubclass(class_of(name), EdgeDetector)


def create(name: str = DEFAULT, options: "Options | None" = None) -> "EdgeDetector":
    """Build a detector by name. A window method comes wrapped, so that it takes edges.

    Examples
    --------
    >>> type(create("midas-f")).__name__
    'MidasF'
    """
    from detectors.contract import EdgeDetector
    from detectors.windows.contract import WindowDetector
    from detectors.windows.windowed import Windowed

    kind = class_of(name)
    if issubclass(kind, EdgeDetector):
        detector: EdgeDetector = kind(options)
    elif issubclass(kind, WindowDetector):
        detector = Windowed(kind(options))
    else:
        from detectors.windows.method import Trainer

        detector = Windowed(Trainer(kind, options))
    detector.name = name
    return detector


def name_of(detector: "EdgeDetector") -> str:
    """A detector's name in the catalogue, or else the name of its class."""
    kind = type(detector)
    names = {entry.target: entry.name for entry in CATALOGUE.values()}
    return detector.name or names.get(f"{kind.__module__}:{kind.__name__}", kind.__name__)
