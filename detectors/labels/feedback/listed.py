"""Raising the edges of nodes that are labelled odd."""

import numpy as np

from detectors.compiled import Doubles, Flags, Ints, Keys
from detectors.graph.rows import Rows
from detectors.labels.labels import KINDS, Labels, label_keys

_LEAST_SCORE = 11.0  # from here on, the default detector's edges are flagged on any stream


class Listed(Rows):
    """The nodes whose latest label is odd, whether or not they have been seen, sorted by key."""

    def __init__(self) -> None:
        super().__init__(key=(np.uint64, ()), active_us=(np.int64, ()))

    def teach(self, labels: Labels, now_us: int) -> Flags:
        """Add and remove nodes, and say which labels took one off the list."""
        if not len(own := labels[labels.keys & 3 == KINDS.index("nodes")].latest()):
            return np.zeros(len(labels), np.bool_)
        was_listed, stay = self.has(labels.keys), ~np.isin(self["key"], own.keys)
        keys = np.append(self["key"][stay], added := own.keys[own.odd & ~own.withdrawn])
        active_us = np.append(self["active_us"][stay], np.full(len(added), now_us))
        order = np.argsort(keys, kind="stable")
        self._hold(keys[order], active_us[order])
        return was_listed & ~labels.odd

    def has(self, keys: Keys) -> Flags:
        """Whether each label key is listed."""
        return self._find(keys)[1] if self.size else np.zeros(keys.shape, np.bool_)

    def raised(self, ends: Keys, elapsed_us: Doubles, scores: Doubles) -> Doubles:
        """Give the scores with feedback, and note that these nodes are active."""
        if not self.size:
            return scores
        places, is_listed = self._find(label_keys("nodes", ends))
        rows, scores = is_listed.nonzero()[0], scores.copy()
        np.maximum.at(self["active_us"], places[is_listed], elapsed_us[rows].astype(np.int64))
        scores[rows] = _LEAST_SCORE + np.logaddexp(scores[rows], 0)
        return scores

    def fit(self, limit_bytes: int) -> None:
        """Past a limit, drop those that have been idle longest."""
        if self.size and self.size > (most := limit_bytes // self.row_bytes):
            stay = np.sort(np.argsort(-self["active_us"], kind="stable")[:most])
            self._hold(self["key"][stay], self["active_us"][stay])

    def erase(self, until_us: int) -> None:
        """Drop those with no edge or label since a time."""
        stay = self["active_us"] > until_us
        self._hold(self["key"][stay], self["active_us"][stay])

    def _find(self, keys: Keys) -> tuple[Ints, Flags]:
        places = self["key"][:-1].searchsorted(keys)
        return places, self["key"][places] == keys

    def _hold(self, keys: Keys, active_us: Ints) -> None:
        self.truncate(0)
        self.append(key=keys, active_us=active_us)
