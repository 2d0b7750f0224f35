"""The wire format: a zero byte, a schema's id in four bytes, and the record."""

from collections.abc import Callable, Collection, Sequence
from operator import length_hint

import numpy as np

from stream.ingest.records.json import JsonDecoder
from stream.ingest.records.table import Decoder, Rejection, Table, Wanted
from stream.ingest.registry.parts import Part, Parted, groups

_HEADER_BYTES = 5
_PLAIN, _CUT_SHORT = -1, -2
_NO_REGISTRY = "the record is in a schema registry's wire format. Give --registry-url"


class PlainDecoder(JsonDecoder):
    """Reads JSON, and says what is missing if a record needs a registry.

    Examples
    --------
    >>> PlainDecoder().decode([bytes([0, 0, 0, 0, 7, 2])], {}).rejected[0].reason
    "the record is in a schema registry's wire format. Give --registry-url"
    """

    def decode(self, values: Sequence[bytes | None], wanted: Wanted) -> Table:
        """Read the wanted fields, and no others."""
        records, rejected = super().decode(values, wanted)
        for n, (row, _) in enumerate(rejected):
            if (value := values[row]) and value[0] == 0 and len(value) >= _HEADER_BYTES:
                rejected[n] = Rejection(row, _NO_REGISTRY)
        return Table(records, rejected)


class WireDecoder(Parted):
    """Reads each record by the schema that it names. One with no zero byte in front is JSON."""

    def __init__(self, decoders: Callable[[Collection[int]], dict[int, Decoder]]) -> None:
        self._decoders = decoders

    def parts(self, values: Sequence[bytes | None]) -> list[Part]:
        """The records of each schema id."""
        sizes = np.fromiter(map(length_hint, values), np.int64, len(values))
        data = np.frombuffer(b"".join([*filter(None, values), bytes(_HEADER_BYTES)]), np.uint8)
        headers = data[(sizes.cumsum() - sizes)[:, None] + np.arange(_HEADER_BYTES)]
        ids = np.ascontiguousarray(headers[:, 1:]).view(">u4")[:, 0].astype(np.int64)
        ids[sizes < _HEADER_BYTES] = _CUT_SHORT
        ids[(sizes == 0) | (headers[:, 0] != 0)] = _PLAIN
        rows = groups(ids)
        decoders = self._decoders([number for number in rows if number >= 0])

        def part(number: int) -> Part:
            if number == _PLAIN:
                return Part(rows[number], JsonDecoder())
            if number == _CUT_SHORT:
                return Part(rows[number], "the record ends within its schema id")
            unknown = f"the schema registry has no schema with the id {number}"
            return Part(rows[number], decoders.get(number, unknown), _HEADER_BYTES)

        return list(map(part, rows))
