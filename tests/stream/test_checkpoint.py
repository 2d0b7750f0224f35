"""State files and their store, with no Kafka."""

import io
import lzma
from contextlib import closing
from types import SimpleNamespace

import numpy as np
import pytest
import safetensors.numpy
from hypothesis import given
from hypothesis import strategies as st

from detectors.limits import Limits
from stream.checkpoint import files
from stream.checkpoint.journal import Entry, Place
from stream.checkpoint.keeper import Keeper, place_of
from stream.checkpoint.store import Store
from stream.errors import SettingsError, StateError
from stream.runtime.graphs import Graphs
from stream.runtime.setup import build_pipeline
from stream.settings import Settings
from tests.support import fixture

STATE = {
    "flags": np.array([True, False, True]),
    "number": np.array(7),
    "none": np.empty((0, 3), np.float32),
    "strided": np.arange(12, dtype=np.float16).reshape(3, 4)[:, ::2],
}
BINDING = "0" * 32


def written():
    files.write(file := io.BytesIO(), STATE, {"note": "kept"})
    return file.getvalue()


def read(path, content):
    path.write_bytes(content)
    with path.open("rb") as file:
        return files.read(file, "it")


def place(number):
    return Place(Entry(number=number, at=0, offsets={3: number}, limits=Limits()), 2 * number)


def test_a_state_file_is_plain_safetensors(tmp_path):
    state, about = read(tmp_path / "file", written())
    assert about == {"format": 1, "note": "kept"}
    for found in (state, safetensors.numpy.load(written())):
        assert found.keys() == STATE.keys()
        for name, array in STATE.items():
            np.testing.assert_array_equal(found[name], array, strict=True)


@given(at=st.integers(0, len(written()) - 1), bit=st.integers(0, 7))
def test_no_cut_or_flipped_bit_goes_unnoticed(tmp_path_factory, at, bit):
    whole, path = written(), tmp_path_factory.mktemp("damaged") / "file"
    for content in (whole[:at], whole[:at] + bytes([whole[at] ^ 1 << bit]) + whole[at + 1 :]):
        with pytest.raises(StateError, match=r"is damaged|is not a whole|from a later"):
            read(path, content)


def test_a_checkpoint_is_of_its_moment_and_private_and_two_are_kept(tmp_path):
    store, trimmed = Store(Settings(state_dir=str(tmp_path / "a" / "b"))), []
    journal = SimpleNamespace(slot=0, trim=trimmed.append)
    counts = np.zeros(5_000_000, np.int64)
    with closing(Keeper(store, BINDING, journal)) as keeper:
        for number in range(1, 4):
            counts[:] = number
            writing = keeper.take({"counts": counts}, place(number), Settings())
            counts[:] = -1
            assert writing.result() > counts.nbytes
        state, found = keeper.restore()
    assert (set(np.unique(state["counts"])), found) == ({3}, place(3))
    assert trimmed == [place(1), place(2)]
    assert sorted(int(path.stem) for path in tmp_path.rglob("*.*")) == [2, 3]
    assert all(path.stat().st_mode & 0o077 == 0 for path in tmp_path.rglob("*"))


def test_a_damaged_checkpoint_is_not_kept_in_place_of_a_good_one(tmp_path):
    store = Store(Settings(state_dir=str(tmp_path)))
    with closing(Keeper(store, BINDING, SimpleNamespace(slot=0, trim=id))) as keeper:
        for number in (1, 2):
            keeper.take(STATE, place(number), Settings()).result()
        newest = max(tmp_path.rglob("*.safetensors"))
        newest.write_bytes(b"")
        newest.with_suffix(".safetensors.x.draft").touch()
        assert keeper.restore()[1] == place(1)
        keeper.take(STATE, place(3), Settings()).result()
    assert sorted(int(path.stem) for path in tmp_path.rglob("*.*")) == [1, 3]


def test_a_store_is_named_without_its_password():
    with pytest.raises(SettingsError, match="cannot use --state-dir nonesuch://host/x:") as caught:
        Store(Settings(state_dir="nonesuch://me:secret@host/x?key=secret"))
    assert "secret" not in str(caught.value)


def test_a_checkpoint_of_format_1_opens_and_goes_on_and_serves_as_a_model(tmp_path):
    state, about = read(tmp_path / "file", lzma.decompress(fixture.PATH.read_bytes()))
    entry, edges = place_of(about).entry, fixture.edges()
    assert (about["format"], entry.offsets) == (1, {0: fixture.EDGES})
    graphs = Graphs(fixture.SETTINGS, entry.limits, state)
    assert build_pipeline(Settings(model=str(tmp_path / "file"))).status().nodes > 0
    assert np.isfinite(graphs.process(edges[fixture.EDGES :]).score).all()
    assert graphs.totals().nodes == len({*edges["src"], *edges["dst"]})
