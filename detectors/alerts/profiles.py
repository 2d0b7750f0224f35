"""What nodes usually do, by name, so that an alert can set its odd edges against it.

No score depends on this. A detector knows nodes only by their keys, so the names are kept here,
for as many of the busier and more recent nodes as fit.
"""

import numpy as np

from detectors.alerts.alert import Contact, Profile
from detectors.alerts.suspects import ODD_P
from detectors.compiled import (
    Bytes,
    Doubles,
    Floats,
    Ints,
    Keys,
    Records,
    bucket,
    inlined,
    kernel,
    mix,
)
from detectors.graph.batch import EdgeBatch
from detectors.graph.clock import US
from detectors.graph.keys import spelled
from detectors.state import Stateful

_FEWEST_ROWS, _MOST_ROWS, _WAYS = 64, 32_768, 8
_NAME_BYTES, _CONTACTS, _STEPS = 72, 8, 24
_SENT, _RECEIVED, _ODD = range(3)
_STEP_S, _SPARSE_STEP_S, _SPARSE_EDGES = 2**12, 2**18, 100
_EVENTS_PER_STRIDE, _LONGEST_STRIDE = 100_000, 16
_LIVES = 64

_ROW = np.dtype(
    [
        ("expiry", "i8"),  # the event until which it has earned its place
        ("start_us", "i8"),
        ("step_us", "i8"),
        ("last_us", "i8"),
        ("last_time", "f8"),
    ]
)
_CONTACT = np.dtype([("key", "u8"), ("last_us", "i8"), ("edges", "f4"), ("is_target", "i4")])

_Tables = tuple[Keys, Keys, Bytes, Records, Floats, Records]


