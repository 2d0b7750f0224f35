"""``oddedge publish``: the events of files to a topic."""

import logging
from contextlib import closing
from functools import partial

import polars as pl

from stream.errors import ClusterError
from stream.ingest.edges import KEY
from stream.ingest.mapping.events import Checked, events
from stream.ingest.mapping.fields import Fields
from stream.kafka.topics import DAY_S, Topic
from stream.runtime.reading import Files
from stream.runtime.setup import open_client
from stream.settings import Settings

_log = logging.getLogger(__name__)
_CHUNK_EVENTS = 50_000
_RETENTION_S = 7 * DAY_S
_WHOLE = r"-?(0|[1-9][0-9]{0,14})"


def publish(settings: Settings, files: Files, topic: str) -> None:
    """Send the mapped fields under their own names, in time order and keyed by source."""
    settings, sent = settings.of_topic(topic), 0
    files.require_apart()
    shape = partial(_records, keeps_time=bool(settings.time_format))
    with open_client(settings) as client, files.read(settings, shape=shape) as history:
        Topic(topic, _RETENTION_S).ensure(client)
        with closing(client.producer(topic)) as producer:
            for rows in history.events("Publishing"):
                for chunk in rows.iter_slices(_CHUNK_EVENTS):
                    try:
                        producer.send(topic, chunk["value"].to_list(), chunk["key"].to_list())
                        producer.flush()
                    except ClusterError as error:
                        held = f"from {sent:,} to {sent + len(chunk):,}"
                        raise ClusterError(f"{error}. {topic} has {held} of the events") from error
                    sent += len(chunk)
    _log.info("Published %s events to %s", f"{sent:,}", topic)
    for setting in ("bipartite", "undirected"):
        if getattr(history.settings, setting) > getattr(settings, setting):
            _log.warning("The file says that its graph is %s: run with --%s", setting, setting)


def _records(checked: Checked, fields: Fields, *, keeps_time: bool) -> pl.DataFrame:
    """Records that the same settings read back as the same events."""
    columns = {path: checked.records[path] for path in fields.wanted}
    as_typed = {*fields.ends, *fields.keep.values(), fields.id, fields.graph}
    as_typed |= {test.field for test in fields.where}
    columns |= {path: _typed(columns[path]) for path in {*fields.attrs.values()} - as_typed}
    if not keeps_time and len(fields.time) < 2:
        columns[fields.time[0] if fields.time else "time"] = checked.seconds
    known = events(checked, fields)
    return pl.DataFrame(
        {
            "value": pl.DataFrame(columns).to_struct().struct.json_encode().cast(pl.Binary),
            "key": known["src"].cast(pl.String).cast(pl.Binary),
            **{name: known[name] for name in ("time", KEY) if name in known.columns},
        }
    )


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
