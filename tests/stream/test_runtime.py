import numpy as np
import polars as pl
from msgspec.structs import replace

from detectors import Pipeline
from stream.runtime.follow import describe
from stream.runtime.merge import Merger
from tests.support.streams import batch, traffic


def edges(*times):
    return pl.DataFrame({"time": np.array(times, float), "offset": range(len(times))})


def test_edges_wait_only_for_a_partition_with_a_backlog():
    merger = Merger()
    merger.add(0, edges(1, 4, 9))
    assert merger.release(behind=[1]) is None
    merger.add(1, edges(2, 5))
    assert merger.release(behind=[1])["time"].to_list() == [1, 2, 4, 5]
    assert merger.first_held == {0: 2}
    assert merger.release(behind=[])["time"].to_list() == [9]


def test_a_partition_keeps_its_order_and_a_wild_time_holds_nothing_up():
    merger = Merger()
    merger.add(0, edges(1, 4e9, 3, 2, 8))
    merger.add(1, edges(5))
    assert merger.release(behind=[1])["time"].to_list() == [1, 4e9, 3, 2, 5]


def test_an_id_cannot_control_the_terminal():
    alert = Pipeline().process(batch(traffic(incidents=1))).alerts[0]
    line = describe(replace(alert, summary="é\x1b[2J\nx\u202e"))
    assert line.split("\n")[0].endswith(f"{alert.id}  é\\x1b[2J\\nx\\u202e")
