"""How active each node has been, up to the event, over short and long horizons."""

from typing import Any

import numpy as np

from detectors.compiled import Floats, Ints, Records, inlined, kernel
from detectors.graph.rows import Column
from detectors.graph.table import Table
from detectors.lanes import LANES, load, sqrt, store

HALF_LIVES = 8.0 * 4.0 ** np.arange(LANES)
"""In events, from 8 to 131,072. Counting in events assumes no time scale."""

WIDTH = 2 * LANES
"""A node's features: its edges sent at each half-life, then its edges received."""

COLUMNS: dict[str, Column] = {"activity": (np.float32, (WIDTH,)), "last_event": (np.int64, ())}

_STEP = 2048
_FLOOR = 1e-10  # keeps faded counts clear of slow subnormal arithmetic

# The fading over any gap is one row of each, multiplied: no exponential is taken per event.
_FINE, _COARSE = (
    (0.5 ** (np.arange(_STEP)[:, None] * unit / HALF_LIVES) + _FLOOR).astype(np.float32)
    for unit in (1, _STEP)
)


def observe(nodes: Table, slots: Ints, first_event: int) -> Floats:
    """Read the features of each edge's nodes as they were just before it, and count the edge.

    Parameters
    ----------
    slots
        Shape ``(k, edges)``: sources, targets, and any bystanders to read at the same moment.
    first_event
        How many edges came before these.

    Returns
    -------
    Shape ``(k, edges, WIDTH)``.
    """
    return _observe(nodes.rows, slots, first_event, _FINE, _COARSE)


def worth(nodes: Records, event: int) -> Floats:
    """The log of each node's edges over the longest horizon: what is lost by forgetting it."""
    counts = nodes["activity"][:, LANES - 1] + nodes["activity"][:, -1]
    faded: Floats = np.log2(counts) - (event - nodes["last_event"]) / HALF_LIVES[-1]
    return faded


@kernel
def _observe(nodes: Records, slots: Ints, first_event: int, fine: Floats, coarse: Floats) -> Floats:
    edges = slots.shape[1]
    features = np.empty((len(slots), edges, WIDTH), np.float32)
    for i in range(edges):
        event = first_event + i
        for role in range(len(slots)):
            node, at = nodes[slots[role, i]], (role * edges + i) * WIDTH
            fading = _fading(event - node.last_event, fine, coarse)
            for side in (0, LANES):
                # A fourth root squashes like a logarithm, and has an instruction of its own.
                store(features, at + side, sqrt(sqrt(load(node.activity, side) * fading)))
        for role in range(2):
            node = nodes[slots[role, i]]
            fading, node.last_event = _fading(event - node.last_event, fine, coarse), event
            for side in range(2):
                counted = load(node.activity, side * LANES) * fading + (
                    1 if side == role else _FLOOR
                )
                store(node.activity, side * LANES, counted)
    return features


@inlined
def _fading(gap: int, fine: Floats, coarse: Floats) -> Any:
    gap = min(gap, _STEP * _STEP - 1)
    return load(fine, gap % _STEP * LANES) * load(coarse, gap // _STEP * LANES)
