"""What is known of an edge's ends and of their pair, just before the edge.

Each count fades, by beats or by pulses (:mod:`detectors.features.pace`), and is given as its
logarithm. The features are a source half, a target half and a join.
"""

from typing import Any

import numpy as np

from detectors.compiled import Doubles, Floats, Ints, Keys, inlined, kernel
from detectors.features.pictures import Pictures, cosines
from detectors.graph.rows import Column
from detectors.graph.table import Table
from detectors.lanes import LANES, halved, load, multiply_add, rough_log2, splat, store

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
UNMET = LIKENESS + LANES + 5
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
FAINTEST = 2.0**-5  # added before the logarithm: a count below this is as good as none
_FLOOR = 1e-10  # keeps faded counts clear of slow subnormal arithmetic

BEAT, PULSE, BORN, SEEN_US, LAST_SENT, LAST_RECEIVED = range(6)
NODE_COLUMNS: dict[str, Column] = {
    "counts": (np.float32, (NODE_COUNTS,)),
    "marks": (np.float64, (6,)),
    "company": (np.float32, (2,)),  # how well known its targets usually are, and its sources
}
PAIR_COLUMNS: dict[str, Column] = {
    "counts": (np.float32, (2 * LANES,)),
    "marks": (np.float64, (4,)),
}


def count_of(feature: Any) -> Any:
    """The count behind a feature, to within 6%."""
    return np.maximum(2 ** (8 * feature) - 1, 0) * FAINTEST


def feature_of(count: Any) -> Any:
    """The reverse of :func:`count_of`."""
    return np.log2(1 + count / FAINTEST) / 8


@inlined
def _fading(rates: Floats, row: int, beats: float, pulses: float) -> Any:
    by_pulse = load(rates, (2 * row + 1) * LANES) * splat(pulses)
    return halved(multiply_add(load(rates, 2 * row * LANES), splat(beats), by_pulse))


@inlined
def _squash(counts: Any) -> Any:
    return rough_log2(multiply_add(counts, splat(1 / FAINTEST), splat(1))) * splat(1 / 8)


