"""Nodes that lie far from the usual in a learned space."""

from detectors.entry import Entry

ENTRIES: tuple[Entry, ...] = (
    Entry(
        "ocgnn",
        f"{__name__}.ocgnn:OcGnn",
        "Nodes outside a sphere that holds the rest",
        "nodes",
        experimental=True,
    ),
    Entry(
        "specae",
        f"{__name__}.specae:SpecAe",
        "Nodes that are rare overall or for their community",
        "nodes",
        experimental=True,
    ),
    Entry(
        "gaan", f"{__name__}.gaan:Gaan", "Nodes and links that a critic takes for made up", "nodes"
    ),
    Entry(
        "aegis",
        f"{__name__}.aegis:Aegis",
        "Nodes whose codes a critic takes for made up",
        "nodes",
        experimental=True,
    ),
)
