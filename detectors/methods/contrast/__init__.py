"""Nodes and groups that disagree with their context."""

from detectors.entry import Entry

ENTRIES: tuple[Entry, ...] = (
    Entry(
        "cola", f"{__name__}.cola:Cola", "Nodes that do not match the subgraph around them", "nodes"
    ),
    Entry("anemone", f"{__name__}.anemone:Anemone", "As cola, at two scales", "nodes"),
    Entry(
        "gccad",
        f"{__name__}.gccad:Gccad",
        "Nodes far from the context of the whole graph",
        "nodes",
        experimental=True,
    ),
)
