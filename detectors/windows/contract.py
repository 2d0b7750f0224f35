"""What every window detector promises."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

import numpy as np

from detectors.compiled import Doubles, Flags, Floats, Ints
from detectors.contract import Options, Status
from detectors.entry import Flagged
from detectors.labels.labels import Labels
from detectors.state import Stateful

if TYPE_CHECKING:
    from detectors.windows.window import Window

TYPES = 8
"""Node types, and relations, are numbered below this. Any more share the last number."""


@dataclass(frozen=True, slots=True)
class Shape:
    """The widths of a window's features, and of the ready-made vector that ends an edge's."""

    node_width: int
    edge_width: int = 1
    vector_width: int = 0


@dataclass(frozen=True, slots=True)
class Findings:
    """A score for every node, edge or group of a window, or one for its newest snapshot.

    Attributes
    ----------
    score
        Higher is odder, and NaN is no finding. Calibration expects a tail no heavier than an
        exponential one, so give the log of an error.
    parts
        Other numbers for each, by name, which are published beside the score.
    related
        Shape ``(items, most)``: the edges that make each odd, padded with -1, if not all its own.
    codes
        Shape ``(nodes, 2, width)``. With these, a later edge is scored on arrival, as the dot
        product of its source's first code and its target's second.
    whole
        Whether to report on items that the newest snapshot lacks, as when silence can be odd.
    """

    score: Doubles
    parts: Mapping[str, Doubles] = field(default_factory=dict)
    related: Ints | None = None
    codes: Floats | None = None
    whole: bool = False


class WindowDetector(Stateful, ABC):
    """Scores a window when its newest snapshot closes, and then learns from it.

    The findings depend only on that window, earlier ones, and the labels so far. They are the
    same across a save and restore, and state is bounded. The work is done on another thread, so
    it must draw on no generator but its own.
    """

    flags: Flagged = "nodes"
    """What it scores. A path is scored at its last edge."""

    span: int | None = 3
    """How many snapshots a window holds. With none, it holds the newest one's groups, whole."""

    code_width = 0
    """The width of :attr:`Findings.codes`, if it gives them."""

    ranks = False
    """Whether it ranks a whole window's nodes as the origins of incidents, and flags none."""

    supervised = False
    """Whether it learns from labels. Its scores are then log odds, as if half were odd."""

    version = "1"
    """Names the model behind the scores."""

    limit_bytes = 10**8
    """Bounds its state. This is set before each window."""

    def __init__(self, options: Options | None = None) -> None:
        self.options = options or Options()

    def prepare(self, shape: Shape) -> None:
        """Begin anew for features of a shape: at first, and if the stream gains an attribute."""

    @abstractmethod
    def score_and_learn(self, window: "Window") -> Findings:
        """Give the window's findings, and leave it as it was."""

    def teach(self, labels: Labels) -> Flags:
        """Take in labels, and say which are of items that it knows."""
        return np.zeros(len(labels), np.bool_)

    def settle(self) -> None:
        """Learn what is outstanding, because the stream has ended."""

    def erase(self, until_us: int) -> None:
        """Forget the nodes and groups of windows up to a time, as :attr:`Window.now_us` has it."""

    @abstractmethod
    def status(self) -> Status:
        """Report its warm-up and its loss."""
