"""Protobuf. A record begins with the indexes that say which of its schema's messages it is."""

import re
from collections.abc import Iterator, Sequence
from io import BytesIO
from operator import itemgetter
from typing import Any

import fastavro
import numpy as np

from stream.ingest.records.table import Decoder
from stream.ingest.registry.api import Schema
from stream.ingest.registry.parts import Part, Parted, groups
from stream.ingest.registry.protobuf.compiler import compiled
from stream.ingest.registry.protobuf.messages import MessageDecoder


class ProtobufDecoder(Parted):
    """Reads the records of one schema. Raises ValueError if that does not compile."""

    def __init__(self, schema: Schema) -> None:
        decoders = {_prefix(at): MessageDecoder(each) for at, each in compiled(schema).items()}
        if decoders:  # the first message has a short form
            decoders = {b"\0": decoders[_prefix((0,))]} | decoders
        unknown = "the record's message indexes name no message of its Protobuf schema"
        self._readers: list[tuple[bytes, Decoder | str]] = [*decoders.items(), (b"", unknown)]
        self._numbers = {prefix: n for n, (prefix, _) in enumerate(self._readers)}
        self._match = re.compile(b"|".join(map(re.escape, self._numbers))).match

    def parts(self, values: Sequence[Any]) -> list[Part]:
        """The records of each message."""
        matches: Iterator[Any] = map(self._match, values)
        numbers = map(self._numbers.__getitem__, map(itemgetter(0), matches))
        return [
            Part(rows, self._readers[n][1], len(self._readers[n][0]))
            for n, rows in groups(np.fromiter(numbers, np.int64, len(values))).items()
        ]


def _prefix(indexes: tuple[int, ...]) -> bytes:
    """Their count and the indexes, in zigzag varints, which are also Avro's numbers."""
    file = BytesIO()
    for number in (len(indexes), *indexes):
        fastavro.schemaless_writer(file, "long", number)
    return file.getvalue()
