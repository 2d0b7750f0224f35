"""Nodes that an autoencoder cannot rebuild."""

from detectors.entry import Entry

ENTRIES: tuple[Entry, ...] = (
    Entry(
        "dominant",
        f"{__name__}.dominant:Dominant",
        "Nodes whose links or features a GCN cannot rebuild",
        "nodes",
    ),
    Entry(
        "deepad",
        f"{__name__}.deepad:DeepAd",
        "Nodes whose links join unlike parts of the graph",
        "nodes",
    ),
    Entry(
        "done",
        f"{__name__}.done:Done",
        "Nodes with odd links, odd features, or the two at odds",
        "nodes",
    ),
    Entry(
        "adone",
        f"{__name__}.adone:AdOne",
        "As done, with a critic to align links and features",
        "nodes",
    ),
)
