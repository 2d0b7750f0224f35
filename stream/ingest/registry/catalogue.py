"""A decoder for each schema id, with as few questions to the registry as may be."""

import time
from collections.abc import Callable, Collection

from stream.errors import RegistryError
from stream.ingest.records.json import JsonDecoder
from stream.ingest.records.table import Decoder
from stream.ingest.registry.api import MAX_ID, Registry, Schema
from stream.ingest.registry.avro import AvroDecoder
from stream.ingest.registry.protobuf import ProtobufDecoder

MOST_SCHEMAS = 1024
MISSES_AT_ONCE, MISSES_PER_S, MISS_LIFETIME_S = 100, 20, 10

_FORMATS: dict[str, Callable[[Schema], Decoder]] = {
    "AVRO": AvroDecoder,
    "PROTOBUF": ProtobufDecoder,
    "JSON": lambda _: JsonDecoder(),
}


class Catalogue:
    """Keeps the schemas last used, and for a while the ids that the registry does not know.

    Garbage may name any number of ids, and only the registry can tell them from a new schema's.
    So once too many have missed, the records wait: no id is rejected unasked.
    """

    def __init__(self, registry: Registry, clock: Callable[[], float] = time.monotonic) -> None:
        self._registry, self._clock = registry, clock
        self._known: dict[int, Decoder] = {}
        self._missed_at: dict[int, float] = {}
        self._spare_misses, self._counted_at = float(MISSES_AT_ONCE), clock()
        self._interrupted = False

    def decoders(self, ids: Collection[int]) -> dict[int, Decoder]:
        """The decoders of those ids that the registry knows."""
        now = self._clock()
        earned, self._counted_at = (now - self._counted_at) * MISSES_PER_S, now
        self._spare_misses = min(self._spare_misses + earned, MISSES_AT_ONCE)
        # A poll that is tried again keeps its misses, or a long one would never get through.
        kept = set(ids) if self._interrupted else ()
        self._missed_at = {
            number: at
            for number, at in self._missed_at.items()
            if now - at < MISS_LIFETIME_S or number in kept
        }
        self._interrupted = True
        found = {number: decoder for number in ids if (decoder := self._decoder(number))}
        self._interrupted = False
        return found

    def _decoder(self, number: int) -> Decoder | None:
        if number in self._missed_at or number > MAX_ID:
            return None
        if decoder := self._known.pop(number, None) or self._fetch(number):
            self._known[number] = decoder
            if len(self._known) > MOST_SCHEMAS:
                del self._known[next(iter(self._known))]
        return decoder

    def _fetch(self, number: int) -> Decoder | None:
        if self._spare_misses < 1:
            raise RegistryError(
                f"the records name many schema ids that the registry {self._registry.url} does "
                f"not know, and it is asked about only {MISSES_PER_S} of them a second"
            )
        if (schema := self._registry.schema(number)) is None:
            self._spare_misses -= 1
            self._missed_at[number] = self._clock()
            return None
        try:
            if schema.format not in _FORMATS:
                raise ValueError(f"it is {schema.format}, not Avro, Protobuf or JSON Schema")
            return _FORMATS[schema.format](schema)
        except ValueError as error:
            raise RegistryError(
                f"schema {number} of the registry {self._registry.url} cannot be used: {error}"
            ) from None
