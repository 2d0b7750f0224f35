"""Making the shipped weights, from generated streams with planted incidents and no real label.

The head is fitted first, without node states. Then the GCN, the attention, the GRU and the head
are trained end to end, through time, on several streams side by side. Last, the head is fitted
again on shuffled examples that carry the trained states.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from multiprocessing.pool import ThreadPool

import numpy as np
import torch
from torch import Tensor, nn

from detectors.compiled import Doubles, Floats, Ints, Keys
from detectors.features import memory
from detectors.features.memory import GraphMemory
from detectors.graph.clock import EventClock
from detectors.graph.snapshots import Snapshot, SnapshotCutter
from detectors.learning.backgrounds import background
from detectors.learning.examples import Examples, balanced, incident_loss
from detectors.learning.learner import repeatable, seeded
from detectors.learning.planting import KINDS, ORDINARY, plant
from detectors.nn.network import EdgeHead, Network

_UNPLANTED_START = 300
_EXAMPLES_PER_STREAM = 6000
_SIDE_BY_SIDE, _SHORT_STREAM, _UNROLLED = 12, 16_000, 3
_BATCH = 1024


@dataclass(frozen=True, slots=True)
class Effort:
    """How many streams and steps each stage takes."""

    first_streams: int = 120
    first_steps: int = 4000
    joint_rounds: int = 30
    last_streams: int = 500
    last_steps: int = 10_000


@dataclass(frozen=True, slots=True)
class _Stream:
    ends: Keys
    time: Doubles
    kind: Ints
    weight: Floats


def pretrain(effort: Effort, seed: int, report: Callable[[str], None]) -> Network:
    """Train a network from nothing. The same seed, build and processor give the same weights."""
    with seeded(seed), repeatable():
        network = Network(len(KINDS))
        report("Fitting the head")
        examples = _collect([seed, 0], effort.first_streams, memory.stateless)
        network.head.centre = examples[0][::10].float().mean(dim=0)
        network.head.spread = examples[0][::10].float().std(dim=0) + 0.05
        network.head.spread[memory.STATES :] = 0.5
        network.head.weights[0].data[memory.STATES :] = 0
        _fit_head(network.head, examples, effort.first_steps)
        report("Training the node states and the head, end to end")
        _train_jointly(network, np.random.default_rng([seed, 1]), effort.joint_rounds)
        report("Fitting the head to the trained states")
        examples = _collect([seed, 2], effort.last_streams, network.states.advancer())
        _fit_head(network.head, examples, effort.last_steps)
    return network


def _draw_stream(rng: np.random.Generator, edges: int) -> _Stream:
    nodes, time = background(rng, edges)
    ends = rng.integers(2**64, size=nodes.max() + 1, dtype=np.uint64)[nodes]
    firsts = [np.unique(ends[:, end], return_index=True) for end in range(2)]
    longest, spacing = rng.choice([4000, 15_000]), 250 * 6 ** rng.random()
    parts, start = [], 0
    while start < len(ends):
        room = min(2 * start, longest, len(ends) - start) or min(_UNPLANTED_START, len(ends))
        sources, targets = (keys[first < start] for keys, first in firsts)
        incidents = rng.poisson(room / spacing) if start else 0
        planted = plant(rng, ends[: start + room], start, (sources, targets), incidents)
        parts.append((planted.ends, time[start + planted.row], planted.kind, planted.weight))
        start += room
    return _Stream(*map(np.concatenate, zip(*parts, strict=True)))


def _observe(stream: _Stream, graph: GraphMemory) -> Iterator[tuple[slice, memory.Seen]]:
    """Give each snapshot's features. The caller closes it."""
    elapsed = EventClock().advance(stream.time)
    for rows, _ in SnapshotCutter().split(stream.time):
        yield rows, graph.observe(stream.ends[rows], elapsed[rows])


def _examples_of_one(advance: memory.Advance, seed: list[int]) -> Examples:
    rng, graph, kept = np.random.default_rng(seed), GraphMemory(), []
    stream = _draw_stream(rng, int(5000 * 30 ** rng.random()))
    real = stream.kind == ORDINARY
    share = np.where(
        real, 0.65 / real.sum(), 0.35 * stream.weight / max(stream.weight[~real].sum(), 1)
    )
    chance = np.minimum(share * _EXAMPLES_PER_STREAM, 1)
    chosen = rng.random(len(chance)) < chance
    for rows, seen in _observe(stream, graph):
        kept.append(seen.features[chosen[rows]].astype(np.float16))
        graph.close(advance)
    examples = Examples(np.concatenate(kept), stream.kind[chosen], (stream.weight / chance)[chosen])
    weight = balanced(examples, 1 / chance[chosen])
    return examples._replace(weight=weight / weight.mean())


