"""Generated threads, few-label graphs and spreads, each with what was planted in it."""

import numpy as np

from detectors.windows.window import Window


def forest(parent, vector, time=None, profiles=None, roots=None):
    """Threads of one size. Post 0 is the root, and ``parent`` and the rest have a row for each."""
    count, size = parent.shape
    node = np.arange(count * size).reshape(count, size)
    if roots is not None:
        node[:, 0] = node[roots, 0]
    x = np.zeros((count, size, 1)) if profiles is None else profiles
    vector = vector.reshape(count * size, -1)
    return Window.of(
        [np.take_along_axis(node, parent, 1).ravel(), node.ravel()],
        x=x.reshape(count * size, -1),
        edge_x=np.column_stack([np.zeros(len(vector)), vector]),
        time=np.zeros(node.size) if time is None else time.ravel(),
        group=np.arange(count).repeat(size),
    )


def _stars(odd, size):
    return np.zeros((len(odd), size), int)


def denied(rng, odd, size=12):
    """Midway down a chain, a denial answers a claim if it is odd, and else the other way round."""
    stance, rows = np.zeros((len(odd), size), int), np.arange(len(odd))
    place = rng.integers(3, size - 4, size=len(odd))
    stance[rows, place], stance[rows, place + 1] = 1 + odd, 2 - odd
    parent = (_stars(odd, size) + np.arange(size) - 1).clip(min=0)
    return forest(parent, 2 * np.eye(3)[stance] + rng.normal(size=(*stance.shape, 3)) / 4)


def shared_by_lookalikes(rng, odd, size=12, width=16):
    """Half of an odd post's sharers have much the same profile, a different one each time."""
    profiles = rng.normal(size=(len(odd), size, width))
    alike = odd[:, None] & (rng.random((len(odd), size)).argsort() < size // 2)
    copied = 0.95 * rng.normal(size=(len(odd), 1, width)) + 0.3 * profiles
    profiles[alike] = copied[alike]
    return forest(_stars(odd, size), np.zeros((*alike.shape, 1)), profiles=profiles)


def off_topic(rng, odd, size=4, per_topic=10):
    """An odd post takes the other side from its forum, and forums take either."""
    topic = np.arange(len(odd)) // per_topic
    vector = rng.normal(size=(len(odd), size, 2)) / 3
    vector[:, 0, 0] += rng.choice([-1, 1], len(odd))[topic] * np.where(odd, -1, 1)
    return forest(_stars(odd, size), vector, roots=topic * per_topic)


def piled_on(rng, odd, size=20, hostile=5):
    """All threads have as many hostile comments, which in an odd one come one after another."""
    time = rng.exponential(size=(len(odd), size)).cumsum(1) * 10 ** rng.uniform(0, 3, (len(odd), 1))
    run = (np.arange(size) - rng.integers(size - hostile + 1, size=(len(odd), 1))) % size
    is_hostile = np.where(odd[:, None], run, rng.random(run.shape).argsort()) < hostile
    vector = np.eye(2)[is_hostile * 1] * 2 + rng.normal(size=(*run.shape, 2)) / 5
    return forest(_stars(odd, size), vector, time)


def odd_in_part(rng, odd, size=32, length=6):
    """An odd group has one odd run of events, and mostly a setting that few others have.

    Gives the window, and which events are odd.
    """
    start = rng.integers(size - length + 1, size=(len(odd), 1))
    inside = odd[:, None] & ((np.arange(size) - start) % size < length)
    vector = rng.normal(size=(len(odd), size, 4))
    vector[..., 0] += 3 * inside
    vector[..., 1] += 2 * (rng.random(len(odd)) < np.where(odd, 0.7, 0.3))[:, None]
    return forest(_stars(odd, size), vector), inside.ravel()


def shifted_nodes(rng, shift, count=400, share=0.1, **given):
    """A random graph whose odd nodes' features are shifted, and which those are."""
    odd = np.arange(count) < share * count
    x = rng.normal(size=(count, len(shift))) + odd[:, None] * shift
    return Window.of(rng.integers(count, size=(2, 3 * count)), x=x, **given), odd


def cascade(rng, ends, size, kind="exact"):
    """A source, and the first so many nodes that it infects over undirected links, or None.

    Each link takes an exponential time, or in a ``stepped`` spread is tried once, a step later.
    """
    one, other = ends
    wait = rng.exponential(size=len(one))
    if kind == "stepped":
        wait = np.where(rng.random(len(one)) < 0.3, 1 + wait / 1000, np.inf)
    reached = np.full(ends.max() + 1, np.inf)
    reached[source := rng.choice(np.unique(one))] = 0
    while True:
        before = reached.copy()
        np.minimum.at(reached, other, reached[one] + wait)
        last = np.partition(reached, size - 1)[size - 1]
        if np.array_equal(before[before <= last], reached[before <= last]) and (
            (before <= last).sum() == (reached <= last).sum()
        ):
            return (source, reached <= last) if np.isfinite(last) else None


def infected_window(graph, infected):
    """A graph in which each infected node has a flagged edge to itself, which tells no more."""
    ends = np.hstack([graph.edge_index, [np.flatnonzero(infected)] * 2])
    return Window.of(ends, x=graph.x, flagged=np.arange(ends.shape[1]) >= graph.num_edges)
