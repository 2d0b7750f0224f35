"""A file of node records, put among the edges of a history."""

from collections.abc import Iterable, Iterator
from contextlib import closing
from pathlib import Path

import polars as pl

from stream.ingest.edges import joined
from stream.ingest.files.history import History
from stream.settings import Settings


def with_node_records(edges: Iterable[pl.DataFrame], settings: Settings) -> Iterator[pl.DataFrame]:
    """Tables of edges in time order, with each record of ``--nodes`` before the first as late.

    Some tables may hold records alone. The whole file is read before the first is given.
    """
    if not settings.nodes:
        yield from edges
        return
    with closing(History([Path(settings.nodes)], settings.of_nodes(), id_bytes=0)) as history:
        # Their own ends would turn the edges' numbers into text.
        records = (each.drop("src", "dst") for each in history.events("Reading node records"))
        held: pl.DataFrame | None = next(records)
        for table in edges:
            while held is not None and len(table):
                due = held["time"].search_sorted(table["time"][-1], "right")
                # Until the records run past these edges, the later edges wait for more of them.
                reach = held["time"][-1] if len(held) else -float("inf")
                ready = (
                    table["time"].search_sorted(reach, "left") if due == len(held) else len(table)
                )
                yield joined([held[:due], table[:ready]]).sort("time", maintain_order=True)
                held, table = held[due:] if due < len(held) else next(records, None), table[ready:]
            if held is None or table.is_empty():
                yield table
