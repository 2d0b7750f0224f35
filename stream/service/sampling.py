"""Trying a mapping on a topic's records, before anything depends on it."""

import time
from collections import defaultdict
from collections.abc import Sequence
from contextlib import closing
from itertools import chain

import numpy as np
import polars as pl

from stream.errors import InputError
from stream.ingest.mapping.choice import choose, require
from stream.ingest.mapping.events import Checked, check, time_field
from stream.ingest.mapping.fields import Fields
from stream.ingest.records.table import Decoder
from stream.ingest.registry import decoder
from stream.kafka.client import Client, Offsets
from stream.settings import Settings

_SAMPLED_RECORDS, _TELLING_RECORDS = 500, 3
_POLL_S = 0.1
_Values = list[bytes | None]


def try_mapping(settings: Settings, client: Client, topic: str) -> str:
    """Say how the oldest and newest records of a topic are read, or stop if they cannot be."""
    partitions, where = client.partitions(topic), f"the topic {topic}"
    first, end = (client.offsets(topic, partitions, mark) for mark in ("first", "end"))
    newest = {each: max(end[each] - _SAMPLED_RECORDS, at) for each, at in first.items()}
    values = [
        value
        for start in ([first] if newest == first else [newest, first])
        for value in chain.from_iterable(_read(client, topic, start, end))
    ]
    values = values[:: len(values) // (2 * _SAMPLED_RECORDS) + 1]
    reading, own = decoder(settings), settings.of_topic(topic)
    samples = reading.paths(values)
    if len(samples) < _TELLING_RECORDS:
        if len(unread := [*filter(None, values)]) > 4 * _TELLING_RECORDS + len(samples):
            reason = reading.decode(unread, {}).rejected[0].reason
            raise InputError(f"the records of {where} cannot be decoded: {reason}")
        return f"{topic} has too few records to try the mapping on"
    paths = [*dict.fromkeys(chain.from_iterable(samples))]
    require(own, paths, where)
    fields = choose(own, paths, where, closed=False)
    records, _, rejected = _checked(reading, values, fields)
    if records.is_empty() and len(rejected) >= _TELLING_RECORDS:
        raise InputError(
            f"none of {len(values):,} sampled records of {where} is an edge: {rejected[0].reason}"
        )
    skipped = len(values) - len(records) - len(rejected)
    counts = f"{len(records):,} are events, {len(rejected):,} rejected and {skipped:,} skipped"
    return f"read {fields.told(topic)}. Of {len(values):,} records, {counts}"


def mends(
    settings: Settings, client: Client, topic: str, start: Offsets, old: Fields, new: Fields
) -> bool:
    """Whether the next records of some partition are ones that only the new mapping reads."""
    end, reading = client.offsets(topic, list(start), "end"), decoder(settings)

    def read(values: _Values, fields: Fields) -> int:
        records = _checked(reading, values, fields).records
        return time_field(records, fields).count() if old.time != new.time else len(records)

    return any(
        read(values[:100], new) > 2 * read(values[:100], old)
        for values in _read(client, topic, start, end)
    )


def _checked(reading: Decoder, values: Sequence[bytes | None], fields: Fields) -> Checked:
    table = reading.decode(values, fields.wanted)
    return check(table, fields, None, pl.Series(np.zeros(len(table.records))))


def _read(client: Client, topic: str, start: Offsets, end: Offsets) -> list[_Values]:
    """The first records of each partition from some offsets, or as many as come in time."""
    values: dict[int, _Values] = defaultdict(list)
    if not (waiting := {each for each, at in start.items() if at < end[each]}):
        return []
    with closing(client.consumer(topic)) as consumer:
        consumer.assign({each: start[each] for each in waiting})
        deadline, assigned = time.monotonic() + client.cluster.timeout_s, set(waiting)
        while waiting and time.monotonic() < deadline:
            for records in consumer.poll(_POLL_S):
                own = values[records.partition]
                own += records.values[: _SAMPLED_RECORDS - len(own)]
            at = consumer.positions()
            waiting = {n for n in waiting if at[n] < end[n] and len(values[n]) < _SAMPLED_RECORDS}
            consumer.pause(assigned - waiting)
    return [*values.values()]
