"""``oddedge publish``: a file's edges to a topic."""

import logging
from contextlib import closing
from pathlib import Path

import polars as pl

from stream.errors import ClusterError
from stream.ingest.fields import EXTRA, Fields
from stream.kafka.topics import DAY_S, Topic
from stream.runtime.outputs import json_records
from stream.runtime.score_file import read_in_time_order
from stream.runtime.setup import open_client
from stream.settings import Settings

_log = logging.getLogger(__name__)
_CHUNK_EDGES = 50_000
_RETENTION_S = 7 * DAY_S
_WHOLE = r"-?(0|[1-9][0-9]{0,14})"


def publish(settings: Settings, source: Path, topic: str) -> None:
    """Send the mapped fields under their own names, in time order and keyed by source."""
    names = Fields.of(settings).names
    edges = read_in_time_order(source, settings).drop("row")
    edges = edges.with_columns(_typed(edges[name]) for name in names if name.startswith(EXTRA))
    with open_client(settings) as client:
        Topic(topic, _RETENTION_S).ensure(client)
        with closing(client.producer(topic)) as producer:
            for start in range(0, len(edges), _CHUNK_EDGES):
                chunk = edges.slice(start, _CHUNK_EDGES)
                keys = chunk["src"].cast(pl.String).cast(pl.Binary).to_list()
                try:
                    producer.send(topic, json_records(chunk.rename(names)), keys)
                    producer.flush()
                except ClusterError as error:
                    held = f"from {start:,} to {start + len(chunk):,}"
                    raise ClusterError(f"{error}. {topic} has {held} of the edges") from error
    _log.info("Published %s edges to %s", f"{len(edges):,}", topic)


def _typed(column: pl.Series) -> pl.Series:
    """Text that is all numbers, as JSON would spell them, goes out as numbers."""
    if column.dtype == pl.String:
        for kind, pattern in (
            (pl.Int64, _WHOLE),
            (pl.Float64, rf"{_WHOLE}(\.\d+)?([eE][+-]?\d\d?)?"),
        ):
            if column.str.contains(f"^{pattern}$").all():
                return column.cast(kind)
    return column
