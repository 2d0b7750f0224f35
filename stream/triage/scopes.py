"""Which alerts a mute covers: repeats of a benign incident, or those of known nodes."""

from collections.abc import Callable, Iterable
from contextlib import suppress
from ipaddress import IPv4Network, IPv6Network, ip_address
from typing import Annotated, Self

import msgspec
import polars as pl

from detectors.alerts.alert import Alert, Party, Shape, some
from stream.ingest.mapping.pseudonyms import pseudonyms
from stream.settings import Settings
from stream.settings.console import network
from stream.triage.index import Incident, Step, quoted

# An open incident may have grown several times over since its latest alert.
_ROOM_ENDED, _ROOM_OPEN, _LEAST_EDGES = 2, 6, 20
_FORMING_EDGES = 8
_FANS = {"fan_out": "src", "fan_in": "dst"}
_MOST_NODES, _NODES_SHOWN = 200, 5


class Scope(msgspec.Struct, kw_only=True, frozen=True, forbid_unknown_fields=True):
    """Incidents of one shape, at some nodes of one graph, up to a size.

    Attributes
    ----------
    forming_edges
        Up to this size any shape is covered, since an incident opens before it has taken shape.
    """

    graph: str | None = None
    shape: Shape
    nodes: Annotated[list[str], msgspec.Meta(min_length=1, max_length=_MOST_NODES)]
    max_edges: int
    forming_edges: int = _FORMING_EDGES

    @classmethod
    def of(cls, incident: Incident, step: Step) -> Self:
        """The repeats of an incident, as one of its alerts gave it."""
        nodes, forming_edges = list(step.nodes), _FORMING_EDGES
        alert = incident.alert()
        if step.shape in ("dense_group", "path", "group", "snapshot"):
            nodes += quoted(alert)
        elif step.shape == "edge":
            nodes += (end for pair in alert.pairs if nodes[0] in pair for end in pair)
        if step.shape not in ("edge", *_FANS):  # it begins as one node's part in it
            forming_edges = max(2 * alert.nodes[0].edges, forming_edges)
        room = _ROOM_OPEN if step.status in ("opened", "updated") else _ROOM_ENDED
        max_edges = max(room * step.edges, _LEAST_EDGES)
        return cls(
            graph=incident.graph,
            shape=step.shape,
            nodes=list(dict.fromkeys(nodes))[:_MOST_NODES],
            max_edges=max_edges,
            forming_edges=min(forming_edges, max_edges),
        )

    def covers(self, alert: Alert) -> bool:
        """Whether an alert is such a repeat."""
        main = alert.nodes[0]
        if alert.graph != self.graph or alert.edges > self.max_edges or main.id not in self.nodes:
            return False
        if alert.shape != self.shape and alert.edges > self.forming_edges:
            return False
        if _FANS.get(self.shape, main.role) != main.role:
            return False
        own = [pair for pair in alert.pairs if main.id in pair]
        if self.shape == "edge" and own and not any({*pair} <= {*self.nodes} for pair in own):
            return False
        return all(party.id in self.nodes for party in _main(alert))

    def __str__(self) -> str:
        nodes = ", ".join(self.nodes[:_NODES_SHOWN])
        more = f" and {rest} more" if (rest := len(self.nodes) - _NODES_SHOWN) > 0 else ""
        graph = f" in {self.graph}" if self.graph else ""
        size = some(self.max_edges, "odd edge")
        return f"{self.shape} incidents at {nodes}{more}{graph}, of up to {size}"


class Known:
    """Nodes and address ranges whose alerts are always muted, at either end and of any size.

    Examples
    --------
    >>> known = Known(["scanner", "10.9.0.0/16"])
    >>> [node in known for node in ("scanner", "10.9.3.4", "::ffff:10.9.3.4", "10.8.0.1")]
    [True, True, True, False]
    """

    def __init__(self, entries: Iterable[str]) -> None:
        self._ids = set(entries)
        self._ranges: list[IPv4Network | IPv6Network] = list(filter(None, map(network, self._ids)))

    def __contains__(self, node: str) -> bool:
        if node in self._ids:
            return True
        with suppress(ValueError):
            given = ip_address(node)
            forms = given, getattr(given, "ipv4_mapped", None) or given
            return any(form in each for each in self._ranges for form in forms)
        return False

    def covers(self, alert: Alert) -> bool:
        """Whether each of an alert's main nodes is known, or has odd edges with known ones only."""
        return all(party.id in self or self._is_peer(party, alert) for party in _main(alert))

    def _is_peer(self, party: Party, alert: Alert) -> bool:
        end = party.role == "dst"
        oddest = [(str(each.get("src")), str(each.get("dst"))) for each in alert.samples]
        peers = [pair[not end] for pair in alert.pairs + oddest if pair[end] == party.id]
        return bool(peers) and all(peer in self for peer in peers)


def known_mute(settings: Settings) -> Callable[[Alert], bool]:
    """The mute of the ``--mute`` setting, for a pipeline or for a slot's graphs."""
    entries, key = pl.Series(settings.mute, dtype=pl.String), settings.pseudonym_key
    return Known(pseudonyms(entries, key) if key else entries).covers


def _main(alert: Alert) -> list[Party]:
    """Its main nodes, less those that only lie on a path to one."""
    return alert.nodes[:1] + [party for party in alert.nodes[1:] if party.edges > 1]
