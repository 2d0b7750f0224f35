"""Supervised methods for graphs of several types."""

from detectors.entry import Entry, Flagged, Need


def _entry(name: str, target: str, summary: str, *more: Need, flags: Flagged = "nodes") -> Entry:
    experimental = name == "graphrfi"  # the only public ratings at hand give their labels away
    return Entry(name, f"{__name__}.{target}", summary, flags, ("labels", *more), experimental)


ENTRIES: tuple[Entry, ...] = (
    _entry("gem", "gem:Gem", "Accounts that share devices and times of activity with bad ones"),
    _entry("gas", "gas:Gas", "Bad edges, by their ends and by others of like text", flags="edges"),
    _entry("hmgnn", "hmgnn:Hmgnn", "Bad nodes in a graph of many small components"),
    _entry("gcn-mrf", "gcn_mrf:GcnMrf", "Spammers, by direction and by their peers' verdicts"),
    _entry("graphrfi", "graphrfi:GraphRfi", "Raters whose ratings cannot be predicted", "value"),
    _entry("hacud", "hacud:Hacud", "Bad nodes, by their neighbours' features along meta-paths"),
    _entry("semignn", "semignn:SemiGnn", "Bad nodes from few labels, learning from the graph too"),
    _entry("aa-hgnn", "aa_hgnn:AaHgnn", "Bad nodes, and the nodes whose labels would teach most"),
    _entry("mahinder", "mahinder:Mahinder", "Bad nodes, by the edges' attributes along meta-paths"),
    _entry(
        "mhgnn", "mhgnn:MHgnn", "Bad nodes, by neighbours that several meta-paths reach at once"
    ),
    _entry("care-gnn", "care_gnn:CareGnn", "Fraudsters who hide among honest peers"),
)
