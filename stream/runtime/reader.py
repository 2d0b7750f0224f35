"""The input topic as edges in order, with an account of every other record."""

import logging
from dataclasses import dataclass

import polars as pl

from stream.ingest.fields import Fields
from stream.ingest.json_records import JsonDecoder
from stream.kafka.client import Client, Consumer, Offsets
from stream.runtime.merge import Merger

_log = logging.getLogger(__name__)
POLL_S = 0.25


@dataclass(frozen=True, slots=True)
class Reject:
    """A record that is no edge."""

    partition: int
    offset: int
    reason: str
    value: bytes


@dataclass(frozen=True, slots=True)
class Intake:
    """What one poll gave. Edges also have their topic, partition, offset and time produced."""

    edges: pl.DataFrame | None
    rejected: list[Reject]
    skipped: int


class Reader:
    """Reads a topic from given offsets, up to its end or, if ``follows``, for ever."""

    def __init__(
        self,
        consumer: Consumer,
        topic: str,
        fields: Fields,
        *,
        start: Offsets,
        end: Offsets,
        follows: bool,
    ) -> None:
        self._consumer, self._topic, self._follows = consumer, topic, follows
        self._decoder = JsonDecoder(fields)
        self._merger = Merger()
        self._positions, self._end = dict(start), dict(end)
        consumer.assign(start)

    @property
    def offsets(self) -> Offsets:
        """For each partition, the first offset that has not been handed on."""
        return self._positions | self._merger.first_held

    @property
    def lag(self) -> int:
        """How many offsets lie between those and the last known end."""
        return sum(max(self._end[each] - at, 0) for each, at in self.offsets.items())

    @property
    def done(self) -> bool:
        """Whether there is no more to read."""
        return not self._follows and not self.lag

    def read(self) -> Intake:
        """Poll once."""
        rejected: list[Reject] = []
        skipped = 0
        for records in self._consumer.poll(POLL_S):
            partition = records.partition
            if not self._follows:
                records = records.before(self._end[partition])
            decoded = self._decoder.decode(records.values, records.time)
            skipped += decoded.skipped
            rejected += (
                Reject(partition, int(records.offsets[row]), reason, records.values[row] or b"")
                for row, reason in decoded.rejected
            )
            rows = decoded.edges["row"].to_numpy()
            edges = decoded.edges.with_columns(
                topic=pl.lit(self._topic),
                partition=pl.lit(partition),
                offset=records.offsets[rows],
                produced=records.time[rows],
            )
            self._merger.add(partition, edges)
        for partition, at in self._consumer.positions().items():
            self._positions[partition] = at if self._follows else min(at, self._end[partition])
        behind = {each for each, at in self._positions.items() if at < self._end[each]}
        released = self._merger.release(behind)
        finished = () if self._follows else self._positions.keys() - behind
        self._consumer.pause({*self._merger.full, *finished})
        return Intake(released, rejected, skipped)

    def look_ahead(self, client: Client, partitions: list[int]) -> None:
        """Ask where the topic now ends, and take up any partition that has been added."""
        end = client.offsets(self._topic, partitions, end=True)
        if not self._follows:
            return
        if added := end.keys() - self._end.keys():
            _log.info("%s now has %d partitions", self._topic, len(end))
            self._positions |= client.offsets(self._topic, added, end=False)
            self._consumer.assign(self._positions)
        self._end |= end
