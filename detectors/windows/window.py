"""The window: the last few snapshots as one graph, which is all that a window method sees."""

from collections.abc import Callable
from dataclasses import dataclass, field, fields
from typing import Any, Self, TypeVar

import numpy as np
import torch
from torch import Tensor

from detectors.compiled import Ints, Keys
from detectors.state import State

_Derived = TypeVar("_Derived")
_PLAIN = ("keys", "group_keys", "event_keys", "type_keys")


@dataclass(frozen=True, kw_only=True)
class Window:
    """Nodes and groups are numbered from 0. Edges are directed events, in order, with repeats.

    Attributes
    ----------
    x, node_type, keys
        For each node: features, its type's number, and the key that it has in every window.
    edge_index
        Shape ``(2, edges)``.
    edge_x, edge_type
        For each edge: features, ending in its ready-made vector, and its relation's number.
    time, age
        For each edge: seconds since the window's first, and how many snapshots ago it came.
    value
        For each edge: the attribute that is its rating or reading, as given, or NaN.
    group, group_keys
        Each edge's group, or -1; and the key that each group has in every window.
    event_keys, flagged
        For each edge: the key of its event's id, and whether an edge detector flagged it.
    type_keys
        The keys of the node types' names, by number.
    y
        In training, for each item that the method flags: 1, 0, or NaN if it has no label.
    number, oldest_us, now_us
        How many snapshots closed before the newest; the event clock at the first and last edge.

    Examples
    --------
    >>> window = Window.of([[0, 1], [1, 2]], age=[1, 0])
    >>> window.num_nodes, window.newest("nodes")
    (3, array([1, 2]))
    """

    x: Tensor
    node_type: Tensor
    keys: Keys
    edge_index: Tensor
    edge_x: Tensor
    edge_type: Tensor
    time: Tensor
    age: Tensor
    value: Tensor
    group: Tensor
    group_keys: Keys
    event_keys: Keys
    flagged: Tensor
    type_keys: Keys
    y: Tensor
    number: int = 0
    oldest_us: int = 0
    now_us: int = 0
    _derived: dict[Any, Any] = field(default_factory=dict, init=False, repr=False)

    @classmethod
    def of(cls, edge_index: Any, **given: Any) -> Self:
        """Wrap a graph that you hold as arrays. What is not given is uniform or absent."""
        ends = np.asarray(edge_index, np.int64)
        nodes, edges = len(given["x"]) if "x" in given else ends.max() + 1, ends.shape[1]
        groups = int(np.max(np.asarray(given.get("group", -1)))) + 1
        usual: dict[str, Any] = {
            "edge_index": ends,
            "x": np.ones((nodes, 1), np.float32),
            "node_type": np.zeros(nodes, np.int64),
            "edge_x": np.ones((edges, 1), np.float32),
            "edge_type": np.zeros(edges, np.int64),
            "time": np.arange(edges, dtype=np.float64),
            "age": np.zeros(edges, np.int64),
            "value": np.full(edges, np.nan),
            "group": np.full(edges, -1),
            "flagged": np.zeros(edges, np.bool_),
            "y": np.zeros(0, np.float32),
        }
        for name, count in zip(_PLAIN, (nodes, groups, edges, 0), strict=True):
            usual[name] = np.arange(count, dtype=np.uint64)
        cast = {name: np.asarray(given.pop(name, each), each.dtype) for name, each in usual.items()}
        return cls(**_wrapped(cast), **given)

    @classmethod
    def from_arrays(cls, state: State) -> Self:
        """The reverse of :meth:`arrays`, with copies."""
        return cls(**_wrapped({name: np.array(array) for name, array in state.items()}))

    def arrays(self) -> State:
        """Every field as an array, uncopied."""
        return {own.name: np.asarray(getattr(self, own.name)) for own in fields(self) if own.init}

    @property
    def nbytes(self) -> int:
        """The memory of its fields."""
        return sum(getattr(each, "nbytes", 0) for each in vars(self).values())

    @property
    def num_nodes(self) -> int:
        """How many nodes it has."""
        return len(self.x)

    @property
    def num_edges(self) -> int:
        """How many edges it has."""
        return len(self.time)

    @property
    def num_groups(self) -> int:
        """How many groups it has."""
        return len(self.group_keys)

    def derived(self, derive: Callable[..., _Derived], *arguments: Any) -> _Derived:
        """``derive(window, *arguments)``, computed once however many training steps ask."""
        if (key := (derive, *arguments)) not in self._derived:
            self._derived[key] = derive(self, *arguments)
        found: _Derived = self._derived[key]
        return found

    def item_keys(self, flags: str) -> Keys:
        """The keys of its nodes, its groups, or else its edges' events."""
        return {"nodes": self.keys, "groups": self.group_keys}.get(flags, self.event_keys)

    def newest(self, flags: str) -> Ints:
        """The nodes, groups or edges of the newest snapshot, which are the ones to report on."""
        fresh = self.age.numpy() == 0
        if flags == "snapshots":
            return np.zeros(1, np.int64)
        if flags == "nodes":
            return np.flatnonzero(np.bincount(self.edge_index.numpy()[:, fresh].ravel()))
        if flags == "groups":
            return np.flatnonzero(np.bincount(self.group.numpy()[fresh] + 1)[1:])
        return np.flatnonzero(fresh)


def _wrapped(arrays: State) -> dict[str, Any]:
    return {
        name: each if name in _PLAIN else torch.from_numpy(each) if each.ndim else each.item()
        for name, each in arrays.items()
    }
