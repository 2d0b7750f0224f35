"""Avro. A kernel checks each record and cuts out its wanted fields, and polars decodes those.

No library does this alone. fastavro builds every record in Python, which is slower than the whole
service. polars cannot read maps or most unions, and one bad record costs it the whole poll.
"""

from collections.abc import Sequence
from functools import lru_cache, partial
from io import BytesIO
from typing import Any

import fastavro
import numpy as np
import polars as pl

from stream.ingest.records.table import Rejection, Table, Wanted
from stream.ingest.registry.api import Schema
from stream.ingest.registry.avro.plan import Plan
from stream.ingest.registry.avro.schemas import Types
from stream.ingest.registry.avro.sieve import FAULTS, gather, locate
from stream.ingest.registry.columns import listed, table

_SYNC = bytes(range(16))


class AvroDecoder:
    """Reads the records of one schema. Raises ValueError if that is not a schema.

    Examples
    --------
    >>> text = '{"type": "record", "name": "E", "fields": [{"name": "n", "type": "long"}]}'
    >>> decoder = AvroDecoder(Schema("AVRO", text, {}))
    >>> decoder.decode([bytes([14]), bytes([255])], {"n": "node"}).records.rows()
    [('7', 0)]
    """

    def __init__(self, schema: Schema) -> None:
        try:
            self._types = Types(schema)
            Plan(self._types, ())
        except Exception as error:  # fastavro raises whatever a malformed schema leads it into
            raise ValueError(f"it is not valid Avro: {error!r:.200}") from None
        self._plan = lru_cache(8)(partial(_planned, self._types))

    def paths(self, values: Sequence[bytes | None]) -> list[list[str]]:
        """For each record that can be read, the paths of its fields, null ones included."""
        return listed(self, values, *self._types.paths())

    def decode(self, values: Sequence[Any], wanted: Wanted) -> Table:
        """Read the wanted fields, and no others."""
        plan, header = self._plan(tuple(wanted))
        data = np.frombuffer(b"".join(values), np.uint8)
        sizes = np.fromiter(map(len, values), np.int64, len(values))
        spans, faults = locate(plan.steps, len(plan.slots), data, sizes)
        rejected = [
            Rejection(row, f"the record does not fit its Avro schema: {FAULTS[faults[row]]}")
            for row in np.flatnonzero(faults).tolist()
        ]
        rows = np.flatnonzero(faults == 0)
        if not len(rows) or not plan.slots:
            return table(rows, [], wanted, rejected)
        unsized = np.array([slot == "unsized" for slot in plan.slots])
        file = BytesIO()
        file.write(header)
        fastavro.schemaless_writer(file, "long", len(rows))
        fastavro.schemaless_writer(file, "bytes", gather(data, spans, rows, unsized).tobytes())
        file.write(_SYNC)
        file.seek(0)
        columns = pl.read_avro(file).get_columns()
        return table(rows, (leaf.found(columns) for leaf in plan.leaves), wanted, rejected)


def _planned(types: Types, paths: tuple[str, ...]) -> tuple[Plan, bytes]:
    """A plan, and the header of a file whose records are its slots."""
    plan, file = Plan(types, paths), BytesIO()
    fields = [
        {"name": f"slot{n}", "type": ["null", "bytes" if slot == "unsized" else slot]}
        for n, slot in enumerate(plan.slots)
    ]
    flat = {"type": "record", "name": "Slots", "fields": fields}
    fastavro.writer(file, flat, [], sync_marker=_SYNC)
    return plan, file.getvalue()
