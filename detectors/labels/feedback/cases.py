"""The labelled edges, which outlive their rows in the store."""

import numpy as np

from detectors.compiled import Bytes, Doubles, Flags, Floats, Records
from detectors.graph.clock import US
from detectors.labels.feedback.store import ROW, Store
from detectors.labels.feedback.traits import nearness
from detectors.labels.labels import Labels
from detectors.state import Stateful

CASE = np.dtype([("label", "u8"), ("y", "f4"), *ROW.descr])
"""A stored edge with its label's key, and ``y``: 1 if confirmed, 0 if cleared, NaN if withdrawn."""

MOST_CASES = 1024

_NEAR = 11.0
_FOUND_SCORE, _MANY_SOURCES, _LEAST_NEED, _WIDESPREAD_NEED = 7.0, 20, 1 / 8, 3 / 4


class Cases(Stateful):
    """The latest labelled edges of each class, in their labels' order of arrival."""

    saved = ("rows",)

    def __init__(self) -> None:
        self.rows: Records = np.empty(0, CASE)

    def teach(self, labels: Labels, store: Store) -> Flags:
        """Join labels to their edges, and say which had any."""
        if not len(labels):
            return np.zeros(0, np.bool_)
        last = labels.latest_rows()
        y = np.where(labels.withdrawn, np.nan, labels.odd)
        arrived = np.sort(last)
        owners, edges = store.find(labels.keys[arrived])
        found = np.empty(len(edges), CASE)
        _bytes(found)[:, -ROW.itemsize :] = _bytes(edges)
        found["label"], found["y"] = labels.keys[arrived[owners]], y[arrived[owners]]
        # A label whose edges have left the store can still be changed.
        keys, is_found = labels.keys[last], np.zeros(len(last), np.bool_)
        is_found[keys.searchsorted(found["label"])] = True
        at = keys[:-1].searchsorted(self.rows["label"])
        changed = keys[at] == self.rows["label"]
        self.rows["y"][changed] = y[last[at[changed]]]
        kept = _bytes(self.rows)[~(changed & is_found[at])]
        self.rows = np.append(kept, _bytes(found)).view(CASE)
        is_found[at[changed]] = True
        return is_found[keys.searchsorted(labels.keys)]

    def fit(self, limit_bytes: int) -> None:
        """Drop the withdrawn, and the oldest of a class past its share."""
        most = min(limit_bytes // CASE.itemsize, MOST_CASES) // 2
        kept = [np.flatnonzero(self.rows["y"] == y)[::-1][:most] for y in (0, 1)]
        self.rows = self.rows.take(np.sort(np.concatenate(kept)))

    def erase(self, until_us: int) -> None:
        """Drop the edges up to a time."""
        self.rows = self.rows[self.rows["second"] > until_us // US]

    def shares(self) -> Doubles:
        """Each edge's share of its label, which is 1 unless that is of a node or a group."""
        _, label, edges = np.unique(self.rows["label"], return_inverse=True, return_counts=True)
        return 1 / edges[label]

    def need(self) -> float:
        """Up to 1: how much the confirmed kind needs raising, which lowers other kinds.

        It hardly does if it scored high anyway, and came from only a few sources.
        """
        confirmed = self.rows[self.rows["y"] == 1]
        missed = np.count_nonzero(confirmed["score"] < _FOUND_SCORE) / max(len(confirmed), 1)
        widespread = min(len(np.unique(confirmed["src"])) / _MANY_SOURCES, _WIDESPREAD_NEED)
        return max(float(missed), widespread, _LEAST_NEED)

    def agreement(self, standard: Floats) -> Doubles:
        """How far the labels of the edges most like each, itself among them, agree with its own."""
        votes, y = nearness(standard, standard, _NEAR) * self.shares(), self.rows["y"]
        found: Doubles = (votes * (y[:, None] == y)).sum(axis=1) / votes.sum(axis=1)
        return found


def _bytes(rows: Records) -> Bytes:
    """Records are copied many times faster as these."""
    return rows.view(np.uint8).reshape(-1, rows.itemsize)
