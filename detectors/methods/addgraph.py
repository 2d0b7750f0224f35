"""AddGraph on a stream.

Zheng, Li, Li, Li and Gao, "AddGraph: Anomaly Detection in Dynamic Graph Using Attention-based
Temporal GCN" (IJCAI 2019). ``docs/detectors.md`` lists where this departs from the paper.
"""

from collections.abc import Callable
from dataclasses import asdict
from functools import partial

import numpy as np
import torch
from torch import Tensor, nn

from detectors.compiled import Doubles, Floats, Keys
from detectors.contract import EdgeDetector, Options, Status
from detectors.features import activity
from detectors.features.signatures import signatures
from detectors.graph.batch import EdgeBatch
from detectors.graph.clock import EventClock
from detectors.graph.rows import Column, Rows
from detectors.graph.snapshots import Snapshot, SnapshotCutter
from detectors.graph.table import Table, row_type
from detectors.learning.learner import Learner, repeatable, seeded
from detectors.learning.negatives import corrupt, draw_strangers, margin_loss
from detectors.nn.arrays import on_arrays
from detectors.nn.attention import WindowAttention
from detectors.nn.cell import GcnGruCell
from detectors.nn.edge_score import EdgeScore
from detectors.state import State, nested, part
from detectors.temporal.cells import fitted, named

_WIDTH, _WINDOW = 16, 3
_SIGNATURE_AMPLITUDE = 0.05
_MARGIN, _RATE, _PENALTY = 0.6, 0.005, 5e-7
_TRAINED_EDGES = 256
_WARMUP_SNAPSHOTS = 40
COLUMNS: dict[str, Column] = {
    "state": (np.float32, (_WIDTH,)),
    "earlier": (np.float32, (_WINDOW - 1, _WIDTH)),
    "seen_us": (np.int64, ()),
    **activity.COLUMNS,
}


