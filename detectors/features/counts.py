"""What is known of an edge's ends and of their pair, just before the edge.

Each count fades, by beats or by pulses (:mod:`detectors.features.pace`), and is given as its
logarithm. The features are a source half, a target half and a join.
"""

from typing import Any

import numpy as np

from detectors.compiled import Doubles, Floats, Records, inlined
from detectors.features.pictures import HOPS, cosine
from detectors.graph.rows import Column
from detectors.lanes import LANES, halved, load, multiply_add, pack, rough_log2, store

_EVER = 2.0**24
HALF_LIVES = (4, 16, 64, 256, 1024, 8192, 131_072, _EVER)
_NEVER = (np.inf,) * LANES

# A node's counts, in blocks of eight. The last four blocks are half sent, half received.
SENT, RECEIVED, NEW_SENT, NEW_RECEIVED, TIMED, STRANGERS, MUTUAL, VISITS = range(
    0, 8 * LANES, LANES
)
NODE_COUNTS = 8 * LANES
NODE_WIDTH = NODE_COUNTS + LANES  # and its ages and habits
PAIR = 2 * NODE_WIDTH  # the pair's counts, and then those of its reverse
LIKENESS = PAIR + 2 * LANES  # nine cosines, and then the pair's ages and the edge's own timing
UNMET, _NEW = LIKENESS + LANES + 5, LIKENESS + LANES + 6
CLIMATE = LIKENESS + 2 * LANES
WIDTH = CLIMATE + LANES

