"""A detector whose scores show exactly which labels it has had, and when."""

import numpy as np

from detectors import registry
from detectors.contract import EdgeDetector, Status
from detectors.entry import Entry
from detectors.graph.rows import Rows
from detectors.labels.labels import label_keys

NAME = "pupil"


class Pupil(EdgeDetector):
    """Its score counts the labels of known items: 1 if odd, 1,000 if not, a million if undone."""

    saved = ("_seen", "_score")

    def __init__(self, options=None):
        super().__init__(options)
        self._seen, self._score = Rows(key=(np.uint64, ())), 0

    def score_and_learn(self, batch):
        self._seen.append(key=label_keys("edges", batch.event_keys()))
        self._seen.append(key=label_keys("nodes", batch.ends.ravel()))
        return np.full(len(batch), float(self._score))

    def teach(self, labels):
        known = np.isin(labels.keys, self._seen["key"])
        worth = np.where(labels.withdrawn, 10**6, np.where(labels.odd, 1, 1000))
        self._score += int(worth[known].sum())
        return known

    def status(self):
        return Status(warmup=1, snapshots=0)


def enrol(monkeypatch):
    monkeypatch.setitem(registry.plugins(), NAME, Entry(NAME, f"{__name__}:Pupil", ""))