class AddGraph(EdgeDetector):
    """Scores an edge by how badly its ends' states fit together.

    Edges are scored against the states of the last closed snapshot. When a snapshot closes, the
    network takes one step to rank its edges below corrupted ones, and then a GCN, attention
    over past states and a GRU move the states of the nodes that it touched.

    Parameters
    ----------
    cell
        Builds the temporal cell from its input and output widths; see :class:`GcnGruCell`.
        Without it, the cell is the one that the options name, or else AddGraph's own.
    pair_filter
        Leave out of the loss each real edge that looks odder than its negative, as the paper
        does. It is off because it entrenches a bad start.

    Examples
    --------
    >>> rng = np.random.default_rng(0)
    >>> batch = EdgeBatch.of(rng.integers(30, size=200), rng.integers(30, size=200), range(200))
    >>> detector = AddGraph()
    >>> detector.score_and_learn(batch).shape, detector.status().snapshots
    ((200,), 4)
    """

    saved = (
        *("_events", "_evicted", "_expired", "_clock", "_cutter"),
        *("_nodes", "_open", "_shared", "_learner"),
    )

    def __init__(
        self,
        options: Options | None = None,
        *,
        cell: Callable[[int, int], nn.Module] | None = None,
        pair_filter: bool = False,
    ) -> None:
        super().__init__(options)
        self._pair_filter = pair_filter
        self._events = self._evicted = self._expired = 0
        self._clock = EventClock()
        self._cutter = SnapshotCutter(
            events=self.options.snapshot_events, span_s=self.options.snapshot_s
        )
        # For each edge of the open snapshot: its source, its target and a stranger.
        self._open = Rows(slots=(np.int64, (3,)), features=(np.float32, (3, activity.WIDTH)))
        cell = cell or (named(self.options.cell) if self.options.cell else GcnGruCell)
        with seeded(self.options.seed):
            self._attention = WindowAttention(_WIDTH)
            self._cell = fitted(cell(_WIDTH, _WIDTH))
            self._score = EdgeScore(_WIDTH, activity.WIDTH)
        self._nodes = Table(row_type(**COLUMNS, memory=(np.float32, (self._cell.memory_width,))))
        self._shared = self._cell.first_shared()
        self._scorer = on_arrays(self._score)
        network = nn.ModuleDict(
            {"attention": self._attention, "cell": self._cell, "score": self._score}
        )
        self._learner = Learner(network, rate=_RATE, penalty=_PENALTY)
        # The last closed snapshot, what the cell held before it, and its nodes' states after it.
        # The next loss reaches the cell and the attention through those states.
        self._last: tuple[Snapshot, State, Tensor] | None = None

    def score_and_learn(self, batch: EdgeBatch) -> Doubles:
        scores = np.empty(len(batch))
        for rows, closes in self._cutter.split(batch.time):
            scores[rows] = self._arrive(batch.ends[rows], batch.time[rows])
            if closes and self._open.size:
                with repeatable():
                    self._close()
        return scores

    def status(self) -> Status:
        closed = self._cutter.closed
        return Status(
            warmup=min(closed / _WARMUP_SNAPSHOTS, 1),
            snapshots=closed,
            nodes=self._nodes.size,
            loss=self._learner.loss,
            evicted=self._evicted,
            expired=self._expired,
        )

    def erase(self, age_us: int) -> None:
        until_us = self._clock.now_us - age_us
        if (self._nodes["seen_us"] <= until_us).any():
            if self._open.size:  # its slots are about to move
                with repeatable():
                    self._close()
            self._expired += self._nodes.drop(np.flatnonzero(self._nodes["seen_us"] <= until_us))
            self._last = None

    def state_views(self) -> State:
        state = super().state_views()
        if self._last:
            snapshot, before, _ = self._last
            state |= nested("_last", asdict(snapshot) | nested("before", before))
        return state

    def load_state_dict(self, state: State) -> None:
        super().load_state_dict(state)
        self._last = None
        if last := {name: np.array(array) for name, array in part("_last", state).items()}:
            snapshot = Snapshot(last["slots"], last["edge_index"], last["edge_weight"])
            with repeatable():
                self._step(snapshot, part("before", last))

    def _arrive(self, ends: Keys, time: Doubles) -> Floats:
        nodes, known = self._nodes, self._nodes.size
        src, dst = nodes.slots(ends).T.copy()
        if nodes.size > known:
            start = _SIGNATURE_AMPLITUDE * signatures(nodes["key"][known:], _WIDTH)
            nodes["state"][known:], nodes["earlier"][known:] = start, start[:, None]
        elapsed = self._clock.advance(time)
        for end in (src, dst):
            np.maximum.at(nodes["seen_us"], end, elapsed)
        # A negative is read at the same moment as its edge, or timing would give it away.
        strangers = draw_strangers(src, dst, known, self._events, self.options.seed)
        slots = np.stack([src, dst, strangers])
        features = activity.observe(nodes, slots, self._events)
        self._events += len(src)
        self._open.append(slots=slots.T, features=features.swapaxes(0, 1))
        h = self._scorer.read(nodes["state"][slots[:2]], features[:2])
        scores: Floats = self._scorer(h[0], h[1])
        return scores

    def _close(self) -> None:
        nodes, slots = self._nodes, self._open["slots"]
        snapshot = Snapshot.of(np.ascontiguousarray(slots[:, :2]))
        self._learn(snapshot)
        self._open.truncate(0)
        touched = snapshot.slots
        window = np.concatenate([nodes["state"][touched, None], nodes["earlier"][touched]], axis=1)
        before = {"window": window, "memory": nodes["memory"][touched], "shared": self._shared}
        nodes["state"][touched], nodes["memory"][touched], self._shared = self._step(
            snapshot, before
        )
        nodes["earlier"][touched] = window[:, :-1]
        worth = partial(activity.worth, event=self._events)
        if evicted := nodes.fit(self.limits.graph_bytes, worth):
            self._evicted += evicted
            self._last = None  # its slots have moved

    def _step(self, snapshot: Snapshot, before: State) -> list[Floats]:
        """Run the cell, and give the new states, the nodes' memory and the shared memory."""
        past, memory, shared = (torch.from_numpy(before[n]) for n in ("window", "memory", "shared"))
        links, weights = map(torch.from_numpy, (snapshot.edge_index, snapshot.edge_weight))
        blend = self._attention(past.swapaxes(0, 1))
        after = self._cell(past[:, 0], links, weights, blend, memory, shared)
        self._last = snapshot, before, after[0]
        return [each.detach().numpy() for each in after]

    def _learn(self, snapshot: Snapshot) -> None:
        """Take one step on the closing snapshot's edges, against the states they arrived to."""
        rng = np.random.default_rng([self.options.seed, self._events])
        rows = rng.choice(self._open.size, min(self._open.size, _TRAINED_EDGES), replace=False)
        replaces_src, usable = corrupt(snapshot, self._open["slots"][rows].T, rng)
        if not usable.any():
            return
        rows = rows[usable]
        slots = self._open["slots"][rows].T
        states = torch.from_numpy(self._nodes["state"][slots])
        if self._last:
            last, _, last_states = self._last
            at = torch.from_numpy(last.find(slots))
            fresh = last_states.index_select(0, at.clamp(min=0).flatten()).view_as(states)
            states = torch.where(at[..., None] >= 0, fresh, states)
        features = torch.from_numpy(self._open["features"][rows].swapaxes(0, 1))
        src, dst, stranger = self._score.read(states, features)
        swap = torch.from_numpy(replaces_src[usable, None])
        real, negative = self._score(
            torch.cat([src, torch.where(swap, stranger, src)]),
            torch.cat([dst, torch.where(swap, dst, stranger)]),
        ).chunk(2)
        loss = margin_loss(real, negative, margin=_MARGIN, selective=self._pair_filter)
        self._learner.step(loss)
