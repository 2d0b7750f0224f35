"""What was known of each edge when it was scored, kept until its label comes."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from detectors.compiled import Bytes, Doubles, Flags, Ints, Keys, Records, kernel
from detectors.graph.batch import EdgeBatch
from detectors.graph.clock import US
from detectors.graph.keys import node_keys
from detectors.graph.rows import Column, Rows
from detectors.labels.feedback.traits import CLEAR_SCORE, WIDTH, novelty
from detectors.labels.labels import KINDS, label_keys
from detectors.state import Stateful

COLUMNS: dict[str, Column] = {
    "event": (np.uint64, ()),  # its label's key
    **dict.fromkeys(("src", "dst", "group"), (np.uint32, ())),  # the low halves of theirs
    "second": (np.uint32, ()),  # of elapsed event time
    "score": (np.float16, ()),  # before feedback
    "given": (np.float16, ()),
    "traits": (np.uint8, (WIDTH,)),
}
ROW = np.dtype([(name, *column) for name, column in COLUMNS.items()])

_KEYS_OF = {"edges": ("event",), "nodes": ("src", "dst"), "groups": ("group",)}
_MOST_PER_LABEL, _SIEVE, _HIGHEST = 16, 2**15, 1000
_SKIMMED, _LARGE, _MOST_RESERVED = 256, 2**15, 2**22
_OLDER_SHARE, _KEPT = 1 / 8, 3 / 4
# For each older table: the share of what comes to it that it draws, and the oddest share besides.
_DRAWN, _ODDEST, _ODD_SCORE = 1 / 32, 1 / 32, (3.0, 5.0)


def end_keys(ends: Keys) -> NDArray[np.uint32]:
    """Nodes' keys as the store has them."""
    return label_keys("nodes", ends).astype(np.uint32)


