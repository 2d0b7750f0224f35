import numpy as np
import polars as pl
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from detectors import EdgeBatch, OddedgeError, Options, create
from detectors.graph.clock import US, EventClock
from detectors.graph.keys import node_keys
from detectors.graph.snapshots import Snapshot, SnapshotCutter
from detectors.graph.table import Table, row_type


@given(st.lists(st.integers(-(2**63), 2**63 - 1), min_size=1))
def test_a_number_and_its_text_are_one_node(numbers):
    assert np.array_equal(node_keys(pa.array(numbers)), node_keys(pa.array(map(str, numbers))))


@given(st.sets(st.text() | st.text("0123456789\0", max_size=22), min_size=2))
def test_different_ids_have_different_keys_wherever_they_stand(ids):
    column = pa.array(ids)
    keys = node_keys(column)
    assert len(set(keys)) == len(ids)
    assert np.array_equal(node_keys(column[1:]), keys[1:])


@pytest.mark.parametrize(
    "column",
    [
        np.array(["7", "b"]),
        np.array(["7", "b"], object),
        pl.Series(["7", "b"]),
        pl.Series(["7", "b"], dtype=pl.Categorical),
        pa.chunked_array([["7"], ["b"]]),
    ],
)
def test_any_kind_of_column_gives_the_same_keys(column):
    times = np.array(["2020-01-01", "2020-01-02"], "M8[ns]")
    edges = EdgeBatch.of(column, ["7", "b"], times)
    assert np.array_equal(edges.ends[:, 0], edges.ends[:, 1])
    assert edges.time.tolist() == [1577836800, 1577923200]


@pytest.mark.parametrize(
    ("columns", "message"),
    [
        ((["a"], ["b", "c"], [1]), "equally long"),
        ((["a", None], ["b", "c"], [1, 2]), "src has 1 missing"),
        ((["a"], [1.5], [1]), "dst must hold text or integers"),
        ((["a", 1], ["b", "c"], [1, 2]), "src must be a column of one type"),
        ((["a"], ["b"], [np.nan]), "row 0 has nan"),
        ((["a"], ["b"], [1.7e12]), "must be in seconds"),
        ((["a"], ["b"], ["noon"]), "column of seconds"),
    ],
)
def test_bad_columns_are_named(columns, message):
    with pytest.raises(OddedgeError, match=message):
        EdgeBatch.of(*columns)


def test_bad_options_are_named():
    with pytest.raises(OddedgeError, match="snapshot_events must be from 1 to 100000, but is 0"):
        Options(snapshot_events=0)
    with pytest.raises(OddedgeError, match="no detector is named 'x'; use one of"):
        create("x")


@pytest.mark.parametrize(("count", "limit"), [(100, 80), (60_000, 55_000)])
def test_eviction_keeps_the_worthy_and_a_newcomer_inherits_nothing(count, limit):
    nodes, keys = Table(row_type(mark=(np.int64, ()))), node_keys(pa.array(range(count)))
    marks = 1 + np.random.default_rng(0).permutation(count)
    nodes.slots(keys)
    nodes["mark"][:] = marks
    evicted = nodes.fit(limit * (32 + 36), lambda rows: rows["mark"].astype(np.float32))
    assert 7 / 8 * limit <= nodes.size == count - evicted < limit
    slots = nodes.slots(keys)
    lost = nodes["mark"][slots] != marks
    assert lost.sum() == evicted
    assert not nodes["mark"][slots[lost]].any()
    assert marks[lost].max() <= 1.1 * evicted


def test_a_table_gives_its_memory_back_when_its_limit_falls():
    nodes, keys = Table(row_type(mark=(np.int64, ()))), node_keys(pa.array(range(50_000)))
    nodes.slots(keys)
    for limit_bytes in (10**7, 10**5):
        nodes.fit(limit_bytes, lambda rows: rows["key"].astype(np.float32))
    assert nodes.rows.nbytes < 2 * 10**5
    assert np.array_equal(nodes.slots(nodes["key"].copy()), np.arange(nodes.size))


@given(st.integers(0, 2**32))
def test_a_table_finds_what_a_dict_would_through_growth_and_drops(seed):
    """The keys share their low bits, so they pile up in the index, and round its end."""
    rng, table, marks = np.random.default_rng(seed), Table(row_type(mark=(np.int64, ()))), {}
    for turn in range(1, 12):
        keys = (rng.integers(50, size=40) << 32 | 2**32 - 1 - rng.integers(9, size=40)).astype("u8")
        slots = table.slots(keys)
        assert table["mark"][slots].tolist() == [marks.get(key, 0) for key in keys.tolist()]
        table["mark"][slots], marks = turn, marks | dict.fromkeys(keys.tolist(), turn)
        doomed = np.flatnonzero(rng.random(table.size) < 0.3)
        for key in table["key"][doomed].tolist():
            del marks[key]
        table.drop(doomed)
        assert dict(zip(table["key"].tolist(), table["mark"].tolist(), strict=True)) == marks


@pytest.mark.parametrize("wild", [0.0, 4.07e9])
def test_a_wild_time_does_not_move_the_clock(wild):
    times = 1.7e9 + np.arange(100.0)
    times[50] = wild
    assert EventClock().advance(times)[-1] == 99 * US


def test_the_clock_follows_a_real_gap():
    times = np.r_[np.arange(10.0), 1e7 + np.arange(10.0)]
    assert EventClock().advance(times)[-1] == (1e7 + 9) * US


def test_the_clock_recovers_from_a_wild_first_time():
    elapsed = EventClock().advance(np.r_[4.07e9, 1.7e9 + np.arange(3000.0)])
    assert np.diff(elapsed).min() >= 0
    assert (np.diff(elapsed[-1000:]) == US).all()


def test_a_batch_from_a_sensor_months_ahead_does_not_move_the_clock():
    times = np.arange(5000.0)
    times[3000:3040] += 1e7
    assert EventClock().advance(times)[-1] == 4999 * US


def test_a_sensor_that_keeps_misleading_the_clock_is_soon_ignored():
    times = np.arange(60_000.0)
    times[np.arange(60_000) % 3000 >= 2800] += 1e7
    clock = EventClock()
    elapsed = clock.advance(times[:-200])
    assert elapsed[-1] - elapsed[-30_001] == 30_000 * US
    assert clock.latest_s == 59_799


def test_snapshots_close_by_count_or_time_whichever_is_first():
    numbers = SnapshotCutter(events=3, span_s=10).number(np.array([0.0, 1, 2, 3, 11, 12, 45]))
    assert numbers.tolist() == [0, 0, 0, 1, 2, 2, 3]


def test_default_snapshots_grow_from_50_to_10000():
    sizes = np.bincount(SnapshotCutter().number(np.zeros(1_500_000)))[:-1]
    assert (sizes[0], sizes[-1]) == (50, 10_000)
    assert (np.diff(sizes) >= 0).all()


def test_a_snapshot_is_undirected_and_counts_repeats():
    snapshot = Snapshot.of(np.array([[4, 9], [9, 4], [2, 4], [7, 7]]))
    assert snapshot.slots[snapshot.edge_index].T.tolist() == [[4, 9], [4, 2], [9, 4], [2, 4]]
    assert snapshot.edge_weight == pytest.approx([1 + np.log(2), 1] * 2)
    assert snapshot.find(np.array([7, 8, 99])).tolist() == [3, -1, -1]
    assert snapshot.links(np.array([9, 2]), np.array([4, 9])).tolist() == [2, -1]
