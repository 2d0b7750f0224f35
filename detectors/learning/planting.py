"""Planting incidents in a stretch of real edges: what takes the place of negative sampling.

The variety of what is planted decides what is found, so each kind draws its size, its speed and
the sort of nodes that it involves from wide ranges.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from detectors.compiled import Floats, Ints, Keys

ORDINARY = -1


@dataclass(frozen=True, slots=True)
class Planted:
    """Real and planted edges, merged.

    Attributes
    ----------
    ends
        Shape ``(edges, 2)``.
    row
        The real edge that each is, or else the one that follows it and lends it its time.
    kind, incident
        A place in :data:`KINDS` and the incident's number, or ``ORDINARY`` for a real edge.
    weight
        How much a planted edge should teach: a large incident's edges each say less.
    """

    ends: Keys
    row: Ints
    kind: Ints
    incident: Ints
    weight: Floats


class _Scene:
    """The nodes at hand where an incident starts."""

    def __init__(
        self, rng: np.random.Generator, past: Keys, known: tuple[Keys, Keys], room: int
    ) -> None:
        self.rng, self.past, self.known, self.room = rng, past, known, room

    def between(self, low: float, high: float) -> int:
        return int(low * ((high + 1) / low) ** self.rng.random())

    def nodes(
        self, end: int, count: int, *, active: float = 0, known: float = 0, new: float = 0
    ) -> Keys:
        """Sources (0) or targets (1), all of one sort, which is drawn by the given odds."""
        point = self.rng.random() * (active + known + new)
        if point < active:
            return self.some(self.past[-self.between(200, 1500) :, end], count)
        if point < active + known:
            return self.some(self.known[end], count)
        return self.rng.bit_generator.random_raw(count)

    def some(self, keys: Keys, count: int) -> Keys:
        """As ``rng.choice``, which takes several times as long for so few."""
        return keys[(self.rng.random(count) * len(keys)).astype(np.intp)]


# A kind gives its edges' sources and targets, and how many real edges pass while it lasts.
_Incident = tuple[Keys, Keys, float]


def _stray(scene: _Scene) -> _Incident:
    """A few unrelated edges between any nodes, some of which have not been seen yet."""
    rng, sides = scene.rng, [0, 1] if scene.rng.random() < 0.5 else scene.rng.integers(2, size=2)
    src, dst = (
        np.where(rng.random(10) < 0.25, scene.nodes(end, 10, new=1), scene.nodes(end, 10, known=1))
        for end in sides
    )
    return src, dst, 600


def _rewire(scene: _Scene) -> _Incident:
    """A few unrelated edges between active nodes."""
    return scene.nodes(0, 10, active=1), scene.nodes(1, 10, active=1), 150


def _scan(scene: _Scene) -> _Incident:
    size = scene.between(8, 150)
    targets = scene.nodes(1, size, active=1, known=5, new=1)
    source = scene.nodes(0, 1, active=3, known=1, new=1)
    return source, targets, size * scene.between(1, 600) / 20


def _fan_in(scene: _Scene) -> _Incident:
    size = scene.between(6, 80)
    sources = scene.nodes(0, size, active=0.5, known=1.5, new=3)
    sources = scene.rng.permutation(np.tile(sources, scene.between(1, 5)))
    return sources, scene.nodes(1, 1, active=1, known=3), len(sources) * scene.between(2, 300) / 20


def _ring(scene: _Scene) -> _Incident:
    sources = scene.nodes(0, scene.between(3, 10), active=1, known=4, new=1)
    clique = scene.rng.random() < 0.25
    targets = sources if clique else scene.nodes(1, scene.between(3, 10), active=1, known=4)
    grid = scene.rng.permutation(len(sources) * len(targets))
    grid = grid[: int(len(grid) * scene.rng.uniform(0.7, 1.3))]
    return (
        sources[grid % len(sources)],
        targets[grid // len(sources)],
        len(grid) * scene.between(1, 40),
    )


def _takeover(scene: _Scene) -> _Incident:
    """A node starts to use someone else's contacts."""
    past, other = scene.past[-8000:], scene.nodes(0, 1, active=1)
    contacts = scene.rng.permutation(np.unique(past[:, 1][past[:, 0] == other[0]]))
    contacts = contacts[: scene.between(5, 25)]
    return scene.nodes(0, 1, active=4, known=1), contacts, scene.between(100, 2000)


def _chain(scene: _Scene) -> _Incident:
    """Something passed along a path, or round a cycle, perhaps several times."""
    path = scene.nodes(0, scene.between(4, 12), active=1, known=3, new=1)
    path = np.append(path, path[0]) if scene.rng.random() < 0.5 else path
    laps = scene.between(1, 3)
    return (
        np.tile(path[:-1], laps),
        np.tile(path[1:], laps),
        laps * len(path) * scene.between(1, 40),
    )


