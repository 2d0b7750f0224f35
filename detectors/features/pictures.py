"""A picture of each node's neighbourhood, one, two and three hops out.

Hop 0 is a node's ±1 signature. When a snapshot closes, each of its distinct pairs adds each
end's hop ``l - 1`` to the other's hop ``l``. The cosine of two nodes' hops then estimates how
many short paths join them. A hop is kept as a direction in 16-bit integers, and a length.
"""

from typing import Any

import numpy as np

from detectors.compiled import AHEAD, Flags, Ints, Records, inlined, kernel, mix
from detectors.graph.rows import Column
from detectors.lanes import WIDE, dot, load, multiply_add, prefetch, signs, store, total

HOPS = 3
PICTURE: Column = np.int16, (HOPS, WIDE)
LENGTHS: Column = np.float32, (HOPS,)

_UNIT = 32_000.0
_LONGEST = 40.0  # a longer sum is cut back, so that old neighbours fade


@inlined
def cosine(one: Any, other: Any, hops: int) -> np.float32:
    """The cosine of a hop of one node with a hop of another. ``hops`` numbers the nine pairs."""
    product = dot(one.picture, hops // HOPS * WIDE, other.picture, hops % HOPS * WIDE)
    return np.float32(product) * np.float32(_UNIT**-2)


@kernel
def repaint(nodes: Records, slots: Ints, links: Ints, wanted: Flags) -> None:
    """Add a closed snapshot's neighbours to the pictures of those of its nodes that are wanted."""
    # Each node reads its neighbours as they were, so a row's nearer hops are set aside first.
    before, keys = np.empty((len(slots), HOPS - 1, WIDE), np.int16), np.empty(len(slots), np.uint64)
    for number in range(len(slots)):
        prefetch(nodes, slots[min(number + 2 * AHEAD, len(slots) - 1)])
        node = nodes[slots[number]]
        keys[number] = mix(node.key)
        for at in range(0, (HOPS - 1) * WIDE, WIDE):
            store(before, number * (HOPS - 1) * WIDE + at, load(node.picture, at, WIDE))
    stop = 0
    for number in range(len(slots)):
        prefetch(nodes, slots[min(number + AHEAD, len(slots) - 1)])
        node, start = nodes[slots[number]], stop
        while stop < links.shape[1] and links[0, stop] == number:
            stop += 1
        for hop in range(HOPS * wanted[number]):
            sums = load(node.picture, hop * WIDE, WIDE) * node.length[hop]
            for link in range(start, stop):
                other = links[1, link]
                if hop:
                    sums = sums + load(before, (other * (HOPS - 1) + hop - 1) * WIDE, WIDE)
                else:
                    sums = multiply_add(signs(keys[other]), _UNIT / WIDE**0.5, sums)
            length = np.sqrt(total(sums * sums) + np.float32(1e-3))
            node.length[hop] = min(length * (1 / _UNIT), _LONGEST)
            store(node.picture, hop * WIDE, sums * (np.float32(_UNIT) / length))
