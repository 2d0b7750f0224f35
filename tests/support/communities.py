"""Attributed graphs of communities, with planted nodes of three kinds that degree does not show."""

import numpy as np

from detectors.windows.window import Window

GROUPS, HABITS = 6, 3
OWN_KIND = {
    "dominant": "misplaced",
    "deepad": "stray",
    "done": "misplaced",
    "adone": "alien",
    "ocgnn": "alien",
    "specae": "misplaced",
    "gaan": "stray",
    "aegis": "alien",
    "cola": "misplaced",
    "anemone": "stray",
    "gccad": "misplaced",
}


def planted(kind, seed=0, nodes=480, width=24, links_each=5):
    """A window, and which twentieth of its nodes are odd.

    Features are a community's centre, plus large habits in a few directions, plus a little noise.
    A `misplaced` node has another community's centre, a `stray` one links to any community, and
    an `alien` one has its habits in directions that no other node uses.
    """
    rng, home = np.random.default_rng(seed), np.arange(nodes) % GROUPS
    odd = rng.permutation(nodes) < nodes // 20
    axes = np.linalg.qr(rng.normal(size=(width, width)))[0]
    centre = (home + odd * (kind == "misplaced") * rng.integers(1, GROUPS, nodes)) % GROUPS
    habits = rng.normal(size=(nodes, HABITS)) @ axes[GROUPS : GROUPS + HABITS]
    if kind == "alien":
        unused = axes[GROUPS + HABITS :]
        habits[odd] = rng.normal(size=(odd.sum(), len(unused))) @ unused
        habits[odd] *= (HABITS / len(unused)) ** 0.5
    x = 1.5 * axes[centre] + habits + rng.normal(size=(nodes, width)) / 20
    src = np.repeat(np.arange(nodes), links_each)
    dst = rng.integers(nodes // GROUPS, size=len(src)) * GROUPS + home[src]
    if kind == "stray":  # trading ends keeps every degree
        moved = np.flatnonzero(odd[src] | odd[dst])
        dst[moved] = rng.permutation(dst[moved])
    return Window.of([src, dst], x=x), odd
