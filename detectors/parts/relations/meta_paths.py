"""Neighbours by way of other nodes: meta-paths, and metagraphs, in which several hold at once.

A step leads to a node's latest 8 peers, and a node keeps 16 instances of a path, so a hub costs
no more than any other node.
"""

import logging
from functools import cache, reduce
from itertools import combinations

import torch
from torch import Tensor

from detectors.graph.batch import type_keys
from detectors.graph.meta_paths import parsed
from detectors.parts.relations.sequences import padded
from detectors.parts.relations.typed import Relation, Relations, contacts, latest
from detectors.windows.contract import TYPES
from detectors.windows.window import Window

Path = tuple[int, ...]
"""The type that it starts from, and then each step: to a type, or as below."""

OUT, IN, ANY = range(TYPES, TYPES + 3)
"""Steps along an edge that was sent, along one that was received, and along any."""

_Graph = tuple[Path, ...]
_MOST_PEERS, _MOST_INSTANCES = 8, 16
_TO, _FROM, _SAME_TARGET, _SAME_SOURCE = (ANY, OUT), (ANY, IN), (ANY, OUT, IN), (ANY, IN, OUT)
_UNTYPED: list[_Graph] = [(_TO,), (_FROM,), (_SAME_TARGET,), (_SAME_SOURCE,)]
_UNTYPED += [(_TO, _FROM), (_SAME_TARGET, _SAME_SOURCE)]
_TYPED: list[_Graph] = [(p,) for kind in range(TYPES) for p in ((ANY, kind), (ANY, kind, ANY))]
_TYPED += [((ANY, one, ANY), (ANY, other, ANY)) for one, other in combinations(range(4), 2)]

PATHS = len(_UNTYPED) + len(_TYPED)
"""Meta-paths and metagraphs are numbered below this."""


def paths(window: Window, given: tuple[str, ...]) -> dict[int, Path]:
    """The meta-paths that have an instance, by number. A metagraph gives each of its own.

    With none given, they lead to each type of neighbour and through it. In a graph without
    types they lead to a node's targets, its sources, and the nodes that share either.
    """
    graphs = window.derived(_chosen, tuple(given), False)
    return {number: path for number, (path,) in graphs.items() if len(instances(window, path)[0])}


def instances(window: Window, path: Path) -> tuple[Tensor, Tensor]:
    """The nodes and the edges of a path's instances, a row for each, sorted by first node."""
    return window.derived(_instances, path)


def meta_paths(window: Window, given: tuple[str, ...]) -> Relations:
    """The nodes that each of :func:`paths` leads to.

    Examples
    --------
    >>> shared = meta_paths(Window.of([[0, 1], [2, 2]]), ())[2]
    >>> shared.node, shared.peer
    (tensor([0, 1]), tensor([1, 0]))
    """
    return {number: window.derived(_reached, each) for number, each in paths(window, given).items()}


def metagraphs(window: Window, given: tuple[str, ...]) -> Relations:
    """The same, but only where all of a metagraph's paths lead.

    With none given, they are the usual meta-paths and some pairs of those.
    """
    graphs = window.derived(_chosen, tuple(given), True)
    found = {number: window.derived(_reached_by_all, each) for number, each in graphs.items()}
    return {number: each for number, each in found.items() if len(each.node)}


def _chosen(window: Window, given: tuple[str, ...], joined: bool) -> dict[int, _Graph]:
    if given and window.type_keys.any():
        return _named(window, given, joined)
    typed = bool(window.node_type.any())
    usual = enumerate(_TYPED, len(_UNTYPED)) if typed else enumerate(_UNTYPED)
    met = {OUT, IN, ANY, *window.node_type.unique().tolist()}
    return {
        number: graph
        for number, graph in usual
        if (joined or len(graph) == 1) and all(met.issuperset(path) for path in graph)
    }


def _named(window: Window, given: tuple[str, ...], joined: bool) -> dict[int, _Graph]:
    graphs = parsed(given)
    graphs = graphs if joined else tuple(dict.fromkeys((p,) for each in graphs for p in each))
    numbers = {key: number for number, key in enumerate(window.type_keys.tolist())}
    names = {name for graph in graphs for path in graph for name in path}
    types = {name: numbers.get(int(type_keys(name, 1)[0]), -1) for name in sorted(names)}
    if unknown := ", ".join(name for name, number in types.items() if number < 0):
        _warn_once(unknown)
    return {
        number: tuple(tuple(types[name] for name in path) for path in graph)
        for number, graph in enumerate(graphs)
        if all(types[name] >= 0 for path in graph for name in path)
    }


@cache
def _warn_once(names: str) -> None:
    logging.getLogger(__name__).warning(
        f"meta_paths through {names} are left out while none of the stream's first {TYPES} node "
        "types has such a name; check the spelling"
    )


def _along(window: Window, step: int) -> Tensor:
    every = contacts(window)
    if step in (OUT, IN):
        return every[:, every[3] == (step == IN)]
    return every if step == ANY else every[:, window.node_type[every[1]] == step]


def _step(window: Window, step: int) -> tuple[Tensor, Tensor]:
    """The contacts along a step, and which of them each node may take."""
    along = _along(window, step)
    return along, latest(along[0], along[1], window.num_nodes, _MOST_PEERS)


def _instances(window: Window, path: Path) -> tuple[Tensor, Tensor]:
    if len(path) == 1:
        nodes = ((window.node_type == path[0]) | (path[0] == ANY)).nonzero()
        return nodes, nodes[:, :0]
    (nodes, edges), (along, choices) = instances(window, path[:-1]), window.derived(_step, path[-1])
    # Every instance takes its first choice before any takes its second, so no peer crowds out all.
    choice, row = (choices[nodes[:, -1]] >= 0).T.nonzero().T
    _, peer, edge, _ = along[:, choices[nodes[row, -1], choice]]
    first = nodes[row, 0]
    kept = padded(first.where(first != peer, -1), window.num_nodes, _MOST_INSTANCES, first=True)
    row, peer, edge = row[kept := kept[kept >= 0]], peer[kept, None], edge[kept, None]
    return torch.cat([nodes[row], peer], dim=1), torch.cat([edges[row], edge], dim=1)


def _reached(window: Window, path: Path) -> Relation:
    nodes, _ = instances(window, path)
    return Relation.of(nodes[:, 0], nodes[:, -1], window.num_nodes)


def _reached_by_all(window: Window, graph: _Graph) -> Relation:
    if len(graph) == 1:
        return window.derived(_reached, graph[0])
    ends = torch.cat([instances(window, path)[0][:, [0, -1]] for path in graph])
    some = Relation.of(ends[:, 0], ends[:, 1], window.num_nodes)
    return reduce(lambda pairs, path: _joined_by(window, path, pairs), graph, some)


def _joined_by(window: Window, path: Path, pairs: Relation) -> Relation:
    """The pairs that a path joins. Its last step has no cap, so that a hub hides no pair."""
    count, nodes = window.num_nodes, instances(window, path[:-1])[0]
    before, along = Relation.of(nodes[:, 0], nodes[:, -1], count), _along(window, path[-1])
    starts = torch.searchsorted(before.node, pairs.node)
    sizes = torch.searchsorted(before.node, pairs.node, right=True) - starts
    pair = torch.repeat_interleave(sizes)
    place = torch.arange(len(pair)) - (sizes.cumsum(0) - sizes)[pair]
    via = before.peer[starts[pair] + place]
    kept = pair[torch.isin(via * count + pairs.peer[pair], along[0] * count + along[1])].unique()
    return Relation(pairs.node[kept], pairs.peer[kept], count)
