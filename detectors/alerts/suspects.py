"""Adding up the evidence against each node, edge by edge.

One odd edge in a thousand is what ordinary traffic looks like. What is worth an alert is a run
of them at one node. So each node, as a source and as a target, has a cumulative sum that odd
edges raise and ordinary ones lower, which also keeps a hub from standing out by its volume.

Most edges may be odd during an attack, so this work is compiled, and reports to
:mod:`detectors.alerts.incidents` only through a few signals for each suspect.
"""

import numpy as np

from detectors.alerts.budget import OVERWHELMING
from detectors.compiled import (
    Doubles,
    Flags,
    Ints,
    Keys,
    Records,
    bucket,
    inlined,
    kernel,
    pair_key,
)
from detectors.graph.batch import EdgeBatch
from detectors.graph.clock import US
from detectors.graph.sketches import FEWEST_ROWS, resized, rows_for
from detectors.state import Stateful

QUIET_S = 300
"""A suspect is dropped after this long with no odd edge, once 1,000 edges or a day have passed."""

ODD_P = 0.02
"""An edge is odd if its p-value is below this."""

RAISED, GREW, ENDED = range(3)

_LEADING_P, _RAISING_P = 0.01, 0.005
_MOST_PER_EDGE = 12.0
_ALONE_P, _ALONE_EVIDENCE = 1e-6, 25.0
_ORDINARY_COST = 0.5
_LEAD, _BAR, _LEVEL_CAP, _CALM = 3.3, 12.5, 40.0, 8.0
_SUSTAINED_EDGES = 500
_QUIET_EVENTS, _QUIET_MAX_S = 1000, 86_400
_SWEEP_S, _HEARTBEAT_S = 10, 3600
_MOST_ROWS, _WAYS, _ROWS_PER_RAISED = 32_768, 4, 8

_SUSPECT = np.dtype(
    [
        ("node", "u8"),
        ("is_target", "i8"),
        ("raised", "i8"),
        ("led", "i8"),  # whether an edge of this run has been flagged as its first sign
        ("hops", "i8"),  # how many odd edges in a path handed it their evidence
        ("level", "f8"),  # the cumulative sum, capped so that it can fall again in good time
        ("evidence", "f8"),  # the same, with no cap
        ("edges", "i8"),  # odd edges since it was raised
        ("peers", "i8"),
        ("repeats", "i8"),  # the most odd edges on one of its pairs
        ("since", "i8"),  # the journal's length before its first odd edge
        ("last_time", "f8"),
        ("last_us", "i8"),
        ("last_event", "i8"),
        ("told_edges", "i8"),
        ("told_evidence", "f8"),
        ("told_us", "i8"),
        ("signal", "i8"),  # this and the rest describe a signal, which is a copy of the row
        ("journal", "i8"),
        ("now_us", "i8"),
        ("row", "i8"),  # of the edge that caused it
    ]
)
_PAIR = np.dtype([("key", "u8"), ("repeats", "i8"), ("last_us", "i8"), ("last_event", "i8")])
_TOTALS = np.dtype(
    [("events", "i8"), ("journal", "i8"), ("raised", "i8"), ("swept_us", "i8"), ("now_us", "i8")]
)


