"""The labels that stand."""

import numpy as np

from detectors.graph.rows import Rows
from detectors.labels.labels import Labels


class Held(Rows):
    """Each item's latest label, sorted by key.

    Examples
    --------
    >>> held = Held()
    >>> held.update(Labels.of("nodes", ["alice", "bob", "alice", "bob"], [True, True, False, None]))
    >>> held.take().odd, held.size
    (array([False]), 0)
    """

    def __init__(self) -> None:
        super().__init__(key=(np.uint64, ()), odd=(np.bool_, ()))

    def update(self, labels: Labels) -> None:
        """Add, replace or withdraw labels."""
        latest = Labels.joined([self.take(), labels]).latest()
        self.append(key=latest.keys[~latest.withdrawn], odd=latest.odd[~latest.withdrawn])

    def take(self) -> Labels:
        """Give them all, and hold none."""
        labels = Labels(self["key"].copy(), self["odd"].copy())
        self.truncate(0)
        return labels
