"""Beliefs that spread over the graph."""

from detectors.entry import Entry

ENTRIES: tuple[Entry, ...] = (
    Entry(
        "rev2",
        "detectors.methods.propagation.rev2:Rev2",
        "Raters who disagree with the fair ones",
        flags="nodes",
        needs=("value",),
        experimental=True,
    ),
    Entry(
        "fraudeagle",
        "detectors.methods.propagation.fraudeagle:FraudEagle",
        "Raters who praise bad items and run down good ones, by belief propagation",
        flags="nodes",
        needs=("value",),
        experimental=True,
    ),
)