def _collect(seed: list[int], streams: int, advance: memory.Advance) -> list[Tensor]:
    with ThreadPool(2, torch.set_num_threads, [1]) as pool:
        parts = pool.map(
            partial(_examples_of_one, advance), [[*seed, n] for n in range(streams)], 1
        )
    return [torch.from_numpy(np.concatenate(column)) for column in zip(*parts, strict=True)]


def _fit_head(head: EdgeHead, examples: list[Tensor], steps: int) -> None:
    optimiser = torch.optim.AdamW(head.parameters(), weight_decay=0.1, fused=True)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, 5e-3, steps, pct_start=0.1)
    for _ in range(steps):
        rows = torch.randint(len(examples[0]), (_BATCH,))
        features, kind, weight = (column.index_select(0, rows) for column in examples)
        optimiser.zero_grad()
        incident_loss(head(features.float()), kind, weight).backward()
        optimiser.step()
        schedule.step()


def _train_jointly(network: Network, rng: np.random.Generator, rounds: int) -> None:
    # The head can do without states, and left to it they fade to zero. So a probe, which is not
    # kept, must also tell planted edges from the two states alone.
    odds = nn.Linear(32, len(KINDS))
    nn.init.constant_(odds.bias, -5)
    probe = nn.Sequential(nn.Linear(2 * memory.STATE_WIDTH, 32), nn.ReLU(), odds)
    rates = (network.states, 2e-3), (probe, 5e-3), (network.head, 5e-4)
    optimiser = torch.optim.Adam([{"params": part.parameters(), "lr": lr} for part, lr in rates])
    for _ in range(rounds):
        streams = [_record(_draw_stream(rng, _SHORT_STREAM)) for _ in range(_SIDE_BY_SIDE)]
        # The streams are parts of one graph, each with its own range of slots.
        starts = np.cumsum([0] + [steps[-1].nodes for steps in streams])
        windows = torch.zeros(starts[-1], memory.WINDOW, memory.STATE_WIDTH)
        losses = []
        for number in range(max(map(len, streams))):
            now = [
                (s[number], at) for s, at in zip(streams, starts, strict=False) if number < len(s)
            ]
            loss, windows = _joint_step(network, probe, windows, now)
            losses.append(loss)
            if len(losses) == _UNROLLED:
                optimiser.zero_grad()
                torch.stack(losses).mean().backward()
                optimiser.step()
                windows, losses = windows.detach(), []


@dataclass(frozen=True, slots=True)
class _Step:
    """One snapshot of one stream: its examples and their ends, and what its close needs."""

    examples: Examples
    ends: Ints
    snapshot: Snapshot
    counts: Floats
    nodes: int


def _record(stream: _Stream) -> list[_Step]:
    graph, features, ends = GraphMemory(), [], []
    closes: list[tuple[Snapshot, Floats, int]] = []

    def note(snapshot: Snapshot, counts: Floats, window: Floats) -> Floats:
        closes.append((snapshot, counts, graph.nodes.size))
        return memory.stateless(snapshot, counts, window)

    for rows, seen in _observe(stream, graph):
        features.append(seen.features)
        ends.append(graph.nodes.slots(stream.ends[rows]))
        graph.close(note)
    whole = Examples(np.concatenate(features), stream.kind, stream.weight)
    whole = whole._replace(weight=balanced(whole, np.ones(len(stream.kind))))
    pieces = (np.split(column, np.cumsum([len(each) for each in ends])[:-1]) for column in whole)
    return [
        _Step(Examples(*piece), slots, *close)
        for *piece, slots, close in zip(*pieces, ends, closes, strict=True)
    ]


def _joint_step(
    network: Network, probe: nn.Module, windows: Tensor, steps: list[tuple[_Step, int]]
) -> tuple[Tensor, Tensor]:
    """Score one snapshot of each stream against the states so far, and then move them."""
    rows, touched = [], 0
    for step, at in steps:
        graph = step.snapshot
        renumbered = (graph.edge_index + touched).T
        rows.append(
            (
                *step.examples,
                step.ends + at,
                graph.slots + at,
                step.counts,
                renumbered,
                graph.edge_weight,
            )
        )
        touched += len(graph.slots)
    features, kind, weight, ends, slots, counts, links, link_weights = (
        torch.from_numpy(np.concatenate(column)) for column in zip(*rows, strict=True)
    )
    states = windows[:, 0].index_select(0, ends.flatten()).view(len(ends), -1)
    logits = network.head(torch.cat([features[:, : memory.STATES], states], dim=1))
    window = windows.index_select(0, slots)
    moved = network.states(counts, window.swapaxes(0, 1), links.T, link_weights)
    window = torch.cat([moved[:, None], window[:, :-1]], dim=1)
    loss = incident_loss(logits, kind, weight) + incident_loss(probe(states), kind, weight)
    return loss, windows.index_copy(0, slots, window)
