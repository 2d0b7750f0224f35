"""Groups, snapshots and series that break with their past."""

from detectors.entry import Entry

ENTRIES: tuple[Entry, ...] = (
    Entry(
        "deepsphere",
        "detectors.methods.sequences.deepsphere:DeepSphere",
        "Snapshots unlike the earlier ones, with the edges responsible",
        flags="snapshots",
        experimental=True,
    ),
    Entry(
        "ucd",
        "detectors.methods.sequences.ucd:Ucd",
        "Threads with an unusual content, pace or owner",
        flags="groups",
        needs=("group",),
        experimental=True,
    ),
    Entry(
        "gepc",
        "detectors.methods.sequences.gepc:Gepc",
        "Short sequences of poses that fit no usual movement",
        flags="groups",
        needs=("group",),
        experimental=True,
    ),
    Entry(
        "hagne",
        "detectors.methods.sequences.hagne:Hagne",
        "Nodes whose behaviour graph matches no recent one",
        flags="nodes",
        experimental=True,
    ),
    Entry(
        "gdn",
        "detectors.methods.sequences.gdn:Gdn",
        "Nodes whose count or reading misses its forecast, which is published too",
        flags="nodes",
    ),
)
