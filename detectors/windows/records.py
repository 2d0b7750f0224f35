"""Node records: what is known of nodes apart from their edges."""

import logging
from functools import cache

import msgspec
import numpy as np

from detectors.compiled import Floats, Ints, Keys
from detectors.graph.batch import NodeBatch
from detectors.state import State, Stateful, packed
from detectors.windows.columns import Columns
from detectors.windows.latest import last_used, stamped_rows

_RUN = 4096  # the limit is applied after so many records, however they were batched


class NodeRecords(Stateful):
    """Each node's latest record. At the limit, those longest out of every window go."""

    saved = ("_count", "_table")

    def __init__(self) -> None:
        self.columns, self._count, self._table = Columns(), 0, stamped_rows(0)

    def add(self, nodes: NodeBatch, times_us: Ints, limit_bytes: int) -> None:
        """Take in records, each of which replaces its node's last."""
        while len(nodes):
            room = _RUN - self._count % _RUN
            self._store(run := nodes[:room], times_us[:room])
            nodes, times_us, self._count = nodes[room:], times_us[room:], self._count + len(run)
            if len(run) == room:
                self._table.fit(limit_bytes, last_used)

    def of(self, keys: Keys, seen_us: Ints) -> Floats:
        """The records of nodes last seen at these times, which are NaN for one that has none."""
        found, slots = (
            np.full((len(keys), self.columns.width), np.nan, np.float32),
            self._table.find(keys),
        )
        found[slots >= 0] = self._table["row"][held := slots[slots >= 0]]
        np.maximum.at(self._table["seen_us"], held, seen_us[slots >= 0])
        self._table["used"][held] = self._count
        if self._table.size and not len(held):
            _warn_of_no_match()
        return found

    def erase(self, until_us: int) -> int:
        """Drop the records of nodes that have had no record or edge since a time."""
        return self._table.drop(np.flatnonzero(self._table["seen_us"] <= until_us))

    def state_views(self) -> State:
        return super().state_views() | {"columns": packed(self.columns)}

    def load_state_dict(self, state: State) -> None:
        self.columns = msgspec.json.decode(state["columns"].tobytes(), type=Columns)
        self._table = stamped_rows(self.columns.width)
        super().load_state_dict(state)

    def _store(self, nodes: NodeBatch, times_us: Ints) -> None:
        columns, old = self.columns, self._table
        values = {name: (each.number, each.category) for name, each in nodes.attrs.items()}
        width, vector = columns.width, columns.vector_width
        columns.meet(values, nodes.vector)
        if columns.width > width:
            self._table = table = stamped_rows(columns.width)
            table.slots(old["key"].copy())
            table["seen_us"][:], table["used"][:] = old["seen_us"], old["used"]
            table["row"][:] = np.nan
            table["row"][:, : width - vector] = old["row"][:, : width - vector]
            table["row"][:, columns.width - vector :] = old["row"][:, width - vector :]
        slots, table = self._table.slots(nodes.keys), self._table
        table["row"][slots] = columns.encode(len(nodes), values, nodes.vector)
        table["seen_us"][slots], table["used"][slots] = (
            times_us,
            self._count + np.arange(len(nodes)),
        )


@cache
def _warn_of_no_match() -> None:
    logging.getLogger(__name__).warning(
        "No node of a window has a record. If some should, check that records spell their ids as "
        "the edges do, and have the same type, as in --node-id 'id as user'"
    )
