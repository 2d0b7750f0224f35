"""``oddedge publish``: a file's edges to a topic."""

import logging
from contextlib import closing
from pathlib import Path

import polars as pl

from stream.ingest.fields import Fields
from stream.kafka.topics import Topic
from stream.runtime.outputs import json_records
from stream.runtime.score_file import read_in_time_order
from stream.runtime.setup import open_client
from stream.settings import Settings

_log = logging.getLogger(__name__)
_CHUNK_EDGES = 50_000
_RETENTION_DAYS = 7


def publish(settings: Settings, source: Path, topic: str) -> None:
    """Send the mapped fields under their own names, in time order and keyed by source."""
    names = Fields.of(settings).names
    edges = read_in_time_order(source, settings)
    with open_client(settings) as client:
        Topic(topic, _RETENTION_DAYS).ensure(client)
        with closing(client.producer()) as producer:
            for chunk in edges.iter_slices(_CHUNK_EDGES):
                keys = chunk["src"].cast(pl.String).cast(pl.Binary).to_list()
                producer.send(topic, json_records(chunk.drop("row").rename(names)), keys)
                producer.flush()
    _log.info("Published %s edges to %s", f"{len(edges):,}", topic)
