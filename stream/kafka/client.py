"""What oddedge asks of a Kafka client.

The two clients' defaults differ, so each adapter sets four things alike: idempotent writes,
committed reads, the Java client's key hash, and no topic made by merely asking for it.
kafka-python 3.0 heeds the last only in its admin client, so the service checks for itself that
its input is still the same topic.

A call that times out raises :class:`UnreachableError`, and a refusal :class:`ClusterError`.
A refusal by an ACL is a :class:`DeniedError`, which names the right that is missing.
"""

import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import repeat
from pkgutil import resolve_name
from typing import Any, Literal, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from stream.errors import UnreachableError
from stream.kafka.cluster import Cluster

Offsets = dict[int, int]
"""For each partition, or each lane of several topics, the offset of the next record."""

Mark = Literal["first", "end", "written"] | int
"""A place in a partition: its oldest record, the end of what is committed, the end of all that is
written, or the first record stamped at or after so many epoch milliseconds."""

MAX_POLL_RECORDS = 20_000
MAX_MESSAGE_BYTES = 8 * 2**20
FETCH_BYTES = 16 * 2**20
# A worker that is silent for a session is taken for dead, which is most of the failover time.
SESSION_MS, HEARTBEAT_MS, MAX_POLL_INTERVAL_MS = 8000, 1000, 60_000
TRANSACTION_MS, OVERLONG_TRANSACTION_MS = 60_000, 2**31 - 1
NO_KEYS: Iterable[None] = repeat(None)

_ELECTION_S, _RETRY_S = 3, 0.1
_ADAPTERS = {
    "kafka-python": "stream.kafka.kafka_python.admin:KafkaPythonClient",
    "confluent": "stream.kafka.confluent.admin:ConfluentClient",
}


@dataclass(frozen=True, slots=True)
class Records:
    """Consecutive records of one partition. ``time`` is in seconds, and NaN where there is none."""

    partition: int
    offsets: NDArray[np.int64]
    time: NDArray[np.float64]
    values: list[bytes | None]

    @classmethod
    def of(
        cls, partition: int, offsets: Any, timestamps_ms: Any, values: list[bytes | None]
    ) -> Self:
        """Wrap a client's columns."""
        stamps = np.array(timestamps_ms, np.float64)
        time = np.where(stamps < 0, np.nan, stamps / 1000)
        return cls(partition, np.array(offsets, np.int64), time, values)

    def before(self, offset: int) -> Self:
        """The records below an offset."""
        count = int(self.offsets.searchsorted(offset))
        return type(self)(
            self.partition, self.offsets[:count], self.time[:count], self.values[:count]
        )


class Description(NamedTuple):
    """A topic's id, which changes if it is deleted and created again, and its partitions."""

    id: str
    partitions: list[int]


class Note(NamedTuple):
    """The last record of a transaction, and where it goes."""

    topic: str
    partition: int
    value: bytes


class Progress(dict[tuple[str, int], int]):
    """Offsets, by topic and partition, that were committed with no transaction to carry them.

    Kafka then takes a group's offsets only from a member, which passes these on as it polls. They
    are for those who watch the group's lag: recovery goes by the journal.
    """

    def drain(self) -> list[tuple[tuple[str, int], int]]:
        """Take them all, while other threads may be adding more."""
        return [(place, self.pop(place)) for place in list(self)]


class Consumer(ABC):
    """Reads the partitions that it is given. It joins no group.

    With several topics, a partition's number is everywhere its lane: see :mod:`.lanes`.
    """

    @abstractmethod
    def assign(self, start: Offsets) -> None:
        """Read these partitions, from these offsets."""

    @abstractmethod
    def poll(self, timeout_s: float) -> list[Records]:
        """Give what has arrived, waiting only if nothing has."""

    @abstractmethod
    def positions(self) -> Offsets:
        """How far reading has come, transaction markers and aborted records included."""

    @abstractmethod
    def pause(self, partitions: Collection[int]) -> None:
        """Stop fetching these partitions, and fetch all others."""

    @abstractmethod
    def close(self) -> None:
        """Disconnect."""


class Membership(ABC):
    """A place in a consumer group, which shares out a topic's partitions and moves few of them."""

    @abstractmethod
    def poll(self, timeout_s: float) -> set[int] | None:
        """Stay in the group. Gives this member's partitions, or nothing while it is out."""

    @abstractmethod
    def close(self) -> None:
        """Leave, so that the others need not wait for the session to end."""