def _flood(scene: _Scene) -> _Incident:
    """A few sources hammer one target, fast or for long, and it may answer each time."""
    rng, rate = scene.rng, scene.between(1, 2000) / 20
    size = int(
        np.clip(rate * scene.between(20, max(scene.room, 20)), 150, max(scene.room / 4, 150))
    )
    sources = scene.nodes(0, scene.between(1, 2), active=1, known=2, new=2)
    target = scene.nodes(1, 1, active=2, known=2)
    if rng.random() < 0.2:
        sources, target = scene.past[-scene.between(1, len(scene.past) - 1), :, None]
    sources, answers = rng.choice(sources, size), rng.random(size) < rng.choice([0, 0, 0.5])
    return np.where(answers, target, sources), np.where(answers, sources, target), size / rate


def _sweep(scene: _Scene) -> _Incident:
    """A source tries many targets in turn, each many times, and some of them answer."""
    targets = np.repeat(
        scene.nodes(1, scene.between(10, 100), active=1, known=2, new=2), scene.between(2, 30)
    )
    source = scene.nodes(0, 1, known=1, new=2)
    answers = scene.rng.random(len(targets)) < scene.rng.choice([0, 0.3])
    src, dst = np.where(answers, targets, source), np.where(answers, source, targets)
    return src, dst, len(targets) * scene.between(1, 100) / 100


def _beacon(scene: _Scene) -> _Incident:
    """A node keeps calling a place that nobody else does."""
    size = scene.between(6, 40)
    source, target = scene.nodes(0, 1, active=1, known=2), scene.nodes(1, 1, known=1, new=1)
    return np.repeat(source, size), target, size * scene.between(5, 80)


def _waking(scene: _Scene) -> _Incident:
    """A dormant or new account reaches out to ordinary targets, and nobody answers."""
    size = scene.between(3, 25)
    source, targets = scene.nodes(0, 1, known=1, new=2), scene.nodes(1, size, active=1)
    return source, targets, size * scene.between(1, 1500) / 10


def _one_shot(scene: _Scene) -> _Incident:
    """Many accounts act once each, on a few targets."""
    size = scene.between(8, 60)
    targets = scene.nodes(1, scene.between(1, 4), active=1, known=1)
    return scene.nodes(0, size, new=1), scene.some(targets, size), size * scene.between(1, 20)


_MAKERS: dict[str, tuple[Callable[[_Scene], _Incident], float]] = {
    "stray": (_stray, 3.3),
    "rewire": (_rewire, 4),
    "scan": (_scan, 1.2),
    "fan-in": (_fan_in, 0.8),
    "ring": (_ring, 1.2),
    "takeover": (_takeover, 4),
    "chain": (_chain, 0.7),
    "flood": (_flood, 0.1),
    "sweep": (_sweep, 0.1),
    "beacon": (_beacon, 0.2),
    "waking": (_waking, 1.2),
    "one-shot": (_one_shot, 0.4),
}
KINDS = tuple(_MAKERS)
_ODDS = np.array([odds for _, odds in _MAKERS.values()])
_FULL_WEIGHT_EDGES = 30


def plant(
    rng: np.random.Generator, ends: Keys, start: int, known: tuple[Keys, Keys], incidents: int
) -> Planted:
    """Plant incidents among ``ends[start:]``. Earlier rows only show who is active.

    ``known`` holds nodes that had sent, and that had received, by then. An incident that would
    run past the end is cut short.
    """
    room = len(ends) - start
    kinds = rng.choice(len(KINDS), incidents, p=_ODDS / _ODDS.sum())
    begins = rng.integers(max(2 - start, 0), room, size=incidents)
    parts, spans = [np.empty((0, 2), np.uint64)], np.empty(incidents)
    for number, (kind, at) in enumerate(zip(kinds.tolist(), begins.tolist(), strict=True)):
        src, dst, spans[number] = _MAKERS[KINDS[kind]][0](
            _Scene(rng, ends[: start + at], known, room)
        )
        parts.append(edges := np.empty((np.broadcast(src, dst).size, 2), np.uint64))
        edges[:, 0], edges[:, 1] = src, dst
    edges, numbers = np.concatenate(parts), np.repeat(np.arange(-1, incidents), [*map(len, parts)])
    shares = np.sort(numbers + rng.random(len(numbers))) - numbers  # ascending in each incident
    places = begins[numbers] + shares * spans[numbers]
    kept = (edges[:, 0] != edges[:, 1]) & (places < room - 1)
    numbers, real = numbers[kept], np.full(room, ORDINARY)
    weights = np.minimum(_FULL_WEIGHT_EDGES / np.bincount(numbers)[numbers], 1) ** 0.7
    places = np.append(np.arange(room) + 0.5, places[kept])
    order = np.argsort(places, kind="stable")
    return Planted(
        np.concatenate([ends[start:], edges[kept]]).take(order, axis=0),
        np.ceil(places[order] - 0.5).astype(np.int64),
        np.append(real, kinds[numbers])[order],
        np.append(real, numbers)[order],
        np.append(np.ones(room), weights)[order].astype(np.float32),
    )
