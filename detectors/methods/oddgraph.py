"""The default detector: AddGraph's node states, widened. ``docs/model.md`` explains it."""

from functools import cache
from importlib.resources import files

import numpy as np
import safetensors.torch
from torch import Tensor

from detectors.alerts.alert import Reason
from detectors.compiled import Doubles, Flags, Keys
from detectors.contract import EXPLAINED_EDGES, EdgeDetector, Options, Status
from detectors.features.memory import GraphMemory
from detectors.features.surprises import Surprises
from detectors.graph.batch import EdgeBatch
from detectors.graph.clock import EventClock
from detectors.graph.snapshots import SnapshotCutter
from detectors.labels.feedback.feedback import Feedback
from detectors.labels.labels import Labels
from detectors.learning.adaptation import Adaptation
from detectors.learning.learner import arrays, seeded, tensors, usable_device
from detectors.learning.planting import KINDS
from detectors.learning.rehearsal import Rehearsal
from detectors.nn.network import Network
from detectors.state import State, nested, part
from detectors.verdict import runs
from detectors.verdict.evidence import Evidence, is_surging, read
from detectors.verdict.reasons import explain

_WARMUP_EDGES = 1000


def shipped_network() -> Network:
    """The pretrained weights that come with the package."""
    weights = files("detectors.methods").joinpath("oddgraph.safetensors").read_bytes()
    return _network(safetensors.torch.load(weights))


_shared_network = cache(shipped_network)


def _network(weights: dict[str, Tensor]) -> Network:
    with seeded(0):
        network = Network(len(KINDS))
    network.load_state_dict(weights)
    return network


class OddGraph(EdgeDetector):
    """Finds unlikely contacts, odd groups, surges and odd attributes, with one score.

    A head reads both ends' states, the likeness of their neighbourhoods and their counts up to the
    event. It was pretrained on planted incidents, and adapts by planting more in the live stream.
    Labels, if any come, revise its scores.

    Parameters
    ----------
    network
        Weights to start from, in place of the shipped ones.
    learns
        Whether to adapt to the stream.

    Examples
    --------
    >>> rng = np.random.default_rng(0)
    >>> clients = rng.integers(300, size=3000)
    >>> src, dst = [*clients, *[5] * 30], [*(1000 + clients % 7), *range(100, 130)]
    >>> scores = OddGraph().score_and_learn(EdgeBatch.of(src, dst, range(3030)))
    >>> bool(scores[-20:].min() > scores[1000:3000].max())
    True
    """

    saved = (
        "_events",
        "_evicted",
        "_expired",
        "_clock",
        "_cutter",
        "_graph",
        "_surprises",
        "_rehearsal",
        "_adaptation",
        "_feedback",
    )
    tail = ((1.0, 1.0), (3.0, 0.01), (5.0, 0.003), (11.0, 0.0005), (17.0, 1e-5))
    decisive = 13.0

    def __init__(
        self, options: Options | None = None, *, network: Network | None = None, learns: bool = True
    ) -> None:
        super().__init__(options)
        self._learns = learns
        self._adopt(network or _shared_network())
        self._events = self._evicted = self._expired = 0
        self._clock = EventClock(coasts=True)
        self._cutter = SnapshotCutter(
            events=self.options.snapshot_events, span_s=self.options.snapshot_s
        )
        self._graph = GraphMemory()
        self._surprises = Surprises()
        self._rehearsal = Rehearsal()
        self._feedback = Feedback(self.options.seed)
        self._recent: list[tuple[int, EdgeBatch, Evidence]] = []

    @property
    def version(self) -> str:  # type: ignore[override]
        """The pretrained weights' fingerprint, and the number of any updates from labels."""
        updates = self._feedback.adopted
        return f"{self._fingerprint}+{updates}" if updates else self._fingerprint

    def score_and_learn(self, batch: EdgeBatch) -> Doubles:
        scores: list[Doubles] = []
        self._recent = []
        for rows, closes in self._cutter.split(batch.time):
            edges = batch[rows]
            evidence = self._arrive(edges)
            scores.append(self._feedback.revise(edges, evidence, self.limits))
            self._recent.append((rows.start, edges, evidence))
            while len(self._recent) > 1 and self._recent[1][0] <= rows.stop - EXPLAINED_EDGES:
                del self._recent[0]
            if closes:
                self._close()
        return scores[0] if len(scores) == 1 else np.concatenate([np.empty(0), *scores])

    def explain(self, row: int) -> list[Reason]:
        start, edges, evidence = next(run for run in reversed(self._recent) if run[0] <= row)
        own = explain(edges, evidence, row - start, self._network.head.centre.numpy())
        return self._feedback.explain(edges, evidence, row - start) + own

    def teach(self, labels: Labels) -> Flags:
        return self._feedback.teach(labels, self.limits)

    def choose(self, event_keys: Keys, count: int) -> list[tuple[int, float]]:
        return self._feedback.choose(event_keys, count)

    def status(self) -> Status:
        return Status(
            warmup=min(self._events / _WARMUP_EDGES, 1),
            snapshots=self._cutter.closed,
            nodes=self._graph.nodes.size,
            loss=self._adaptation.loss,
            evicted=self._evicted,
            expired=self._expired,
            **self._feedback.counts(),
        )

    def erase(self, age_us: int) -> None:
        until_us, self._recent = self._clock.now_us - age_us, []
        self._expired += self._graph.erase(until_us, self._advance)
        self._surprises.erase(until_us)
        self._rehearsal.erase(until_us)
        self._feedback.erase(until_us)

    def state_views(self) -> State:
        """Holds the pretrained weights too, so that it outlives those that ship."""
        return super().state_views() | nested("_network", arrays(self._network.state_dict()))

    def load_state_dict(self, state: State) -> None:
        stored, own = part("_network", state), arrays(self._network.state_dict())
        if not all(np.array_equal(stored[name], weights) for name, weights in own.items()):
            self._adopt(_network(tensors(stored)))
        super().load_state_dict(state)

    def _adopt(self, network: Network) -> None:
        """It is only read, so many graphs can share one."""
        self._network, self._advance = network, network.states.advancer()
        self._fingerprint = network.fingerprint()
        self._adaptation = Adaptation(network.head, usable_device(self.options.device))

    def _arrive(self, edges: EdgeBatch) -> Evidence:
        ends, elapsed = edges.ends, self._clock.advance(edges.time)
        self._events += len(edges)
        if self._learns:
            self._rehearsal.record(self._graph, ends, elapsed)
        seen, head = self._graph.observe(ends, elapsed), self._adaptation.head
        logits, surprises = read(head, seen), self._surprises.observe(ends, elapsed, edges.attrs)
        return Evidence(head, seen, logits, runs.follow(self._graph, seen, logits), surprises)

    def _close(self) -> None:
        self._graph.close(self._advance)
        if self._learns and (replays := self._rehearsal.due(self._graph, self.limits)):
            rng = np.random.default_rng([self.options.seed, self._events])
            for left in reversed(range(replays)):
                planted, seen = self._rehearsal.replay(
                    self._graph, self._advance, rng, is_last=not left
                )
                self._adaptation.add(planted, seen, is_surging(seen), rng)
            self._adaptation.train(replays, rng)
        self._rehearsal.close(self._graph)
        room = self.limits.graph_bytes - self._feedback.borrowed(self.limits)
        self._evicted += self._graph.fit(room)
        needed = self._graph.nbytes * 5 // 4  # with its indexes
        self._feedback.spare_bytes = max(self.limits.graph_bytes - needed, 0)
        self._surprises.fit(self.limits.side_bytes)
        self._adaptation.fit(self.limits.side_bytes)