# Rows of half-lives: in beats, and then in pulses.
_BY_BEAT, _BY_PULSE, _OF_STRANGERS, _OF_MUTUAL, _OF_VISITS, _OF_PAIRS = range(6)
_RATES: Floats = np.float32(1) / np.array(
    [
        (HALF_LIVES, _NEVER),
        (_NEVER, (2, 32, 512, 16_384) * 2),
        ((64, 512, 4096, _EVER) * 2, _NEVER),
        ((16, 256, 4096, _EVER) * 2, _NEVER),
        ((_EVER,) * LANES, _NEVER),
        ((16, 256, 4096, _EVER, _EVER, *_NEVER[:3]), (*_NEVER[:5], 2, 32, 512)),
    ],
    np.float32,
)
_HALVES = np.repeat(np.eye(2, dtype=np.float32), LANES // 2, axis=1)
LOG_FAINTEST = -5.0
FAINTEST = 2**LOG_FAINTEST  # added before the logarithm: a count below this is as good as none
_FLOOR = 1e-10  # keeps faded counts clear of slow subnormal arithmetic

_MARKS: dict[str, Column] = dict.fromkeys(("beat", "pulse", "born", "seen_us"), (np.float64, ()))
NODE_COLUMNS: dict[str, Column] = {
    "counts": (np.float32, (NODE_COUNTS,)),
    **_MARKS,
    "last": (np.float64, (2,)),  # the beats at which it last sent, and last received
    "company": (np.float32, (2,)),  # how well known its targets usually are, and its sources
}
PAIR_COLUMNS: dict[str, Column] = {"counts": (np.float32, (2 * LANES,)), **_MARKS}


def count_of(feature: Any) -> Any:
    """The count behind a feature, to within 6%."""
    return np.maximum(2 ** (8 * feature) - 1, 0) * FAINTEST


def feature_of(count: Any) -> Any:
    """The reverse of :func:`count_of`."""
    return np.log2(1 + count / FAINTEST) / 8


@inlined
def _fading(row: int, beats: float, pulses: float) -> Any:
    by_pulse = load(_RATES, (2 * row + 1) * LANES) * pulses
    return halved(multiply_add(load(_RATES, 2 * row * LANES), beats, by_pulse))


@inlined
def squash(counts: Any) -> Any:
    """Lanes of counts as features: :func:`feature_of`, to within 6% of the count."""
    return rough_log2(multiply_add(counts, 1 / FAINTEST, 1)) * (1 / 8)


@inlined
def _add(counts: Floats, at: int, amount: Any) -> None:
    store(counts, at, load(counts, at) + amount)


@inlined
def _mark(row: Any, stamp: Any) -> None:
    row.beat, row.pulse, row.seen_us = stamp.beat, stamp.pulse, stamp.now_us
    row.born = row.born or stamp.beat


@inlined
def _read_node(node: Any, stamp: Any, features: Floats, out: int) -> None:
    """Bring a node's counts up to an edge, and write its half of the features."""
    beat, known = stamp.beat, node.born > 0
    beats, pulses = beat - node.beat, stamp.pulse - node.pulse
    fading = _fading(_BY_BEAT, beats, pulses)
    for block in range(NODE_COUNTS // LANES):
        if block * LANES >= TIMED:
            fading = _fading(block - TIMED // LANES + _BY_PULSE, beats, pulses)
        faded = multiply_add(load(node.counts, block * LANES), fading, _FLOOR)
        store(node.counts, block * LANES, faded)
        store(features, out + block * LANES, squash(faded))
    ages = (
        min(beat - node.born, _EVER) / 256 * known,
        min(beat - node.last[0], _EVER) / 32 * (node.last[0] > 0),
        min(beat - node.last[1], _EVER) / 32 * (node.last[1] > 0),
        min(pulses, _EVER) / 8 * known,
        known & (pulses == 0),
        not known,
        0,
        0,
    )
    company = pack((0, 0, 0, 0, 0, 0, node.company[0], node.company[1]))
    store(features, out + NODE_COUNTS, squash(pack(ages)) + company)
    _mark(node, stamp)


@inlined
def _count_at_node(node: Any, end: int, new: bool, strange: float, mutual: bool) -> None:
    counts, side, own = node.counts, load(_HALVES, end * LANES), end * LANES
    # A visit is an edge after a quiet spell, so a burst of any size adds about one.
    a, b, c, d = counts[own + 1], counts[own + 3], counts[own + 5], counts[TIMED + 4 * end + 1]
    recent = pack((a, b, c, d, a, b, c, d)) + 1
    _add(counts, VISITS, side / (recent * recent))
    _add(counts, SENT + own, 1)
    _add(counts, NEW_SENT + own, new)
    _add(counts, TIMED, side)
    _add(counts, STRANGERS, side * strange)
    _add(counts, MUTUAL, side * mutual)


@inlined
def observe_pair(pair: Any, shape: tuple[int, bool], stamp: Any, features: Floats) -> bool:
    """Fill the features of an edge's pair, and then count it. Says whether it has been answered.

    ``shape`` has which of its pair's two directions it takes, and whether it is a self-loop.
    """
    way, is_loop = shape[0] * LANES, shape[1]
    fading = _fading(_OF_PAIRS, stamp.beat - pair.beat, stamp.pulse - pair.pulse)
    for side in range(0, 2 * LANES, LANES):
        faded = multiply_add(load(pair.counts, way ^ side), fading, _FLOOR)
        store(pair.counts, way ^ side, faded)
        store(features, PAIR + side, squash(faded))
    met, new = pair.born > 0, pair.counts[way + 3] < FAINTEST
    mutual: bool = pair.counts[(way ^ LANES) + 3] >= FAINTEST
    age, idle = min(stamp.beat - pair.born, _EVER) / 256, min(stamp.beat - pair.beat, _EVER) / 32
    timing = 0, age * met, idle * met, stamp.pause, 1 / stamp.step - 1, not met, new, is_loop
    store(features, LIKENESS + LANES, squash(pack(timing)))
    _mark(pair, stamp)
    _add(pair.counts, way, pack((1, 1, 1, 1, 1 / (1 + pair.counts[way + 7]) ** 2, 1, 1, 1)))
    return mutual


@inlined
def observe_ends(ends: tuple[Any, Any], mutual: bool, stamp: Any, features: Floats) -> None:
    """After the pair's features, fill those of the ends and their likeness, and count the edge."""
    for end in range(2):
        _read_node(ends[end], stamp, features, end * NODE_WIDTH)
    for hops in range(HOPS * HOPS):
        features[LIKENESS + hops] = cosine(ends[0], ends[1], hops)
    new, strange = features[_NEW] > 0, _strangeness(features)
    for end in range(2):
        node = ends[end]
        _count_at_node(node, end, new, strange, mutual)
        node.last[end] = stamp.beat
        if new:
            other = (1 - end) * NODE_WIDTH + NEW_SENT + (1 - end) * LANES + LANES - 1
            share = max(1 / node.counts[NEW_SENT + end * LANES + LANES - 1], 0.05)
            node.company[end] += share * (features[other] - node.company[end])


@inlined
def _strangeness(features: Floats) -> float:
    near = max(
        features[LIKENESS], features[LIKENESS + 1], features[LIKENESS + 3], features[LIKENESS + 4]
    )
    return float(min(max(1.25 - 2.5 * near, 0), 1) * (features[UNMET] > 0))


@inlined
def observe_climate(
    climate: tuple[Floats, Doubles], mutual: bool, stamp: Any, features: Floats
) -> None:
    """Last, fill in the climate, and add the edge to the sums behind it."""
    usual, tally = climate
    store(features, CLIMATE, load(usual, 0))
    tally[0] += stamp.step
    tally[1] += stamp.step * (features[_NEW] > 0)
    tally[2] += stamp.step * mutual
    tally[3] += stamp.step * (features[NODE_COUNTS + 5] + features[PAIR - LANES + 5] > 0)
    tally[4] += stamp.step * _strangeness(features)
    tally[5] += stamp.step * (stamp.pause == 0)
    tally[6] += stamp.step * features[SENT + 3]
    tally[7] += stamp.step * features[NODE_WIDTH + RECEIVED + 3]


def worth(rows: Records, beat: float, size: int) -> Floats:
    """What is lost by forgetting each node or pair: its history, against how long it was idle.

    A flood of one-off ids therefore pushes out its own kind, and not the established ones.
    """
    counts = rows["counts"]
    if counts.shape[1] == NODE_COUNTS:
        visits, edges = (
            counts[:, VISITS] + counts[:, VISITS + 4],
            counts[:, 7] + counts[:, LANES + 7],
        )
    else:
        visits, edges = counts[:, 4] + counts[:, LANES + 4], counts[:, 3] + counts[:, LANES + 3]
    worth: Floats = visits * np.log(1 + edges) ** 2 / (beat - rows["beat"] + size)
    return worth