class Producer(ABC):
    """Writes records in order."""

    @abstractmethod
    def send(
        self,
        topic: str,
        values: Iterable[bytes],
        keys: Iterable[bytes] | None = None,
        *,
        partition: int | None = None,
    ) -> None:
        """Queue records."""

    @abstractmethod
    def flush(self) -> None:
        """Return only when Kafka holds everything that was queued."""

    @abstractmethod
    def append(self, note: Note) -> int:
        """Write one record, after a flush, and give its offset once Kafka holds it."""

    @abstractmethod
    def close(self) -> None:
        """Disconnect, dropping whatever is still queued."""


class Transactions(Producer):
    """Writes records that readers see together or not at all.

    Making one fences every earlier one of its id, and settles what they left open. After any
    error it is of no more use, and whether its last commit took effect is unknown.
    """

    @abstractmethod
    def commit(self, note: Note, topics: str | Sequence[str], read: Offsets) -> int:
        """Commit what was sent, with a note and the group's offsets, which are by lane.

        Gives the note's offset.
        """


class Client(ABC):
    """A connection to a cluster, which makes consumers and producers."""

    def __init__(self, cluster: Cluster) -> None:
        self.cluster = cluster
        self.progress = Progress()

    @abstractmethod
    def describe(self, topic: str) -> Description | None:
        """A topic's identity and partitions, if it exists."""

    def partitions(self, topic: str) -> list[int]:
        """A topic's partitions, or none if it does not exist."""
        return found.partitions if (found := self.describe(topic)) else []

    @abstractmethod
    def create_topic(
        self, topic: str, config: Mapping[str, str], partitions: int = 1, *, dry: bool = False
    ) -> None:
        """Create a topic with the cluster's default replication, unless it exists.

        A ``dry`` call fails as the real one would, and creates nothing.
        """

    @abstractmethod
    def topic_config(self, topic: str) -> dict[str, str]:
        """A topic's configuration, defaults included. This needs DescribeConfigs."""

    @abstractmethod
    def allowed(self, kind: Literal["topic", "group"], name: str) -> set[str] | None:
        """What the user may do to a group or an existing topic, as ``READ``, if Kafka says."""

    @abstractmethod
    def delete_topic(self, topic: str) -> None:
        """Delete a topic, if it exists."""

    def offsets(self, topic: str, partitions: Collection[int], mark: Mark) -> Offsets:
        """The offsets at a mark. A partition with no record as late as a time has -1."""
        # One that another worker has just made, or whose leader is moving, has none for a moment.
        deadline = time.monotonic() + _ELECTION_S
        while True:
            try:
                return self._offsets(topic, partitions, mark)
            except UnreachableError:
                if time.monotonic() > deadline:
                    raise
            time.sleep(_RETRY_S)

    @abstractmethod
    def _offsets(self, topic: str, partitions: Collection[int], mark: Mark) -> Offsets:
        """Ask once."""

    @abstractmethod
    def trim(self, topic: str, before: Offsets) -> None:
        """Delete the records below these offsets."""

    @abstractmethod
    def members(self, group: str) -> int:
        """How many members a consumer group has."""

    @abstractmethod
    def join(self, group: str, topic: str, release: Callable[[set[int]], None]) -> Membership:
        """Join a group. ``release`` is called, during a poll, before partitions go to another."""

    @abstractmethod
    def consumer(
        self, *topics: str, strict: bool = False, buffer_bytes: int = FETCH_BYTES
    ) -> Consumer:
        """A consumer that fetches about so far ahead.

        It passes over deleted records, or if ``strict`` raises :class:`OutOfRangeError`.
        """

    @abstractmethod
    def transactions(self, identity: str, group: str, *topics: str) -> Transactions:
        """The one transactional producer of an identity, which commits a group's offsets.

        If the cluster names a journal, this is :class:`.Appends`, which needs no transactions.
        """

    @abstractmethod
    def try_transactions(self, identity: str) -> None:
        """Fail if an identity, which no worker may have, could not have transactions.

        It asks for an overlong timeout, which Kafka refuses after checking the ACLs and before
        storing anything.
        """

    @abstractmethod
    def producer(self, *topics: str) -> Producer:
        """A producer that has found these topics, so that sending to them never waits."""

    @abstractmethod
    def close(self) -> None:
        """Disconnect."""


def has_reached(offsets: Offsets, end: Offsets) -> bool:
    """Whether offsets are at or past an end, in every partition that it has."""
    return all(offsets.get(each, 0) >= offset for each, offset in end.items())


def connect(client: str, cluster: Cluster) -> Client:
    """Connect through the named client library, which is loaded only now."""
    connected: Client = resolve_name(_ADAPTERS[client])(cluster)
    return connected
