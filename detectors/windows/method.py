"""A window method as a network, and the one driver that trains and reads all of them."""

from abc import ABC, abstractmethod
from dataclasses import replace
from typing import ClassVar

import numpy as np
import torch
from torch import Tensor, nn

from detectors.compiled import Doubles, Flags
from detectors.contract import Options, Status
from detectors.entry import Flagged
from detectors.heap import give_back, map_large_arrays
from detectors.labels.archive import Archive
from detectors.labels.labels import Labels
from detectors.learning.learner import Learner, repeatable, seeded
from detectors.state import State, nested, part
from detectors.windows.contract import Findings, Shape, WindowDetector
from detectors.windows.window import Window

Rng = np.random.Generator

_LARGE_NODES = 50_000


class Method(nn.Module, ABC):
    """A network with a loss and a score. It is built as ``method(shape, options)``.

    All that it remembers is in parameters and buffers of a fixed shape, and all that it draws
    comes from the ``rng`` that it is given. :class:`WindowDetector` explains ``flags``, ``span``,
    ``code_width`` and ``ranks``.
    """

    flags: ClassVar[Flagged] = "nodes"
    span: ClassVar[int | None] = 3
    code_width: ClassVar[int] = 0
    ranks: ClassVar[bool] = False

    supervised: ClassVar[bool] = False
    """Whether it trains on past windows with labels in ``y``, rather than on each new one."""

    relative: ClassVar[bool] = True
    """Whether scores are set against their window's median, since training moves their scale."""

    first_steps: ClassVar[int] = 100
    steps: ClassVar[int] = 5
    """Training steps before the first score, and after each later one."""

    rate: ClassVar[float] = 5e-3
    penalty: ClassVar[float] = 0.0

    def __init__(self, shape: Shape, options: Options) -> None:
        super().__init__()

    @abstractmethod
    def loss(self, window: Window, rng: Rng) -> Tensor:
        """What one training step lowers. A step is skipped if this is not finite."""

    @abstractmethod
    def score(self, window: Window, rng: Rng) -> Tensor | Findings:
        """A score for every item of the window."""

    def erase(self, until_us: int) -> None:
        """Clear what its buffers hold of windows that began up to a time."""


class Supervised(Method):
    """A method that learns from labels. Its scores are log odds."""

    supervised, relative, steps = True, False, 10


class Trainer(WindowDetector):
    """Drives a :class:`Method`. The first window is learned before it is scored, later ones after.

    A supervised method has no findings until it has had a label.
    """

    saved = ("_steps", "_unsettled", "_archive")

    def __init__(self, kind: type[Method], options: Options | None = None) -> None:
        super().__init__(options)
        self.kind, self.flags, self.span = kind, kind.flags, kind.span
        self.code_width, self.ranks = kind.code_width, kind.ranks
        self.supervised = kind.supervised
        self._steps, self._unsettled, self._archive = 0, False, Archive(kind.flags)
        self._learner: Learner | None = None

    def prepare(self, shape: Shape) -> None:
        with seeded(self.options.seed):
            self.network = self.kind(shape, self.options)
        self._learner = Learner(self.network, rate=self.kind.rate, penalty=self.kind.penalty)
        self._steps, self._unsettled, self._archive = 0, False, Archive(self.flags)

    @repeatable()
    def score_and_learn(self, window: Window) -> Findings:
        rng, is_first = self._rng(window.number), not self._steps
        if is_first:
            self.learn(self._lessons(window, self.kind.first_steps, rng), rng)
        findings = self.score(window, rng)
        if not self._steps:
            findings = Findings(np.full(len(findings.score), np.nan))
        if self.kind.supervised:
            self._archive.add(window, self.limit_bytes)
        if not is_first:
            self.learn(self._lessons(window, self.kind.steps, rng), rng)
        return findings

    @repeatable()
    def learn(self, windows: list[Window], rng: Rng) -> None:
        """Take one step on each window."""
        assert self._learner, "prepare comes first"
        self.network.train()
        for window in windows:
            _make_room(window)
            if (loss := self.network.loss(window, rng)).requires_grad and loss.isfinite():
                self._learner.step(loss)
                self._steps += 1

    @repeatable()
    def score(self, window: Window, rng: Rng) -> Findings:
        """Score a window with the weights as they are."""
        _make_room(window)
        with torch.no_grad():
            found = self.network.eval().score(window, rng)
        found = found if isinstance(found, Findings) else Findings(found.double().numpy())
        return replace(found, score=relative(found.score)) if self.kind.relative else found

    def teach(self, labels: Labels) -> Flags:
        known = self._archive.teach(labels)
        self._unsettled |= bool(known.any())
        return known

    def settle(self) -> None:
        if self._unsettled:
            self._unsettled, rng = False, self._rng(0)
            self.learn(self._archive.lessons(self.kind.first_steps, rng), rng)

    def erase(self, until_us: int) -> None:
        self._archive.erase(until_us)
        if self._learner:
            self.network.erase(until_us)

    def status(self) -> Status:
        loss = self._learner.loss if self._learner else np.nan
        return Status(warmup=min(self._steps, 1), snapshots=0, loss=loss)

    @property
    def nbytes(self) -> int:
        return super().nbytes + (self._learner.nbytes if self._learner else 0)

    def state_views(self) -> State:
        learned = self._learner.state_views() if self._learner else {}
        return super().state_views() | nested("_learner", learned)

    def load_state_dict(self, state: State) -> None:
        super().load_state_dict(state)
        if self._learner and (learned := part("_learner", state)):
            self._learner.load_state_dict(learned)

    def _rng(self, number: int) -> Rng:
        return np.random.default_rng([self.options.seed, number, self._steps])

    def _lessons(self, window: Window, count: int, rng: Rng) -> list[Window]:
        return self._archive.lessons(count, rng) if self.kind.supervised else [window] * count


def _make_room(window: Window) -> None:
    """glibc is slow to reuse what torch frees, so steps on a large window would swell the heap."""
    if window.num_nodes > _LARGE_NODES:
        map_large_arrays()
        give_back()


def relative(scores: Doubles) -> Doubles:
    """Scores less their median, in units of their mean distance from it.

    Examples
    --------
    >>> relative(np.array([10.0, 20.0, 20.0, 50.0]))
    array([-1.,  0.,  0.,  3.])
    """
    if not (known := np.isfinite(scores)).any():
        return scores
    off: Doubles = scores - np.median(scores[known])
    return off / max(float(np.abs(off[known]).mean()), 1e-6)