@inlined
def _fade_node(counts: Floats, slot: int, beats: float, pulses: float, rates: Floats) -> None:
    fading = _fading(rates, _BY_BEAT, beats, pulses)
    for block in range(NODE_COUNTS // LANES):
        if block * LANES >= TIMED:
            fading = _fading(rates, block - TIMED // LANES + _BY_PULSE, beats, pulses)
        at = slot * NODE_COUNTS + block * LANES
        store(counts, at, multiply_add(load(counts, at), fading, splat(_FLOOR)))


@inlined
def _add(counts: Floats, at: int, amount: Any) -> None:
    store(counts, at, load(counts, at) + amount)


def observe(
    nodes: tuple[Floats, Doubles, Floats, Pictures],
    pairs: tuple[Floats, Doubles],
    edges: tuple[Keys, Ints, Ints, Doubles],
    climate: tuple[Floats, Doubles],
    features: Floats,
) -> None:
    """Fill the first ``WIDTH`` columns of each edge's features, and then count the edge."""
    _observe(nodes, pairs, edges, climate, features, _RATES, _HALVES)


@kernel
def _observe(
    nodes: tuple[Floats, Doubles, Floats, Pictures],
    pairs: tuple[Floats, Doubles],
    edges: tuple[Keys, Ints, Ints, Doubles],
    climate: tuple[Floats, Doubles],
    features: Floats,
    rates: Floats,
    halves: Floats,
) -> None:
    counts, marks, company, pictures = nodes
    pair_counts, pair_marks = pairs
    keys, slots, pair_slots, stamps = edges
    usual, tally = climate
    for i in range(len(slots)):
        out = i * features.shape[1]
        beat, pulse, step, pause = stamps[i, 0], stamps[i, 1], stamps[i, 2], stamps[i, 3]
        for end in range(2):
            slot, half = slots[i, end], end * NODE_WIDTH
            extra = half + NODE_COUNTS
            known = marks[slot, BORN] > 0
            _fade_node(counts, slot, beat - marks[slot, BEAT], pulse - marks[slot, PULSE], rates)
            for at in range(0, NODE_COUNTS, LANES):
                store(features, out + half + at, _squash(load(counts, slot * NODE_COUNTS + at)))
            features[i, extra] = min(beat - marks[slot, BORN], _EVER) / 256 * known
            features[i, extra + 1] = (
                min(beat - marks[slot, LAST_SENT], _EVER) / 32 * (marks[slot, LAST_SENT] > 0)
            )
            features[i, extra + 2] = (
                min(beat - marks[slot, LAST_RECEIVED], _EVER)
                / 32
                * (marks[slot, LAST_RECEIVED] > 0)
            )
            features[i, extra + 3] = min(pulse - marks[slot, PULSE], _EVER) / 8 * known
            features[i, extra + 4], features[i, extra + 5] = (
                known and pulse == marks[slot, PULSE],
                not known,
            )
            features[i, extra + 6] = features[i, extra + 7] = 0
            store(features, out + extra, _squash(load(features, out + extra)))
            features[i, extra + 6], features[i, extra + 7] = company[slot, 0], company[slot, 1]
            marks[slot, BEAT], marks[slot, PULSE] = beat, pulse
            marks[slot, SEEN_US] = stamps[i, 6]
            marks[slot, BORN] = marks[slot, BORN] if known else beat

        pair, way = pair_slots[i], np.int64(keys[i, 0] > keys[i, 1])
        fading = _fading(
            rates, _OF_PAIRS, beat - pair_marks[pair, BEAT], pulse - pair_marks[pair, PULSE]
        )
        for side in range(2):
            at = (2 * pair + (way ^ side)) * LANES
            store(pair_counts, at, multiply_add(load(pair_counts, at), fading, splat(_FLOOR)))
            store(features, out + PAIR + side * LANES, _squash(load(pair_counts, at)))
        met = pair_marks[pair, BORN] > 0
        new = pair_counts[pair, way * LANES + 3] < FAINTEST
        mutual = pair_counts[pair, (1 - way) * LANES + 3] >= FAINTEST
        timing = LIKENESS + LANES
        features[i, timing] = 0
        features[i, timing + 1] = min(beat - pair_marks[pair, BORN], _EVER) / 256 * met
        features[i, timing + 2] = min(beat - pair_marks[pair, BEAT], _EVER) / 32 * met
        features[i, timing + 3], features[i, timing + 4], features[i, timing + 5] = (
            pause,
            1 / step - 1,
            not met,
        )
        features[i, timing + 6], features[i, timing + 7] = new, slots[i, 0] == slots[i, 1]
        store(features, out + timing, _squash(load(features, out + timing)))
        cosines(pictures, slots[i, 0], slots[i, 1], features, i, LIKENESS)
        store(features, out + CLIMATE, load(usual, 0))

        pair_marks[pair, BEAT], pair_marks[pair, PULSE] = beat, pulse
        pair_marks[pair, SEEN_US] = stamps[i, 6]
        pair_marks[pair, BORN] = pair_marks[pair, BORN] if met else beat
        visits = (
            pair_counts[pair, way * LANES + 4] + 1 / (1 + pair_counts[pair, way * LANES + 7]) ** 2
        )
        _add(pair_counts, (2 * pair + way) * LANES, splat(1))
        pair_counts[pair, way * LANES + 4] = visits
        near = max(
            features[i, LIKENESS],
            features[i, LIKENESS + 1],
            features[i, LIKENESS + 3],
            features[i, LIKENESS + 4],
        )
        strange = min(max(1.25 - 2.5 * near, 0), 1) * (not met)
        for end in range(2):
            slot, side = slots[i, end], load(halves, end * LANES)
            own = slot * NODE_COUNTS
            # A visit is an edge after a quiet spell, so a burst of any size adds about one.
            for lane in range(3):
                counts[slot, VISITS + 4 * end + lane] += (
                    1 / (1 + counts[slot, end * LANES + 2 * lane + 1]) ** 2
                )
            counts[slot, VISITS + 4 * end + 3] += 1 / (1 + counts[slot, TIMED + 4 * end + 1]) ** 2
            _add(counts, own + SENT + end * LANES, splat(1))
            _add(counts, own + NEW_SENT + end * LANES, splat(new))
            _add(counts, own + TIMED, side)
            _add(counts, own + STRANGERS, side * splat(strange))
            _add(counts, own + MUTUAL, side * splat(mutual))
            marks[slot, LAST_SENT + end] = beat
            if new:
                other = (1 - end) * NODE_WIDTH + NEW_SENT + (1 - end) * LANES + LANES - 1
                share = max(1 / counts[slot, NEW_SENT + end * LANES + LANES - 1], 0.05)
                company[slot, end] += share * (features[i, other] - company[slot, end])
        newcomer = features[i, NODE_COUNTS + 5] + features[i, NODE_WIDTH + NODE_COUNTS + 5] > 0
        tally[0] += step
        tally[1] += step * new
        tally[2] += step * mutual
        tally[3] += step * newcomer
        tally[4] += step * strange
        tally[5] += step * (pause == 0)
        tally[6] += step * features[i, SENT + 3]
        tally[7] += step * features[i, NODE_WIDTH + RECEIVED + 3]


@kernel
def squashed(counts: Floats, slots: Ints) -> Floats:
    """Some nodes' counts as features, as they were at each one's last edge."""
    features = np.empty((len(slots), NODE_COUNTS), np.float32)
    for i, slot in enumerate(slots):
        for at in range(0, NODE_COUNTS, LANES):
            store(features, i * NODE_COUNTS + at, _squash(load(counts, slot * NODE_COUNTS + at)))
    return features


def worth(table: Table, beat: float) -> Doubles:
    """What is lost by forgetting each node or pair: its history, against how long it was idle.

    A flood of one-off ids therefore pushes out its own kind, and not the established ones.
    """
    counts = table["counts"]
    of_nodes = counts.shape[1] == NODE_COUNTS
    visits = counts[:, [VISITS, VISITS + 4] if of_nodes else [4, LANES + 4]].sum(axis=1)
    edges = counts[:, [LANES - 1, 2 * LANES - 1] if of_nodes else [3, LANES + 3]].sum(axis=1)
    idle = beat - table["marks"][:, BEAT]
    worth: Doubles = visits * np.log1p(edges) ** 2 / (idle + table.size)
    return worth
