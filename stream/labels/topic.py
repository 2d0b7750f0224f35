"""Writing labels to the feedback topic."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing
from typing import Any

import msgspec
import polars as pl

from stream.errors import InputError
from stream.kafka.client import Client
from stream.kafka.topics import OwnTopics
from stream.labels.records import TEXTS, UNDO, decoded, keyed
from stream.settings import Settings

_CHUNK_LABELS = 50_000


def send(client: Client, settings: Settings, records: pl.DataFrame) -> None:
    """Write checked labels, and return once Kafka holds them."""
    topic = OwnTopics.of(settings).feedback
    topic.ensure(client)
    with closing(client.producer(topic.name)) as producer:
        for chunk in records.iter_slices(_CHUNK_LABELS):
            # An item's labels share a key, so that they keep their order among partitions.
            keys = keyed(chunk, settings)["key"].cast(pl.String).cast(pl.Binary)
            producer.send(topic.name, list(_values(chunk)), keys.to_list())
            producer.flush()


def given(labels: Sequence[Mapping[str, Any]], settings: Settings) -> pl.DataFrame:
    """Check a person's labels, none of which may be malformed."""
    records, rejected = decoded(list(map(msgspec.json.encode, labels)), settings)
    if rejected:
        raise InputError(f"that is not a label: {rejected[0].reason}")
    return records


def _values(records: pl.DataFrame) -> Iterator[bytes]:
    for row in records.select(TEXTS).iter_rows(named=True):
        fields = {name: value for name, value in row.items() if value is not None}
        yield msgspec.json.encode(fields | {"odd": fields.get("odd", UNDO)})
