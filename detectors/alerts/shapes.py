"""Naming an incident: its shape, its severity, and a line that sums it up."""

from detectors.alerts.alert import Party, Severity, Shape, duration, some
from detectors.alerts.budget import OVERWHELMING

_MAIN_SHARE, _WIDESPREAD, _THIN = 0.6, 50, 1.25


def shape(
    nodes: list[Party],
    pairs: list[tuple[str, str]],
    edges: int,
    repeats: int,
    suspects: int,
    hops: int,
) -> Shape:
    """Tell the shape from main nodes and pairs, and the edges in all, on one pair and on paths.

    Examples
    --------
    >>> shape([Party(id="a", role="dst", edges=60, peers=20)], [], 60, 3, 1, 0)
    'fan_in'
    """
    main = nodes[0]
    if hops >= max(edges / 2, 2) and main.peers <= 2:
        return "path"
    if repeats >= 0.45 * edges:  # about half, since a pair that answers splits its edges in two
        return "edge"
    if main.edges >= _MAIN_SHARE * edges:
        return "fan_out" if main.role == "src" else "fan_in"
    if sum(node.edges for node in nodes if node.id == main.id) >= _MAIN_SHARE * edges:
        return "node"
    if suspects >= _WIDESPREAD:
        return "snapshot"
    is_thin = len({*map(frozenset, pairs)}) <= _THIN * len({end for pair in pairs for end in pair})
    is_chain = is_thin and sum(node.peers for node in nodes) < 2 * len(nodes)
    return "path" if is_chain else "dense_group"


def severity(evidence: float) -> Severity:
    """Grade the evidence. ``critical`` is what no budget holds back."""
    if evidence >= OVERWHELMING / 2:
        return "critical" if evidence >= OVERWHELMING else "high"
    return "medium" if evidence >= OVERWHELMING / 4 else "low"


def summarise(nodes: list[Party], edges: int, duration_s: float) -> str:
    """Say in one line what happened, by the main node's part in it.

    Examples
    --------
    >>> summarise([Party(id="10.0.0.5", role="src", edges=215, peers=212)], 215, 180)
    '10.0.0.5 sent 215 odd edges to 212 peers in 3 min'
    """
    main = nodes[0]
    verb, side = ("sent", "to") if main.role == "src" else ("received", "from")
    line = f"{main.id} {verb} {some(main.edges, 'odd edge')} {side} {some(main.peers, 'peer')}"
    if edges > main.edges:
        line += f", and linked nodes had {edges - main.edges:,} more,"
    return f"{line} in {duration(duration_s)}"