class Store(Stateful):
    """Every recent edge, and of older ones the odd and a sample.

    What leaves a full table is thinned into the next. So verdicts on alerts find their edges long
    after the horizon, and so do enough of the labels on edges that were never flagged.
    """

    saved = ("_recent", "_older", "_oldest")

    def __init__(self) -> None:
        self._recent, self._older, self._oldest = (Rows(**COLUMNS) for _ in range(3))
        self._reserved = 0

    @property
    def size(self) -> int:
        """How many edges it holds."""
        return sum(table.size for table in self._tables)

    @property
    def recent(self) -> int:
        """How many of them are within the horizon."""
        return self._recent.size

    @property
    def horizon_s(self) -> float:
        """The span of event time of which every edge is held."""
        seconds = self._recent["second"]
        return float(seconds[-1] - seconds[0]) if len(seconds) else 0.0

    def add(
        self, edges: EdgeBatch, elapsed_us: Doubles, traits: Bytes, scores: tuple[Doubles, Doubles]
    ) -> None:
        """Keep edges, with their scores before feedback and after."""
        ends = end_keys(edges.ends)
        self._recent.append(
            event=label_keys("edges", edges.event_keys()),
            src=ends[:, 0],
            dst=ends[:, 1],
            second=np.minimum(elapsed_us / US, 2**32 - 1),
            score=np.minimum(scores[0], _HIGHEST),
            given=np.minimum(scores[1], _HIGHEST),
            traits=traits,
        )
        if edges.group is not None:
            groups = node_keys(pc.fill_null(edges.group.cast(pa.large_string()), ""))
            self._recent["group"][self._recent.size - len(edges) :] = label_keys("groups", groups)

    def fit(self, limit_bytes: int, seed: list[int]) -> None:
        """Between blocks, thin the oldest quarter of a table that is past its share."""
        most = limit_bytes // ROW.itemsize
        side = int(most * _OLDER_SHARE)
        self._reserve(most)
        if self._recent.size <= most - 2 * side and self._older.size <= side:
            return
        rng = np.random.default_rng(seed)
        for step, (table, room) in enumerate(
            zip(self._tables, (most - 2 * side, side, side), strict=True)
        ):
            if table.size <= room:
                continue
            count = table.size - int(room * _KEPT)
            if table is not self._oldest:
                given = table["given"][:count].astype(np.float32)
                chance = np.full(count, _DRAWN)
                bar = min(float(np.quantile(given, 1 - _ODDEST)), _ODD_SCORE[step])
                odd = np.flatnonzero(given > bar)
                chance[odd] = novelty(table["traits"][odd]) ** step  # or a flood would take it all
                kept = np.flatnonzero(rng.random(count) < chance)
                self._tables[step + 1].append(**{name: table[name][kept] for name in COLUMNS})
            table.remove_first(count)

    def erase(self, until_us: int) -> None:
        """Drop the edges up to a time."""
        for table in self._tables:
            if count := int(np.count_nonzero(table["second"] <= until_us // US)):
                table.remove_first(count)

    def find(self, keys: Keys) -> tuple[Ints, Records]:
        """The latest few edges of distinct label keys, each with its key's place, in that order."""
        found = [(np.empty(0, np.int64), np.empty(0, np.int64))]
        for number, kind in enumerate(KINDS):
            asked = np.flatnonzero((keys & 3 == number) & (keys >> 2 > 0))
            for name in _KEYS_OF[kind] if len(asked) else ():
                owners, places = self._search(name, keys[asked].astype(COLUMNS[name][0]))
                found.append((asked[owners], places))
        owners, places = map(np.concatenate, zip(*found, strict=True))
        order = np.lexsort((places, owners))
        owners, places = owners[order], places[order]
        is_late = owners.searchsorted(owners, "right") - np.arange(len(owners)) <= _MOST_PER_LABEL
        return owners[is_late], self._take(places[is_late])

    def latest(self, count: int) -> tuple[Bytes, float]:
        """The traits of some ordinary edges among the latest, and the share that is ordinary."""
        rows = slice(-count, None, count // _SKIMMED + 1)
        is_ordinary = self._recent["score"][rows] < CLEAR_SCORE
        traits = self._recent["traits"][rows][is_ordinary]
        return traits, len(traits) / max(len(is_ordinary), 1)

    def sample(self, count: int, among: int, rng: np.random.Generator) -> Records:
        """Draw ordinary edges from the latest so many, or further back if a flood has left few."""
        total = self.size
        while True:
            drawn = rng.choice(min(among, total), min(count, among, total), replace=False)
            rows = self._take(total - 1 - drawn)
            is_ordinary = rows["score"] < CLEAR_SCORE
            if is_ordinary.sum() > len(rows) // 4 or among >= total:
                return rows.compress(is_ordinary)
            among *= 4

    @property
    def _tables(self) -> tuple[Rows, Rows, Rows]:
        return self._recent, self._older, self._oldest

    def _reserve(self, most: int) -> None:
        """Spare a large table the copies of growing, and give memory back if the limit falls."""
        is_near = 3 * most // 4 <= self._reserved <= 5 * most // 4
        if max(self.size, self._reserved) > _LARGE and not is_near:
            self._reserved = max(most, self.size)
            for table in self._tables:
                table.reserve(min(self._reserved, _MOST_RESERVED) * (table is self._recent))

    def _search(self, name: str, keys: Keys) -> tuple[Ints, Ints]:
        """Which key each match in a column is of, and its place among all rows by age."""
        sieve, order = np.zeros(_SIEVE, np.bool_), np.argsort(keys)
        sieve[(keys >> 2) % _SIEVE] = True
        found, start, most = [], 0, 1 if name == "event" else _MOST_PER_LABEL
        for table in reversed(self._tables):
            owners, places = _matches(table[name], sieve, keys[order], most)
            found.append((order[owners], start + places))
            start += table.size
        owners, places = map(np.concatenate, zip(*found, strict=True))
        return owners, places

    def _take(self, places: Ints) -> Records:
        rows, start = np.empty(len(places), ROW), 0
        for table in reversed(self._tables):
            own = np.flatnonzero((places >= start) & (places < start + table.size))
            at = places[own] - start
            for name in COLUMNS if len(own) else ():
                rows[name][own] = table[name].take(at, axis=0)
            start += table.size
        return rows


@kernel
def _matches(column: Keys, sieve: Flags, ordered: Keys, most: int) -> tuple[Ints, Ints]:
    """Each key's last few places in a column. The sieve spares most rows a search."""
    seen, found = np.zeros(len(ordered), np.int64), np.empty((2, most * len(ordered)), np.int64)
    count = 0
    for i in range(len(column) - 1, -1, -1):
        key = column[np.uint64(i)]
        if sieve[np.uint64(key >> np.uint8(2)) % np.uint64(_SIEVE)]:
            at = min(np.searchsorted(ordered, key), len(ordered) - 1)
            if ordered[at] == key and seen[at] < most:
                found[0, count], found[1, count] = at, i
                seen[at] += 1
                count += 1
                if count == found.shape[1]:
                    break
    return found[0, :count], found[1, :count]
