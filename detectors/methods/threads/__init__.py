"""Supervised methods for threads and cascades."""

from detectors.entry import Entry

ENTRIES = (
    Entry(
        "bi-gcn",
        f"{__name__}.bi_gcn:BiGcn",
        "Threads, by a GCN down their trees and another up them",
        "groups",
        ("group", "labels"),
        experimental=True,
    ),
    Entry(
        "gcan",
        f"{__name__}.gcan:Gcan",
        "Posts, by the likeness and order of their first sharers",
        "groups",
        ("group", "labels"),
        experimental=True,
    ),
    Entry(
        "tpc-gcn",
        f"{__name__}.tpc_gcn:TpcGcn",
        "Posts, by their comments and the other posts of their topic",
        "groups",
        ("group", "labels"),
        experimental=True,
    ),
    Entry(
        "tgbully",
        f"{__name__}.tgbully:TgBully",
        "Threads in which like comments come close together",
        "groups",
        ("group", "labels"),
        experimental=True,
    ),
)