class Suspects(Stateful):
    """A bounded table of nodes with odd edges. When it is full, the weakest gives way."""

    saved = ("_keys", "_table", "_pairs", "_raised", "_totals")

    def __init__(self) -> None:
        self._keys = np.zeros(FEWEST_ROWS, np.uint64)
        self._table = np.zeros(FEWEST_ROWS, _SUSPECT)
        self._pairs = np.zeros(FEWEST_ROWS, _PAIR)
        self._raised = np.zeros(FEWEST_ROWS // _ROWS_PER_RAISED, np.int64)
        self._totals = np.zeros(1, _TOTALS)

    def weigh(
        self, batch: EdgeBatch, elapsed_us: Ints, oddness: tuple[Doubles, Doubles, float]
    ) -> tuple[Records, Ints, Flags, Flags]:
        """Take in edges, with their p-values, their scores, and the score that may be enough alone.

        Returns
        -------
        signals
            A suspect's row each time that it is raised, has grown markedly, or has ended.
        noted
            The rows for the journal: odd edges, less repeats at a suspect already raised. A
            row that such a suspect has counted is given as its complement, ``~row``.
        continuing
            Whether each edge is odd, at a suspect with overwhelming evidence or 500 odd edges.
        leading
            Whether each is the one at which a node's run of odd edges first became notable.
        """
        signals = np.empty(2 * len(batch) + len(self._raised), _SUSPECT)
        count, noted, continuing, leading = _weigh(
            (self._keys, self._table, self._pairs, self._raised, self._totals),
            (batch.ends, batch.time, elapsed_us),
            oddness,
            signals,
        )
        return signals[:count], noted, continuing, leading

    def fit(self, limit_bytes: int) -> None:
        """Double in size if the stream has outgrown the table and the limit allows it."""
        wanted, size = min(int(self._totals["events"][0]) // 2, _MOST_ROWS), len(self._keys)
        if rows_for(wanted, _SUSPECT.itemsize + _PAIR.itemsize, limit_bytes) <= size:
            return
        # Each key stays where it is, or moves to the same place in the new half.
        places = np.arange(size) + size * (self._keys & np.uint64(size // _WAYS) > 0)
        keys, table = np.zeros(2 * size, np.uint64), np.zeros(2 * size, _SUSPECT)
        keys[places], table[places] = self._keys, self._table
        self._keys, self._table, self._pairs = keys, table, resized(self._pairs, 2 * size)
        self._raised = np.tile(places[self._raised], 2)

    def erase(self, until_us: int) -> None:
        """Drop the suspects, short of raised ones, that have had no odd edge since a time."""
        doomed = (self._table["last_us"] <= until_us) & (self._table["raised"] == 0)
        self._keys[doomed], self._table[doomed] = 0, 0
        self._pairs[self._pairs["last_us"] <= until_us] = 0

    def end_all(self) -> Records:
        """Drop every suspect, and give the last signals of those that were raised."""
        signals = self._table[self._raised[: self._totals["raised"][0]]]
        signals["signal"] = ENDED
        signals["journal"], signals["now_us"] = self._totals["journal"], self._totals["now_us"]
        self._keys[:], self._table[:], self._pairs[:], self._totals["raised"] = 0, 0, 0, 0
        return signals


_Tables = tuple[Keys, Records, Records, Ints, Records]


@inlined
def _is_quiet(last_us: int, last_event: int, totals: Records) -> bool:
    idle_us, idle_events = totals[0].now_us - last_us, totals[0].events - last_event
    return bool(idle_us >= US * (QUIET_S if idle_events >= _QUIET_EVENTS else _QUIET_MAX_S))


@inlined
def _find(keys: Keys, key: np.uint64) -> int:
    first = bucket(key, len(keys) // _WAYS) * _WAYS
    found = -1
    for at in range(first, first + _WAYS):
        if keys[at] == key:
            found = at
    return found


@inlined
def _enter(keys: Keys, table: Records, totals: Records, key: np.uint64, at: int) -> int:
    """Give a live row for a key: its own, or else a cleared one, or -1 if none can be had."""
    if at < 0:
        weakest, first = np.inf, bucket(key, len(keys) // _WAYS) * _WAYS
        for way in range(first, first + _WAYS):
            row = table[way]
            level = 0 if _is_quiet(row.last_us, row.last_event, totals) else row.level
            if not row.raised and level < weakest:
                at, weakest = way, level
    elif table[at].raised or not _is_quiet(table[at].last_us, table[at].last_event, totals):
        return at
    if at >= 0:
        keys[at] = key
        row = table[at]
        row.level = row.evidence = row.edges = row.peers = row.repeats = row.told_edges = 0
        row.led = row.hops = 0
        row.since = totals[0].journal
    return at


@inlined
def _inherit(table: Records, totals: Records, at: int, before: int) -> None:
    """Hand on the evidence of the lone odd edge that came to an edge's source, as along a path."""
    row, last = table[at], table[before]
    if before < 0 or last.peers != 1 or _is_quiet(last.last_us, last.last_event, totals):
        return
    if not last.raised and last.level > row.level:
        row.level, row.evidence = last.level, last.evidence
        row.since, row.hops = min(row.since, last.since), last.hops + 1
    elif last.raised and last.hops:  # the path is an incident already, which this end will join
        row.level, row.hops = max(row.level, _BAR), 1


@inlined
def _count_repeat(pairs: Records, totals: Records, key: np.uint64) -> int:
    pair = pairs[bucket(key, len(pairs))]
    if pair.key != key or _is_quiet(pair.last_us, pair.last_event, totals):
        pair.key, pair.repeats = key, 0
    pair.repeats += 1
    pair.last_us, pair.last_event = totals[0].now_us, totals[0].events
    return int(pair.repeats)


@inlined
def _tell(table: Records, at: int, signal: int, totals: Records, signals: Records, n: int) -> int:
    row = table[at]
    row.signal, row.journal, row.now_us = signal, totals[0].journal, totals[0].now_us
    row.told_edges, row.told_evidence, row.told_us = row.edges, row.evidence, row.now_us
    signals[n] = row
    return n + 1


@inlined
def _sweep(tables: _Tables, signals: Records, count: int, i: int) -> int:
    keys, table, _, raised, totals = tables
    kept = 0
    for number in range(totals[0].raised):
        at = raised[number]
        if _is_quiet(table[at].last_us, table[at].last_event, totals):
            table[at].row = i
            count = _tell(table, at, ENDED, totals, signals, count)
            keys[at] = table[at].raised = table[at].level = 0
        else:
            raised[kept] = at
            kept += 1
    totals[0].raised, totals[0].swept_us = kept, totals[0].now_us
    return count


@kernel
def _weigh(
    tables: _Tables,
    edges: tuple[Keys, Doubles, Ints],
    oddness: tuple[Doubles, Doubles, float],
    signals: Records,
) -> tuple[int, Ints, Flags, Flags]:
    keys, table, pairs, raised, totals = tables
    (nodes, time, elapsed), (p_values, scores, decisive) = edges, oddness
    src, dst = nodes[:, 0], nodes[:, 1]
    total = totals[0]
    noted = np.empty(len(src), np.int64)
    continuing, leading = np.zeros(len(src), np.bool_), np.zeros(len(src), np.bool_)
    count = notes = 0
    for i in range(len(src)):
        total.events, total.now_us = total.events + 1, elapsed[i]
        if total.raised and total.now_us - total.swept_us >= _SWEEP_S * US:
            count = _sweep(tables, signals, count, i)
        ends = src[i], ~dst[i]
        found = _find(keys, ends[0]), _find(keys, ends[1])
        if p_values[i] >= ODD_P:
            for at in found:
                if at >= 0:
                    table[at].level = max(table[at].level - _ORDINARY_COST, 0)
                    table[at].evidence -= _ORDINARY_COST * (not table[at].raised)
                    if not table[at].level and not table[at].raised:
                        keys[at] = 0
            continue

        # A pair's repeats are not fresh evidence: each counts for less than the last.
        repeats = _count_repeat(pairs, totals, pair_key(src[i], dst[i]))
        weight = min(np.log(ODD_P / p_values[i]), _MOST_PER_EDGE) / repeats**0.7
        # A raised end explains the edge, which then says nothing against the other.
        owner = -1
        for end in (1, 0):
            if found[end] >= 0 and table[found[end]].raised:
                owner = end
        tell, signal, highest, led = -1, GREW, -1, False
        for end in range(2):
            if owner not in (-1, end):
                continue
            at = _enter(keys, table, totals, ends[end], _find(keys, ends[end]))
            if at < 0:
                continue
            row = table[at]
            row.node, row.is_target = dst[i] if end else src[i], end
            continuing[i] |= row.evidence >= OVERWHELMING or row.edges >= _SUSTAINED_EDGES
            if end and repeats == 1 and not row.raised:
                _inherit(table, totals, at, _find(keys, ~src[i]) if src[i] != dst[i] else -1)
            if not row.level and scores[i] >= decisive and p_values[i] < _ALONE_P:
                row.level = row.evidence = _ALONE_EVIDENCE - weight
            row.level = min(row.level + weight, _LEVEL_CAP)
            highest = at if highest < 0 or row.level > table[highest].level else highest
            led |= row.led > 0
            if row.raised and row.level < _CALM:
                continue  # it has calmed down, and this is its usual share of odd edges
            row.evidence += weight
            row.edges += row.raised
            row.peers += repeats == 1
            row.repeats = max(row.repeats, repeats)
            row.last_time, row.last_us, row.last_event = time[i], total.now_us, total.events
            if row.raised:
                overdue = total.now_us - row.told_us >= _HEARTBEAT_S * US
                grown = row.edges >= max(2 * row.told_edges, 8)
                tell = at if grown or overdue or row.evidence >= 1.5 * row.told_evidence else -1
            elif row.level >= _BAR and (tell < 0 or row.level > table[tell].level):
                tell, signal = at, RAISED
        if highest >= 0 and not led and p_values[i] < _LEADING_P:
            row = table[highest]
            leading[i] = row.led = row.level >= _LEAD and row.peers > 1
        if signal == RAISED and p_values[i] < _RAISING_P and total.raised < len(raised):
            table[tell].raised, raised[total.raised] = 1, tell
            total.raised += 1
        elif signal == RAISED:
            tell = -1
        if owner < 0 or repeats == 1:
            noted[notes] = i if owner < 0 else ~i
            notes += 1
            total.journal += 1
        if tell >= 0:
            table[tell].row = i
            count = _tell(table, tell, signal, totals, signals, count)
    return count, noted[:notes], continuing, leading
