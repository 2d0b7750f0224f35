"""What every edge detector promises."""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass

import numpy as np

from detectors.alerts.alert import Reason
from detectors.compiled import Doubles, Flags, Keys
from detectors.errors import InvalidOptionError
from detectors.graph.batch import EdgeBatch
from detectors.graph.meta_paths import parsed
from detectors.graph.snapshots import MAX_EVENTS
from detectors.labels.labels import Labels
from detectors.limits import Limits
from detectors.state import Stateful

EXPLAINED_EDGES = 10_000


@dataclass(frozen=True, slots=True, kw_only=True)
class Options:
    """The options that all detectors share. None of them needs tuning.

    Attributes
    ----------
    snapshot_events, snapshot_s
        Close a snapshot after so many edges, or seconds of event time, whichever comes first.
        With neither, the detector chooses.
    seed
        Seeds all randomness.
    device
        Where ``oddgraph`` takes its training steps, as torch names it. Scoring is on the CPU.
    cell
        A cell of torch_geometric_temporal, to take the place of ``addgraph``'s own.
    value
        The attribute that is an edge's rating or reading. Unset, it is the first number.
    meta_paths
        For typed methods, paths through node types, such as ``user-device-user``. Paths
        joined by ``&`` are a metagraph, in which all must hold.
    """

    snapshot_events: int | None = None
    snapshot_s: float | None = None
    seed: int = 0
    device: str = "cpu"
    cell: str | None = None
    value: str | None = None
    meta_paths: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        ranges = {
            "snapshot_events": (1, MAX_EVENTS),
            "snapshot_s": (1e-6, 1e9),
            "seed": (0, 2**32 - 1),
        }
        for name, (least, most) in ranges.items():
            value = getattr(self, name)
            if value is not None and not least <= value <= most:
                raise InvalidOptionError(f"{name} must be from {least} to {most}, but is {value}")
        parsed(self.meta_paths)


@dataclass(frozen=True, slots=True, kw_only=True)
class Status:
    """How far a detector has come.

    Attributes
    ----------
    warmup
        From 0 to 1. Below 1, scores are real but not yet worth an alert.
    snapshots
        How many have closed.
    nodes
        How many are held. A sketch holds none.
    loss
        The latest training loss, or NaN if there is none.
    evicted, expired
        How many nodes and pairs have been dropped at the memory limit, and for their age.
    memory_bytes
        About how much a pipeline's state takes.
    late
        How many edges a pipeline has met that were over a minute behind its clock.
    labels
        How many labelled edges are held to learn from.
    updates_adopted, updates_refused
        How often learning from labels has changed the model, and how often it was not let to.
    horizon_s
        How far back, in event time, a label still finds any edge that has an event key.
    """

    warmup: float
    snapshots: int
    nodes: int = 0
    loss: float = math.nan
    evicted: int = 0
    expired: int = 0
    memory_bytes: int = 0
    late: int = 0
    labels: int = 0
    updates_adopted: int = 0
    updates_refused: int = 0
    horizon_s: float = 0.0


class EdgeDetector(Stateful, ABC):
    """Scores each edge on arrival, and then learns from it.

    An edge's score depends only on that edge and the ones before it. It is the same to the
    last bit however the stream is cut into batches, and across a save and restore. It is always
    finite, and higher is odder. State is bounded.
    """

    name = ""
    """What alerts call it, if not by its class."""

    version = "1"
    """Names the model behind the scores. Alerts carry it."""

    tail: tuple[tuple[float, float], ...] = ()
    """If scores mean the same on every stream: some, each with the most that its p-value may be."""

    decisive = math.inf
    """From this score on, one edge is enough to open an incident, if its p-value agrees."""

    votes = True
    """Whether its odd edges count towards incidents. Not so if they echo a window's findings."""

    limits = Limits()
    """Bounds its state when a snapshot closes. A pipeline sets this to its own."""

    def __init__(self, options: Options | None = None) -> None:
        self.options = options or Options()

    @abstractmethod
    def score_and_learn(self, batch: EdgeBatch) -> Doubles:
        """Give one score for each edge. The batch is left as it was."""

    def explain(self, row: int) -> list[Reason]:
        """Say what moved the score of a row, among the last 10,000 of the latest batch."""
        return []

    def teach(self, labels: Labels) -> Flags:
        """Take in labels, which affect only later scores. Say which are of items that it knows."""
        return np.zeros(len(labels), np.bool_)

    def choose(self, event_keys: Keys, count: int) -> list[tuple[int, float]]:
        """Which of some edges to ask about: up to ``count`` places, each with its label's worth."""
        return []

    def erase(self, age_us: int) -> None:
        """Forget nodes and pairs that were last seen this long or longer before the latest edge."""

    @abstractmethod
    def status(self) -> Status:
        """Report progress, cheaply."""
