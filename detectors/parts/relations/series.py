"""A number for each snapshot, for each of the steadiest nodes."""

import numpy as np

from detectors.compiled import Doubles, Ints, Keys
from detectors.state import Stateful
from detectors.windows.window import Window

SEATS, LENGTH = 128, 96

_PACE, _NEWCOMER, _LARGEST = 1 / 8, 0.6, 1e100
_ROW = np.dtype(
    [
        *((name, np.int64) for name in ("seat", "seen_us")),
        ("key", np.uint64),
        ("steadiness", np.float64),
        ("has_value", np.bool_),
        *((name, np.float64, (LENGTH,)) for name in ("past", "errors")),
    ]
)


class Series(Stateful):
    """Each node's mean value in the last snapshots, or its count of edges if it came with none.

    A node's steadiness is a moving share of the snapshots that it was in, and a steadier one takes
    its seat. ``rows`` hold each node's ``past``, oldest first and NaN where unknown, and beside it
    room for a forecaster's ``errors``.
    """

    saved = ("rows",)

    def __init__(self) -> None:
        self.rows = np.zeros(0, _ROW)

    def advance(self, window: Window, limit_bytes: int) -> Ints:
        """Add the newest snapshot. Gives each row's node in the window, or -1."""
        ends, age, count = window.edge_index.numpy(), window.age.numpy(), window.num_nodes
        fresh, value = ends[:, age == 0], window.value.numpy()[age == 0].clip(-_LARGEST, _LARGEST)
        edges, known = np.bincount(fresh.ravel(), minlength=count), np.isfinite(value)
        valued = fresh[:, known].ravel()
        readings = np.bincount(valued, minlength=count)
        mean = np.bincount(valued, np.tile(value[known], 2), count) / readings.clip(min=1)

        self._seat(window, edges, readings, min(SEATS, limit_bytes // _ROW.itemsize))
        rows, nodes = self.rows, _places(window, self.rows["key"])
        edges, mean = np.append(edges, 0), np.append(np.where(readings, mean, np.nan), np.nan)
        rows["seen_us"][edges[nodes] > 0] = window.oldest_us
        _push(rows["past"], np.where(rows["has_value"], mean[nodes], edges[nodes]))
        _push(rows["errors"], np.full(len(rows), np.nan))
        return nodes

    def erase(self, until_us: int) -> None:
        """Drop the nodes that were last seen up to a time."""
        self.rows = self.rows[self.rows["seen_us"] > until_us]

    def _seat(self, window: Window, edges: Ints, readings: Ints, seats: int) -> None:
        ends, age, held = window.edge_index.numpy(), window.age.numpy(), self.rows
        is_here = np.isin(held["key"], window.keys[edges > 0])
        held["steadiness"] += _PACE * (is_here - held["steadiness"])
        ages = age.max() + 1
        presence = np.bincount(np.unique(ends * ages + age) // ages) / ages
        waiting = np.flatnonzero((edges > 0) & ~np.isin(window.keys, held["key"]))
        waiting = waiting[np.lexsort((-edges[waiting], -presence[waiting]))[:seats]]
        new = np.zeros(len(waiting), _ROW)
        new["key"], new["steadiness"] = window.keys[waiting], _NEWCOMER * presence[waiting]
        new["has_value"], new["seat"] = readings[waiting] > 0, -1
        new["past"] = new["errors"] = np.nan
        rows = np.concatenate([held, new])
        self.rows = rows = rows[np.argsort(-rows["steadiness"], kind="stable")[:seats]]
        is_new = rows["seat"] < 0
        rows["seat"][is_new] = np.setdiff1d(np.arange(SEATS), rows["seat"])[: is_new.sum()]


def _places(window: Window, keys: Keys) -> Ints:
    near = np.flatnonzero(np.isin(window.keys, keys))
    return np.asarray(((keys[:, None] == window.keys[near]) * (near + 1)).sum(1) - 1)


def _push(rows: Doubles, newest: Doubles) -> None:
    rows[:, :-1], rows[:, -1] = rows[:, 1:], newest
