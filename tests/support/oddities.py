"""Planted anomalies that no degree gives away, each of the kind that some method is made for.

A generator gives windows in order, each with which of its items are odd, or ``None`` if it is only
there to be learned from.
"""

import numpy as np

from detectors.windows.contract import Shape
from detectors.windows.window import Window


def strangers(rng, nodes=240, edges=3000):
    """Contacts within twelve communities, and a few across them."""
    src, odd = rng.integers(nodes, size=edges), rng.random(edges) < 0.05
    dst = src + 12 * rng.integers(1, nodes // 12, edges) + odd * rng.integers(1, 12, edges)
    yield Window.of([src, dst % nodes], x=np.ones((nodes, 1))), odd


def shills(rng, raters=300, items=60, each=8, scale=(1, 5)):
    """A tenth of the raters turn every rating round, and so give as many high ones as the rest."""
    src = np.repeat(np.arange(raters), each)
    dst, odd = rng.integers(items, size=len(src)), np.arange(raters + items) < raters // 10
    liking = np.where((dst % 2 == 0) ^ odd[src], 0.8, 0.2) + rng.normal(0, 0.25, len(src))
    value = np.interp(np.rint(4 * liking), (0, 4), scale)
    yield Window.of([src, raters + dst], value=value), odd


def readings(values, number):
    """A snapshot in which each sensor reports on a loop of its own."""
    sensors = np.arange(len(values))
    return Window.of([sensors, sensors], value=values, number=number, oldest_us=number)


def wave(tick, sensors=16):
    return np.sin(tick * (0.7 + np.arange(sensors) % 4 / 5) + np.arange(sensors) // 4)


def stray_sensors(rng):
    """Sensors follow waves, and now and then one reads what it would at another time."""
    for tick in range(80):
        odd = (rng.random(16) < 0.04) & (np.abs(wave(tick)) > 0.4) & (tick >= 50)
        values = wave(tick) * np.where(odd, -1, 1) + rng.normal(0, 0.05, 16)
        yield readings(values, tick), odd if tick >= 50 else None


def mixed_shifts(rng, pairs=16):
    """Two shifts take turns. In an odd snapshot, half of the pairs work the wrong one.

    The two snapshots after it are in the same run, and are not judged.
    """
    ends, day = np.arange(2 * pairs).reshape(2, -1), np.arange(pairs) % 2 == 0
    for tick in range(71):
        odd = tick >= 30 and tick % 7 == 0
        is_judged = tick >= 30 and tick % 7 not in (1, 2)
        is_busy = day ^ (tick % 2 == 0) ^ (odd & (rng.permutation(pairs // 2).repeat(2) % 2 == 0))
        edges = ends.repeat(rng.poisson(np.where(is_busy, 12, 1)), axis=1)
        yield Window.of(edges, number=tick), np.array([odd]) if is_judged else None


def _grouped(rng, vector, waits):
    groups, length = waits.shape
    return Window.of(
        rng.integers(200, size=(2, groups * length)),
        edge_x=vector.reshape(groups * length, -1),
        time=waits.cumsum(1).ravel(),
        group=np.repeat(np.arange(groups), length),
    )


def restless_threads(rng, groups=200, length=12):
    """A comment's text tells how long the next will take, except in the odd threads."""
    odd, text = rng.random(groups) < 0.06, rng.normal(size=(groups, length, 4))
    heat = np.where(odd[:, None], text[..., 1], text[..., 0])
    yield _grouped(rng, text, np.exp(np.roll(heat, 1, axis=1))), odd


def limps(rng, groups=300, length=12):
    """Six joints swing in step, at one of two speeds. In the odd sequences, two are out of step."""
    odd, speed = rng.random(groups) < 0.05, rng.choice([0.4, 0.8], (groups, 1, 1))
    phase = (
        rng.uniform(0, 7, (groups, 1, 1)) + np.arange(6) + odd[:, None, None] * [2, 2, 0, 0, 0, 0]
    )
    poses = np.sin(speed * np.arange(length)[:, None] + phase)
    yield _grouped(rng, poses + rng.normal(0, 0.1, poses.shape), np.ones((groups, length))), odd


def impostors(rng, programs=120, each=6):
    """Each of six kinds of program has its own two relations, and attributes that mean nothing.

    In the newest snapshot, the odd ones use a mixture that no kind does.
    """
    age, src, turn = (a.ravel() for a in np.mgrid[3:-1:-1, :programs, :each])
    odd = np.arange(programs + 12) < 10
    relation = (src + turn % 2 * np.where(odd[src] & (age == 0), 3, 1)) % 6
    noise = 2 * rng.normal(size=(4, programs, 4))[age, src]
    dst = programs + 2 * relation + rng.integers(2, size=len(src))
    yield Window.of([src, dst], edge_type=relation, edge_x=noise, age=age), odd


def degree(window, flags):
    """The baseline: how many edges a node or snapshot has, or the ends of an edge or a group's."""
    ends = window.edge_index.numpy()
    counts = np.bincount(ends.ravel(), minlength=window.num_nodes)
    if flags in ("nodes", "snapshots"):
        return counts if flags == "nodes" else np.array([window.num_edges])
    both = np.log(counts[ends]).sum(0)
    return np.bincount(window.group.numpy(), both) if flags == "groups" else both


def driven(detector, windows):
    """A window detector's findings for each of some windows, which it meets in order."""
    width = windows[0].edge_x.shape[1]
    detector.prepare(Shape(windows[0].x.shape[1], width, width - 1))
    return [detector.score_and_learn(each) for each in windows]
