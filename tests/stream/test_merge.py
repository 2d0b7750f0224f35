"""Ordering by event time, and the account that a replay must be able to repeat."""

import math
from threading import Event
from types import SimpleNamespace

import numpy as np
import polars as pl
from hypothesis import given, settings
from hypothesis import strategies as st

from detectors.limits import Limits
from stream.checkpoint.journal import Entry, pack
from stream.kafka.client import Description, Records
from stream.kafka.lanes import Lanes
from stream.service import reader as reader_module
from stream.service.reader import Reader
from stream.service.sources import Events
from stream.settings import Settings


class Log:
    """A topic in memory, which is its own client and consumer. Polls are cut at random."""

    def __init__(self, partitions, seed=0):
        self.values, self._rng = partitions, np.random.default_rng(seed)
        self.stalled = set()

    def describe(self, topic):
        return Description("id", list(range(len(self.values))))

    def offsets(self, topic, partitions, mark):
        return {each: len(self.values[each]) for each in partitions}

    def consumer(self, topic, **options):
        return self

    def assign(self, start):
        self._at, self._paused = dict(start), set()

    def pause(self, partitions):
        self._paused = set(partitions)

    def positions(self):
        return dict(self._at)

    def poll(self, timeout_s):
        polled = []
        for each in sorted(self._at.keys() - self._paused - self.stalled):
            start = self._at[each]
            if values := self.values[each][start : start + self._rng.choice([0, 1, 7, 90])]:
                self._at[each] = stop = start + len(values)
                polled.append(Records.of(each, range(start, stop), [0] * len(values), values))
        return polled

    def reader(self, start=None, *, follows=False, history_end=None, buffer_bytes=20_000):
        binding = SimpleNamespace(
            lanes=Lanes.of("in"), topic_ids={"in": "id"}, history_end=history_end or {}
        )
        source, lost = Events(Settings(), binding, {}, replay=False), []
        options = {"follows": follows, "buffer_bytes": buffer_bytes, "on_lost": lost.append}
        return Reader(self, source, start or {}, **options)


def events(times):
    return [b'{"src": 1, "dst": 2, "time": %f}' % time for time in times]


def read_all(reader):
    parts = []
    while not reader.done:
        parts.append(reader.read().events)
    return pl.concat(part for part in parts if part is not None)


def places(edges):
    return [] if edges is None else edges.select("partition", "offset").rows()


@given(st.integers(0, 2**32), st.lists(st.integers(0, 300), min_size=1, max_size=4))
def test_across_crashes_each_record_is_accounted_once_and_a_replay_repeats_the_order(seed, sizes):
    rng = np.random.default_rng(seed)

    def record(row):
        time = rng.choice([row, row // 50, rng.uniform(0, 300), 4e9], p=[0.6, 0.2, 0.15, 0.05])
        return [*events([time]), b"{", None][rng.choice(3, p=[0.8, 0.1, 0.1])]

    log = Log([[record(row) for row in range(size)] for size in sizes], seed)
    journal, accounted, finished = [], [], False
    while not finished:
        checkpoint = rng.integers(len(journal) + 1)
        reader = log.reader(journal[checkpoint - 1][0].offsets if checkpoint else None)
        for entry, edges in journal[checkpoint:]:
            assert places(reader.repeat(entry, Event())) == edges
        while not finished and rng.random() < 0.9:
            intakes = [
                reader.read(most=int(rng.choice([20, 1000]))) for _ in range(rng.integers(1, 4))
            ]
            edges = [place for intake in intakes for place in places(intake.events)]
            order = pack([intake.order for intake in intakes])
            entry = Entry(number=1, at=0, offsets=reader.offsets, limits=Limits(), order=order)
            journal.append((entry, edges))
            accounted += edges + [stray[:2] for intake in intakes for stray in intake.strays]
            finished = reader.done
        reader.read()  # and is lost with the worker
    assert sorted(accounted) == [(p, row) for p, size in enumerate(sizes) for row in range(size)]


@settings(max_examples=8)
@given(st.integers(0, 2**32))
def test_a_backlog_is_merged_exactly_and_within_the_buffer(seed):
    owners = np.random.default_rng(seed).choice(4, 2000, p=[0.85, 0.1, 0.05, 0])
    reader = Log([events(np.flatnonzero(owners == each)) for each in range(4)], seed).reader()
    times, held = [], []
    while not reader.done:
        edges = reader.read().events
        times += [] if edges is None else edges["time"].to_list()
        held.append(reader.held_bytes)
    assert times == list(range(2000))
    assert max(held) < 3 * (50 + 90) * 100  # a median's wait and one poll, of each partition


def test_a_sensor_with_a_skewed_clock_does_not_move_its_partition():
    for skew_s in (-3600, 3600):
        true = np.arange(1, 2000, 2)
        skewed = true + skew_s * (true % 10 == 1)
        edges = read_all(Log([events(true - 1), events(skewed)]).reader())
        ranks = 2 * edges["offset"] + edges["partition"]
        assert np.abs(ranks.to_numpy() - np.arange(2000)).max() < 120


def test_history_goes_before_all_that_is_live():
    log = Log([events([5, 6, 1, 2]), events([7, 8, 9, 3])])
    edges = read_all(log.reader(history_end={0: 2, 1: 3}))
    assert edges["time"].to_list() == [5, 6, 7, 8, 9, 1, 2, 3]
    assert edges["backfill"].to_list() == [True] * 5 + [False] * 3


def test_a_stalled_partition_holds_a_backlog_for_ever_but_live_edges_only_briefly(monkeypatch):
    clock = SimpleNamespace(now=0.0)
    monkeypatch.setattr(reader_module, "time", SimpleNamespace(monotonic=lambda: clock.now))

    def first_release(log, reader):
        log.stalled, began = {1}, clock.now
        while clock.now < began + 100:
            if reader.read().events is not None:
                return clock.now - began
            clock.now += reader_module.POLL_S
        return math.inf

    log = Log([events([5]), events([1])])
    assert first_release(log, log.reader(follows=True)) == math.inf

    log = Log([[], []], seed=2)
    reader = log.reader(follows=True)
    log.values, clock.now = [events([5]), events([1])], clock.now + 10
    assert 0 < first_release(log, reader) <= reader_module.HOLD_S