class Profiles(Stateful):
    """For each node, its edges over time and the peers that most of its ordinary ones reach.

    Every odd edge is counted. Of ordinary ones, a long stream gives a sample, down to one in 16.
    """

    _TABLES = ("_keys", "_marks", "_names", "_rows", "_counts", "_contacts")
    saved = (*_TABLES, "_events")

    def __init__(self) -> None:
        self._keys = np.zeros(_FEWEST_ROWS, np.uint64)
        self._marks = np.zeros(_FEWEST_ROWS, np.uint64)  # hashes of the names, whatever the type
        self._names = np.zeros((_FEWEST_ROWS, _NAME_BYTES), np.uint8)
        self._rows = np.zeros(_FEWEST_ROWS, _ROW)
        self._counts = np.zeros((_FEWEST_ROWS, 3, _STEPS), np.float32)
        self._contacts = np.zeros((_FEWEST_ROWS, _CONTACTS), _CONTACT)
        self._events = 0

    def add(self, batch: EdgeBatch, elapsed_us: Ints, p_values: Doubles, rows: slice) -> None:
        """Take in some rows of a batch."""
        taken = _sample(p_values, rows.start, rows.stop, self._events)
        first, self._events = self._events - rows.start, self._events + rows.stop - rows.start
        if not len(taken):
            return
        _add(
            (self._keys, self._marks, self._names, self._rows, self._counts, self._contacts),
            (batch.ends, batch.time, elapsed_us, p_values),
            (spelled(batch.src), spelled(batch.dst)),
            taken,
            first,
        )

    def of(self, node: str, role: str = "src") -> Profile | None:
        """A node's profile, if it is held. Of namesakes, that with the most edges in the role."""
        name = np.frombuffer(node.encode(errors="replace"), np.uint8)
        found = np.flatnonzero(self._marks == np.uint64(_mark(name)))
        if not len(found):
            return None
        at = found[self._counts[found, _RECEIVED if role == "dst" else _SENT].sum(1).argmax()]
        row = self._rows[at]
        span_us = int(row["last_us"] - row["start_us"])
        counts = self._counts[at, :, : span_us // row["step_us"] + 1].astype(np.int64).tolist()
        contacts = [
            Contact(id=self._name(peer), role="dst" if is_target else "src", edges=round(edges))
            for key, _, edges, is_target in self._contacts[at].tolist()
            if round(edges) > 0 and (peer := _find(self._keys, np.uint64(key))) >= 0
        ]
        return Profile(
            id=node,
            start_time=round(float(row["last_time"]) - span_us / US, 6),
            step_s=int(row["step_us"]) // US,
            sent=counts[_SENT],
            received=counts[_RECEIVED],
            odd=counts[_ODD],
            contacts=sorted(contacts, key=lambda contact: -contact.edges),
        )

    def fit(self, limit_bytes: int) -> None:
        """Halve in size while over the limit, or double if half full and the limit allows it."""
        while self.nbytes > limit_bytes and len(self._keys) > _FEWEST_ROWS:
            half = len(self._keys) // 2
            for name in self._TABLES:
                setattr(self, name, getattr(self, name)[:half].copy())
        size = len(self._keys)
        has_room = size < min(_MOST_ROWS, self._events // 2) and 2 * self.nbytes <= limit_bytes
        if has_room and 2 * np.count_nonzero(self._keys) > size:
            # Each key stays where it is, or moves to the same place in the new half.
            places = np.arange(size) + size * (self._keys & np.uint64(size // _WAYS) > 0)
            for name in self._TABLES:
                old = getattr(self, name)
                setattr(self, name, new := np.zeros((2 * size, *old.shape[1:]), old.dtype))
                new[places] = old

    def erase(self, until_us: int) -> None:
        """Drop the nodes and the contacts that have had no edge since a time."""
        doomed = (self._rows["last_us"] <= until_us) & (self._keys != 0)
        for name in self._TABLES:
            getattr(self, name)[doomed] = 0
        self._contacts[self._contacts["last_us"] <= until_us] = 0

    def _name(self, at: int) -> str:
        name: bytes = self._names[at].tobytes().rstrip(b"\0")
        return name.decode(errors="ignore") + "…" * (len(name) == _NAME_BYTES)


@kernel
def _mark(name: Bytes) -> np.uint64:
    value = np.uint64(1)
    for byte in name:
        value = (value ^ np.uint64(byte)) * np.uint64(0x100000001B3)
    return mix(value)


@kernel
def _find(keys: Keys, key: np.uint64) -> int:
    first = bucket(key, len(keys) // _WAYS) * _WAYS
    for at in range(first, first + _WAYS):
        if keys[at] == key:
            return at
    return -1


@inlined
def _enter(tables: _Tables, key: np.uint64, name: Bytes, now_us: int) -> int:
    """Give a node the row, of those that it may have, whose place has been earned least."""
    keys, marks, names, rows, counts, contacts = tables
    at = first = bucket(key, len(keys) // _WAYS) * _WAYS
    for way in range(first, first + _WAYS):
        if rows[way].expiry < rows[at].expiry:
            at = way
    keys[at], marks[at] = key, _mark(name)
    for place in range(_NAME_BYTES):
        names[at, place] = name[place] if place < len(name) else 0
    for place in range(_STEPS):
        counts[at, _SENT, place] = counts[at, _RECEIVED, place] = counts[at, _ODD, place] = 0
    for place in range(_CONTACTS):
        contact = contacts[at, place]
        contact.key = contact.last_us = contact.edges = contact.is_target = 0
    rows[at].expiry, rows[at].start_us, rows[at].step_us = 0, now_us, US
    return at


@inlined
def _reach(tables: _Tables, at: int, now_us: int) -> None:
    """Widen a row's steps, to a day in all or longer for a quiet node, and then slide them."""
    row, counts, contacts = tables[3][at], tables[4][at], tables[5][at]
    edges = 0.0
    for place in range(_STEPS):
        edges += counts[_SENT, place] + counts[_RECEIVED, place]
    longest_us = US * (_SPARSE_STEP_S if edges < _SPARSE_EDGES else _STEP_S)
    while now_us - row.start_us >= _STEPS * row.step_us:
        excess = (now_us - row.start_us) // row.step_us - _STEPS + 1
        widens = row.step_us < longest_us
        for kind in range(3):
            for place in range(_STEPS):
                moved, counts[kind, place] = counts[kind, place], 0
                if (to := place // 2 if widens else place - excess) >= 0:
                    counts[kind, to] += moved
        if widens:
            row.step_us *= 2
        else:
            row.start_us += excess * row.step_us
            for place in range(_CONTACTS):
                contacts[place].edges *= (1 - 1 / _STEPS) ** float(excess)


@inlined
def _meet(
    contacts: Records, at: int, peer: np.uint64, is_target: int, edge: tuple[int, int]
) -> None:
    """Count a contact. With no room for it, it wears down the weakest, and may take its place."""
    (weight, now_us), weakest = edge, 0
    for place in range(_CONTACTS):
        contact = contacts[at, place]
        if contact.key == peer and contact.is_target == is_target:
            contact.edges += weight
            contact.last_us = now_us
            return
        if contact.edges < contacts[at, weakest].edges:
            weakest = place
    contact = contacts[at, weakest]
    contact.edges -= weight
    if contact.edges <= 0:
        contact.key, contact.is_target = peer, is_target
        contact.edges, contact.last_us = weight, now_us


@inlined
def _stride(event: int) -> int:
    return min(1 + event // _EVENTS_PER_STRIDE, _LONGEST_STRIDE)


@kernel
def _sample(p_values: Doubles, start: int, stop: int, before: int) -> Ints:
    rows, count = np.empty(max(stop - start, 0), np.int64), 0
    for i in range(start, stop):
        event, rows[count] = before + i - start + 1, i
        draw = np.int64(mix(np.uint64(event)) >> np.uint64(32))
        count += (p_values[i] < ODD_P) | (draw * _stride(event) < 2**32)
    return rows[:count]


@kernel
def _add(
    tables: _Tables,
    edges: tuple[Keys, Doubles, Ints, Doubles],
    ids: tuple[tuple[Bytes, Ints], tuple[Bytes, Ints]],
    taken: Ints,
    first: int,
) -> None:
    keys, _, _, rows, counts, contacts = tables
    (ends, time, elapsed, p_values) = edges
    for i in taken:
        event, is_odd = first + i + 1, p_values[i] < ODD_P
        stride = _stride(event)
        weight, life = 1 if is_odd else stride, stride * len(keys)
        for end in range(2):
            key, peer = ends[i, end], ends[i, 1 - end]
            at = _find(keys, key)
            if at < 0:
                text, bounds = ids[end]
                at = _enter(tables, key, text[bounds[i] : bounds[i + 1]], elapsed[i])
            row = rows[at]
            if elapsed[i] - row.start_us >= _STEPS * row.step_us:
                _reach(tables, at, elapsed[i])
            step = max(elapsed[i] - row.start_us, 0) // row.step_us
            row.expiry = min(max(row.expiry, event) + life, event + _LIVES * life)
            row.last_us, row.last_time = max(elapsed[i], row.start_us), time[i]
            counts[at, end, step] += weight
            if is_odd:
                counts[at, _ODD, step] += 1
            else:
                _meet(contacts, at, peer, 1 - end, (weight, elapsed[i]))
