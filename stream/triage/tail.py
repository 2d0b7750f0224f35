"""Following a topic with no consumer group, at the cost of one small request while it is quiet."""

import logging
import math
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from threading import Event
from typing import NamedTuple

from stream.errors import ClusterError, InputError
from stream.kafka.client import Client, Consumer, Offsets
from stream.kafka.topics import existing

_log = logging.getLogger(__name__)
_POLL_S, _DESCRIBE_EVERY_S, _RETRY_S = 0.05, 10, 2
_BUFFER_BYTES = 2 * 2**20
_ADVICE = "`oddedge run` creates it; check that --name is the same for both"


class Record(NamedTuple):
    """A record, with its Kafka timestamp in seconds."""

    offset: int
    at: float
    value: bytes


class Tail:
    """A place in a topic. If the topic is deleted and made again, it starts from the beginning.

    Attributes
    ----------
    positions
        The offsets after the records that have been dealt with.
    topic_id
        Kafka's id of the topic that those are in.
    """

    def __init__(
        self, client: Client, topic: str, positions: Offsets | None = None, topic_id: str = ""
    ) -> None:
        self._client, self.topic = client, topic
        self.positions, self.topic_id = dict(positions or {}), topic_id
        self._consumer: Consumer | None = None
        self._partitions: list[int] = []
        self._described_at = -math.inf

    def read(self, stop: Event | None = None) -> Iterator[Record]:
        """The records committed since the last call. Each is done with once the next is asked."""
        try:
            end = self._end()
            moved_at = time.monotonic()
            while self._is_behind(end) and not (stop and stop.is_set()):
                before = dict(self.positions)
                yield from self._poll()
                if self.positions != before:
                    moved_at = time.monotonic()
                elif time.monotonic() - moved_at > self._client.cluster.timeout_s:
                    raise self._client.cluster.fault(f"read {self.topic}", None, passing=True)
        except BaseException:
            self._described_at = -math.inf
            self.close()
            raise

    def close(self) -> None:
        """Disconnect. A later read goes on from the same place."""
        consumer, self._consumer = self._consumer, None
        if consumer:
            consumer.close()

    def _end(self) -> Offsets:
        if time.monotonic() - self._described_at >= _DESCRIBE_EVERY_S:
            found = existing(self._client, self.topic, _ADVICE)
            if self.topic_id and found.id != self.topic_id:
                self.positions = {}
            if (found.id, found.partitions) != (self.topic_id, self._partitions):
                self.close()
            self.topic_id, self._partitions = found.id, found.partitions
            self._described_at = time.monotonic()
        return self._client.offsets(self.topic, self._partitions, "end")

    def _is_behind(self, end: Offsets) -> bool:
        return any(self.positions.get(each, 0) < offset for each, offset in end.items())

    def _poll(self) -> Iterator[Record]:
        if not self._consumer:
            for each, first in self._client.offsets(self.topic, self._partitions, "first").items():
                if 0 < (position := self.positions.get(each, 0)) < first:
                    _log.warning(
                        "Kafka deleted %d offsets of %s unread", first - position, self.topic
                    )
                self.positions[each] = max(position, first)
            self._consumer = self._client.consumer(self.topic, buffer_bytes=_BUFFER_BYTES)
            self._consumer.assign(self.positions)
        for records in self._consumer.poll(_POLL_S):
            columns = records.offsets.tolist(), records.time.tolist(), records.values
            for offset, at, value in zip(*columns, strict=True):
                yield Record(offset, time.time() if math.isnan(at) else at, value or b"")
                self.positions[records.partition] = offset + 1
        self.positions |= self._consumer.positions()


class Patience:
    """Repeats some work with Kafka, and says once when that fails and once when it works again.

    Attributes
    ----------
    fault
        Why the latest try failed, if it did.
    """

    def __init__(self, subject: str) -> None:
        self._subject = subject
        self.fault: str | None = None

    def repeat(self, work: Callable[[], object], stop: Event, every_s: float) -> None:
        """Work until stopped."""
        while self.rest(stop, every_s):
            with self.trying():
                work()

    def rest(self, stop: Event, seconds: float) -> bool:
        """Wait before the next try, and for longer after a fault. Says whether to go on."""
        return not stop.wait(_RETRY_S if self.fault else seconds)

    @contextmanager
    def trying(self) -> Iterator[None]:
        """One try."""
        try:
            yield
        except (ClusterError, InputError) as error:
            if not self.fault:
                _log.warning("%s. Waiting to read %s", error, self._subject)
            self.fault = str(error)
        else:
            if self.fault:
                _log.info("Reading %s again", self._subject)
            self.fault = None
