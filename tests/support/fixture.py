"""The stored checkpoint that every release must open. ``python -m tests.support.fixture`` remakes
it, which is right only while its format is unreleased."""

import io
import lzma
from pathlib import Path

from stream.checkpoint import files
from stream.checkpoint.journal import Entry, Place
from stream.checkpoint.keeper import about
from stream.runtime.graphs import Graphs
from stream.runtime.setup import limits
from stream.settings import Settings
from tests.support.streams import traffic

PATH = Path(__file__).parents[1] / "stream" / "checkpoint-1.safetensors.xz"
SETTINGS, EDGES = Settings(), 300


def edges():
    """The first ``EDGES`` of these are in the checkpoint."""
    return traffic(ordinary=2 * EDGES, incidents=0).drop("id")


if __name__ == "__main__":
    graphs = Graphs(SETTINGS, limits(SETTINGS))
    graphs.process(edges()[:EDGES])
    graphs.conclude(1.7e9, idle=False)
    entry = Entry(number=1, at=1.7e9, offsets={0: EDGES}, limits=limits(SETTINGS))
    files.write(file := io.BytesIO(), graphs.state_views(), about(Place(entry, 0), SETTINGS))
    print(f"Wrote {PATH.write_bytes(lzma.compress(file.getvalue())):,} bytes to {PATH}")
