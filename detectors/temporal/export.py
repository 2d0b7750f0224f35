"""The latest snapshots of a stream, as torch_geometric_temporal's data."""

from collections import deque
from collections.abc import Iterable
from typing import Any

import numpy as np
import pyarrow as pa

from detectors.compiled import Keys
from detectors.contract import Options
from detectors.errors import InvalidOptionError
from detectors.graph.batch import EdgeBatch
from detectors.graph.snapshots import Snapshot, SnapshotCutter
from detectors.graph.table import Table, row_type
from detectors.temporal import package

_Edges = tuple[Keys, pa.Array]  # the ends' keys, and their ids in the same order
_TEXT = pa.large_string()


class RollingSnapshots:
    """Cuts edges into snapshots as ``addgraph`` does, and keeps the last ``keep`` that closed."""

    def __init__(self, options: Options | None = None, *, keep: int = 100) -> None:
        if keep < 1:
            raise InvalidOptionError(f"keep must be at least 1, but is {keep}")
        options = options or Options()
        self._signal = package().DynamicGraphTemporalSignal
        self._cutter = SnapshotCutter(events=options.snapshot_events, span_s=options.snapshot_s)
        self._open: list[_Edges] = []
        self._closed: deque[_Edges] = deque(maxlen=keep)

    def add(self, batch: EdgeBatch) -> None:
        """Take in the next edges. How they are batched does not matter."""
        for rows, closes in self._cutter.split(batch.time):
            if len(edges := batch[rows]):
                ids = pa.concat_arrays([edges.src.cast(_TEXT), edges.dst.cast(_TEXT)])
                by_edge = np.arange(len(ids)).reshape(2, -1).T.ravel()
                self._open.append((edges.ends.copy(), ids.take(by_edge)))
            if closes and self._open:
                self._closed.append(_joined(self._open))
                self._open = []

    def export(self) -> tuple[Any, list[str]]:
        """Give a ``DynamicGraphTemporalSignal``, and the id of each of its nodes.

        Its nodes are those of all kept snapshots, numbered alike throughout. The graphs are as
        in :class:`Snapshot`. A node's two features are ``log(1 + n)`` of the edges that it sent
        and received in that snapshot. There are no targets.
        """
        nodes, ids = Table(row_type()), []
        links, weights, features = [], [], []
        numbered = [nodes.slots(keys) for keys, _ in self._closed]
        for ends in numbered:
            snapshot = Snapshot.of(ends)
            counts = [np.bincount(end, minlength=nodes.size) for end in ends.T]
            links.append(snapshot.slots[snapshot.edge_index])
            weights.append(snapshot.edge_weight)
            features.append(np.log1p(np.stack(counts, axis=1), dtype=np.float32))
        if numbered:
            _, first = np.unique(np.concatenate(numbered), return_index=True)
            ids = _joined(self._closed)[1].take(first).to_pylist()
        return self._signal(links, weights, features, [None] * len(links)), ids


def _joined(parts: Iterable[_Edges]) -> _Edges:
    keys, ids = zip(*parts, strict=True)
    return np.concatenate(keys), pa.concat_arrays(ids)
