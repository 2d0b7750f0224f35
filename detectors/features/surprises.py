"""How surprising an edge's attributes are for its pair, its source, its target and the stream.

A surprise is minus the log of a tail probability. A value is surprising if it is rare where few
values are seen, or if it is a number far from the usual ones on a logarithmic scale. Both
judgements widen when there is little history, so a newcomer surprises nobody.
"""

from collections.abc import Mapping

import numpy as np
import pyarrow as pa

from detectors.compiled import Doubles, Floats, Ints, Keys, Records, bucket, kernel, mix, pair_key
from detectors.graph.attributes import Attribute
from detectors.graph.keys import node_keys
from detectors.graph.sketches import FEWEST_ROWS, resized, rows_for
from detectors.state import Stateful

SURPRISE, CONTEXT, USUAL_NUMBER, TIMES_SEEN, HISTORY = range(5)

_ROWS_PER_VALUE = 16
_MEMORY = 20_000.0  # at about this many edges, a context's older ones fade
_LEAST_VARIANCE, _MOST_FREEDOM = 0.04, 8.0

_CONTEXT = np.dtype(
    [
        ("key", "u8"),
        ("seen_us", "i8"),
        ("edges", "f8"),
        ("kinds", "f4"),
        ("numbers", "f4"),
        ("mean", "f4"),
        ("variance", "f4"),
    ]
)
_VALUE = np.dtype([("key", "u8"), ("seen_us", "i8"), ("edges", "f8"), ("count", "f8")])


class Surprises(Stateful):
    """Lossy tables of what is usual. Where two keys collide, the newer starts afresh."""

    saved = ("_contexts", "_values", "_judged")

    def __init__(self) -> None:
        self._contexts, self._values = (
            np.zeros(FEWEST_ROWS, _CONTEXT),
            np.zeros(FEWEST_ROWS, _VALUE),
        )
        self._judged = 0

    def observe(self, ends: Keys, elapsed_us: Ints, attrs: Mapping[str, Attribute]) -> Floats:
        """Judge and then learn. Gives ``(edges, attributes, 5)``, by this module's five indices.

        ``CONTEXT`` is where the surprise was greatest: 0 for the pair, then source, target and
        stream, or -1 if the value is missing. ``USUAL_NUMBER`` is NaN where rarity, and not size,
        was the cause.
        """
        if not attrs:
            return np.zeros((len(ends), 0, 5), np.float32)
        categories = np.stack([each.category for each in attrs.values()], axis=1)
        self._judged += int(np.count_nonzero(categories))
        return _observe(
            (self._contexts, self._values),
            (ends, elapsed_us),
            node_keys(pa.array(attrs)),
            categories,
            np.stack([each.number for each in attrs.values()], axis=1),
        )

    def fit(self, limit_bytes: int) -> None:
        """Grow with the stream, as far as the limit on each table allows."""
        rows = rows_for(_ROWS_PER_VALUE * self._judged, _CONTEXT.itemsize, limit_bytes)
        self._contexts, self._values = resized(self._contexts, rows), resized(self._values, rows)

    def erase(self, until_us: int) -> None:
        """Forget what has not been seen since a time."""
        for table in (self._contexts, self._values):
            table[table["seen_us"] <= until_us] = 0


@kernel
def _observe(
    tables: tuple[Records, Records],
    edges: tuple[Keys, Ints],
    names: Keys,
    categories: Keys,
    numbers: Doubles,
) -> Floats:
    (contexts, values), (ends, elapsed_us) = tables, edges
    found = np.zeros((len(ends), len(names), 5), np.float32)
    for i in range(len(ends)):
        owners = pair_key(ends[i, 0], ends[i, 1]), ends[i, 0], ~ends[i, 1], np.uint64(0)
        for a in range(len(names)):
            if not categories[i, a]:
                found[i, a, CONTEXT] = -1
                continue
            level = np.arcsinh(numbers[i, a])
            for who in range(4):
                key = mix(owners[who] ^ names[a])
                context = contexts[bucket(key, len(contexts))]
                if context.key != key:
                    context.key = key
                    context.edges = context.kinds = context.numbers = context.mean = 0
                    context.variance = 0
                key = mix(key ^ categories[i, a])
                value = values[bucket(key, len(values))]
                count = 0.0
                if value.key == key and value.edges <= context.edges:
                    count = value.count / (1 + (context.edges - value.edges) / _MEMORY)
                history = min(context.edges, _MEMORY)
                surprise, usual = np.log((history + 1) / (count + 1) / (context.kinds + 1)), np.nan
                context.edges += 1
                context.kinds += (count == 0) - context.kinds / _MEMORY
                value.key, value.edges, value.count = key, context.edges, count + 1
                context.seen_us = value.seen_us = elapsed_us[i]

                if not np.isnan(level):
                    seen, off = context.numbers, level - context.mean
                    freedom = min(seen - 1, _MOST_FREEDOM)
                    if freedom >= 2:  # Student's t, whose tails forgive a short history
                        variance = context.variance * (1 + 2 / freedom) + _LEAST_VARIANCE
                        far = freedom / 2 * np.log1p(off * off / variance / freedom)
                        far = min(far, 3 * np.log(seen))
                        if far > surprise:
                            surprise, usual = far, np.sinh(context.mean)
                    context.numbers = seen = min(seen + 1, _MEMORY)
                    context.mean += off / seen
                    context.variance += (off * (level - context.mean) - context.variance) / seen
                if surprise > found[i, a, SURPRISE]:
                    found[i, a, SURPRISE], found[i, a, CONTEXT] = surprise, who
                    found[i, a, USUAL_NUMBER] = usual
                    found[i, a, TIMES_SEEN], found[i, a, HISTORY] = count, history
    return found
