"""Supervised methods for few or noisy labels."""

from detectors.entry import Entry

ENTRIES = (
    Entry(
        "meta-gdn",
        f"{__name__}.meta_gdn:MetaGdn",
        "Nodes like a few labelled ones, adapting from window to window",
        "nodes",
        ("labels",),
    ),
    Entry(
        "gal",
        f"{__name__}.gal:Gal",
        "Nodes like the labelled and the flagged ones, by a margin loss",
        "nodes",
        ("labels",),
    ),
    Entry(
        "noise-cleaner",
        f"{__name__}.noise_cleaner:NoiseCleaner",
        "Groups, and their odd parts, from labels on whole groups",
        "groups",
        ("group", "labels"),
        experimental=True,
    ),
)
