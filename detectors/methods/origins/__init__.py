"""Methods that rank where an incident began."""

from detectors.entry import Entry

ENTRIES = (
    Entry(
        "gcnsi",
        f"{__name__}.gcnsi:Gcnsi",
        "Where an incident began, by a GCN that learns on simulated spreads",
        "nodes",
        ("incidents",),
        experimental=True,
    ),
)
