"""A picture of each node's neighbourhood, one, two and three hops out.

Hop 0 is a node's ±1 signature. When a snapshot closes, each of its distinct pairs adds each
end's hop ``l - 1`` to the other's hop ``l``. The cosine of two nodes' hops then estimates how
many short paths join them. A hop is kept as a direction in 16-bit integers, and a length.
"""

import numpy as np
from numpy.typing import NDArray

from detectors.compiled import Floats, Ints, Keys, inlined, kernel, mix
from detectors.graph.rows import Column
from detectors.graph.snapshots import Snapshot
from detectors.graph.table import Table
from detectors.lanes import LANES, load, multiply_add, splat, store, total

HOPS, _WIDTH = 3, 64
COLUMNS: dict[str, Column] = {
    "picture": (np.int16, (HOPS, _WIDTH)),
    "length": (np.float32, (HOPS,)),
}

Pictures = NDArray[np.int16]

_UNIT = 32_000.0
_LONGEST = 40.0  # a longer sum is cut back, so that old neighbours fade
_SIGNS = (np.unpackbits(np.arange(256, dtype=np.uint8)[:, None], axis=1) * 2.0 - 1).astype(
    np.float32
)


def repaint(nodes: Table, snapshot: Snapshot) -> None:
    """Add a closed snapshot's neighbours to the pictures of its nodes."""
    _repaint(
        nodes["picture"], nodes["length"], nodes["key"], snapshot.slots, snapshot.edge_index, _SIGNS
    )


@inlined
def cosines(pictures: Pictures, src: int, dst: int, out: Floats, row: int, at: int) -> None:
    """Write the nine cosines of one node's hops with another's, into a row from a column on."""
    for hop in range(HOPS):
        one = two = three = splat(0)
        for lane in range(0, _WIDTH, LANES):
            own = load(pictures, (src * HOPS + hop) * _WIDTH + lane)
            theirs = dst * HOPS * _WIDTH + lane
            one = multiply_add(own, load(pictures, theirs), one)
            two = multiply_add(own, load(pictures, theirs + _WIDTH), two)
            three = multiply_add(own, load(pictures, theirs + 2 * _WIDTH), three)
        out[row, at + hop * HOPS] = total(one) * _UNIT**-2
        out[row, at + hop * HOPS + 1] = total(two) * _UNIT**-2
        out[row, at + hop * HOPS + 2] = total(three) * _UNIT**-2


@kernel
def _repaint(
    pictures: Pictures, lengths: Floats, keys: Keys, slots: Ints, links: Ints, signs: Floats
) -> None:
    sums = np.empty(_WIDTH, np.float32)
    # The farthest hop goes first, so that each reads its neighbours as they were.
    for hop in range(HOPS - 1, -1, -1):
        link = 0
        for node, slot in enumerate(slots):
            own = (slot * HOPS + hop) * _WIDTH
            for lane in range(0, _WIDTH, LANES):
                store(sums, lane, load(pictures, own + lane) * splat(lengths[slot, hop] / _UNIT))
            while link < links.shape[1] and links[0, link] == node:
                other, link = slots[links[1, link]], link + 1
                bits = keys[other]
                for lane in range(0, _WIDTH, LANES):
                    if hop:
                        theirs = load(pictures, (other * HOPS + hop - 1) * _WIDTH + lane)
                        store(sums, lane, multiply_add(theirs, splat(1 / _UNIT), load(sums, lane)))
                    else:
                        bits = mix(bits) if lane % 64 == 0 else bits >> np.uint64(LANES)
                        sign = load(signs, np.int64(bits & np.uint64(255)) * LANES)
                        store(sums, lane, multiply_add(sign, splat(_WIDTH**-0.5), load(sums, lane)))
            squares = splat(1e-12)
            for lane in range(0, _WIDTH, LANES):
                squares = multiply_add(load(sums, lane), load(sums, lane), squares)
            length = np.sqrt(total(squares))
            lengths[slot, hop] = min(length, _LONGEST)
            for lane in range(0, _WIDTH, LANES):
                store(pictures, own + lane, load(sums, lane) * splat(_UNIT / length))
