"""Past windows as they were scored, so that a late label can be set against them."""

from dataclasses import replace

import numpy as np
import torch

from detectors.compiled import Flags, Ints, Keys
from detectors.labels.held import Held
from detectors.labels.labels import Labels, label_keys
from detectors.state import State, Stateful, nested, part
from detectors.windows.window import Window

_MOST_WINDOWS = 1024
_REPEATS = 3  # a window's relations cost a few steps to derive, so each draw serves several


class Archive(Stateful):
    """Windows, each with its items' labels so far. The oldest without any go first.

    A label holds in each window whose newest snapshot has its item, and in later ones while an
    earlier one is kept.
    """

    saved = ("_labels",)

    def __init__(self, kind: str) -> None:
        self._kind = kind
        self._windows: list[Window] = []
        self._indexes: list[Keys] = []  # each window's newest items, sorted
        self._labels = Held()

    @property
    def nbytes(self) -> int:
        return self._labels.nbytes + sum(each.nbytes for each in self._windows)

    def add(self, window: Window, limit_bytes: int) -> None:
        """Keep a window, and drop others to stay within a limit."""
        self._keep(replace(window))
        if self.nbytes > limit_bytes or len(self._windows) > _MOST_WINDOWS:
            self._fit(limit_bytes)

    def teach(self, labels: Labels) -> Flags:
        """Take in the labels whose items are in some window, and say which those are."""
        known = np.zeros(len(labels), np.bool_)
        for index in self._indexes:
            known |= _find(index, labels.keys) >= 0
        if known.any():
            self._labels.update(labels[known])
        return known

    def lessons(self, count: int, rng: np.random.Generator) -> list[Window]:
        """Draw windows by how many labels they have, each with its ``y`` filled in."""
        weights = np.sqrt(self._counts())
        if not weights.any():
            return []
        some = rng.choice(len(weights), -(-count // _REPEATS), p=weights / weights.sum())
        drawn = np.resize(some, count).tolist()
        filled = {number: self._labelled(self._windows[number]) for number in set(drawn)}
        return [filled[number] for number in drawn]

    def erase(self, until_us: int) -> None:
        """Drop the windows that hold an edge from before a time."""
        self._retain([n for n, each in enumerate(self._windows) if each.oldest_us > until_us])

    def state_views(self) -> State:
        state = super().state_views() | {"windows": np.array(len(self._windows))}
        for number, window in enumerate(self._windows):
            state |= nested(str(number), window.arrays())
        return state

    def load_state_dict(self, state: State) -> None:
        super().load_state_dict(state)
        self._windows, self._indexes = [], []
        for number in range(int(state["windows"])):
            self._keep(Window.from_arrays(part(str(number), state)))

    def _keep(self, window: Window) -> None:
        self._windows.append(window)
        self._indexes.append(np.sort(self._keys(window)[window.newest(self._kind)]))

    def _keys(self, window: Window) -> Keys:
        return label_keys(self._kind, window.item_keys(self._kind))

    def _labelled(self, window: Window) -> Window:
        found = _find(self._labels["key"], self._keys(window))
        y = np.where(found >= 0, self._labels["odd"][found], np.nan)
        return replace(window, y=torch.from_numpy(y).float())

    def _counts(self) -> Ints:
        keys = self._labels["key"]
        return np.array([(_find(index, keys) >= 0).sum() for index in self._indexes], np.int64)

    def _fit(self, limit_bytes: int) -> None:
        """The newest labelled windows may take half the room, and the newest of all the rest."""
        sizes = np.array([each.nbytes for each in self._windows])[::-1]
        shares = np.maximum(sizes / limit_bytes, 1 / _MOST_WINDOWS)
        labelled = self._counts()[::-1] > 0
        labelled &= np.cumsum(shares * labelled) <= 1 / 2
        recent = np.cumsum(shares * ~labelled) <= 7 / 8 - shares[labelled].sum()
        self._retain(np.flatnonzero((labelled | recent)[::-1]).tolist())

    def _retain(self, numbers: list[int]) -> None:
        if len(numbers) < len(self._windows):
            self._windows = [self._windows[number] for number in numbers]
            self._indexes = [self._indexes[number] for number in numbers]
            self.teach(self._labels.take())


def _find(ordered: Keys, keys: Keys) -> Ints:
    if not len(ordered):
        return np.full(len(keys), -1)
    at = ordered.searchsorted(keys).clip(max=len(ordered) - 1)
    return np.where(ordered[at] == keys, at, -1)
