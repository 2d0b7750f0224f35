"""Edges and paths that the graph makes unlikely."""

from detectors.entry import Entry

ENTRIES: tuple[Entry, ...] = (
    Entry(
        "aane",
        "detectors.methods.plausibility.aane:Aane",
        "Unlikely contacts, by a graph autoencoder that sets suspect links aside",
        experimental=True,
    ),
    Entry(
        "arga",
        "detectors.methods.plausibility.arga:Arga",
        "Unlikely contacts, by a graph autoencoder with an adversarial prior",
        experimental=True,
    ),
    Entry(
        "aehe",
        "detectors.methods.plausibility.aehe:Aehe",
        "Paths of three nodes that do not belong together",
        flags="paths",
        experimental=True,
    ),
)
