"""Lowering the edges that repeat a false alert."""

import numpy as np

from detectors.compiled import Bytes, Doubles, Flags, Floats, Records, kernel
from detectors.graph.clock import US
from detectors.labels.feedback.traits import WIDTH, Scale, reach
from detectors.state import Stateful

_PRECEDENT = np.dtype(
    [
        *((name, "u4") for name in ("src", "dst", "second")),
        *((name, "f4") for name in ("relief", "reach")),
        ("traits", "u1", WIDTH),
    ]
)
_ORDINARY, _NEAR, _LEAST_AGREEMENT = 2.0, 14.0, 0.5
_MOST, _MOST_PER_NODE, _SIEVE = 256, 4, 4096


class Precedents(Stateful):
    """Cleared edges that had scored high.

    One excuses a later edge that shares its source or target and looks like it, by no more than its
    own excess. So the same act by another node is still odd, and so is a larger one by this node.
    """

    saved = ("_rows", "_closeness", "_sieve")

    def __init__(self) -> None:
        self._rows = np.empty(0, _PRECEDENT)
        self._closeness: Floats = np.zeros(0, np.float32)
        self._sieve = np.zeros(0, np.bool_)

    def __len__(self) -> int:
        return len(self._rows)

    def __call__(self, ends: Records, traits: Bytes, scores: Doubles) -> Doubles:
        """Give the scores with feedback, from the edges' ends as the store has them."""
        return _excused((self._rows, self._closeness, self._sieve), ends, traits, scores)

    def learn(self, cases: Records, agreement: Doubles, scale: Scale) -> bool:
        """Take the latest few of each node that like cases bear out. Says whether they changed."""
        is_fit = (cases["y"] == 0) & (cases["score"] > _ORDINARY) & (agreement > _LEAST_AGREEMENT)
        chosen = np.flatnonzero(is_fit)[::-1]
        for end in ("src", "dst"):
            earlier = np.tril(cases[end][chosen, None] == cases[end][chosen], -1).sum(axis=1)
            chosen = chosen[earlier < _MOST_PER_NODE]
        chosen = chosen[:_MOST]
        rows = np.empty(len(chosen), _PRECEDENT)
        for name in ("src", "dst", "second", "traits"):
            rows[name] = cases[name][chosen]
        rows["relief"] = (cases["score"][chosen] - _ORDINARY) * agreement[chosen]
        has_changed = not np.array_equal(rows["traits"], self._rows["traits"])
        rows["reach"] = reach(scale.standard(rows["traits"]), _NEAR)
        self._closeness = np.reciprocal(np.square(scale.spread))
        self._hold(rows)
        return has_changed

    def erase(self, until_us: int) -> None:
        """Drop those up to a time."""
        self._hold(self._rows[self._rows["second"] > until_us // US])

    def _hold(self, rows: Records) -> None:
        self._rows, self._sieve = rows, np.zeros(_SIEVE * bool(len(rows)), np.bool_)
        self._sieve[(np.append(rows["src"], rows["dst"]) >> 2) % _SIEVE] = True


@kernel
def _excused(
    held: tuple[Records, Floats, Flags], ends: Records, traits: Bytes, scores: Doubles
) -> Doubles:
    (precedents, closeness, sieve), excused = held, scores.copy()
    for i in range(len(scores)):
        src, dst = ends[i, 0], ends[i, 1]
        if scores[i] > _ORDINARY and (sieve[(src >> 2) % _SIEVE] or sieve[(dst >> 2) % _SIEVE]):
            for each in precedents:
                if each.src == src or each.dst == dst:
                    distance = 0.0
                    for at in range(WIDTH):
                        distance += closeness[at] * (float(traits[i, at]) - each.traits[at]) ** 2
                    relief = each.relief * np.exp(-distance / each.reach)
                    excused[i] = min(excused[i], max(scores[i] - relief, _ORDINARY))
    return excused
