"""At-least-once: commits that need no transactions, and a journal that does its own fencing.

A commit writes the outputs, waits until Kafka holds them, and only then writes its note. So a note
vouches for outputs that are there, and outputs with no note are made again after a restart.

Nothing stops an earlier owner from writing, so a note says at which offset it is meant to land,
and is void anywhere else. A new owner first writes a claim, which takes that offset from any
earlier one. An owner whose note lands late looks at what came between: past void notes it tries
again, and by anything else it is fenced. So the notes that count are one history, and any reader
can tell a void one by itself.
"""

import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, closing

from stream.errors import FencedError
from stream.kafka.client import Client, Note, Offsets, Transactions
from stream.kafka.lanes import Lanes
from stream.kafka.topics import read_back

_MARK, _CLAIM = b"@", b"@claim"
_POLL_S = 0.1


def read_notes(
    client: Client, topic: str, partition: int, start: int
) -> Iterator[tuple[int, bytes]]:
    """The offsets and values of the notes that count, however they were committed."""
    for offset, value in read_back(client, topic, partition, start):
        if (note := _opened(offset, value)) is not None:
            yield offset, note


def _opened(offset: int, value: bytes) -> bytes | None:
    """A record's note, unless it is void or a claim. A transaction's note has no mark.

    Examples
    --------
    >>> [_opened(7, value) for value in (b"@7 note", b"@6 note", b"@claim", b"note")]
    [b'note', None, None, b'note']
    """
    if not value.startswith(_MARK):
        return value
    mark, _, note = value.partition(b" ")
    return note if mark == b"@%d" % offset else None


class Appends(Transactions):
    """Stands in for transactions. Its identity ends in its partition of the journal, after a dot.

    Records wait in memory until the commit, so that few are ever written twice.
    """

    def __init__(self, client: Client, identity: str, journal: str, topics: Sequence[str]) -> None:
        self._client, self._journal = client, journal
        self._partition = int(identity.rpartition(".")[2])
        self._held: list[tuple[str, list[bytes], list[bytes] | None, int | None]] = []
        with ExitStack() as stack:
            self._producer = stack.enter_context(closing(client.producer(*topics)))
            self._next = self._append(_CLAIM) + 1
            self._await_claim()
            stack.pop_all()

    def send(
        self,
        topic: str,
        values: Iterable[bytes],
        keys: Iterable[bytes] | None = None,
        *,
        partition: int | None = None,
    ) -> None:
        if values := list(values):
            self._held.append((topic, values, None if keys is None else list(keys), partition))

    def flush(self) -> None:
        for topic, values, keys, partition in self._held:
            self._producer.send(topic, values, keys, partition=partition)
        self._held.clear()
        self._producer.flush()

    def append(self, note: Note) -> int:
        return self._producer.append(note)

    def commit(self, note: Note, topics: str | Sequence[str], read: Offsets) -> int:
        self.flush()
        while (landed := self._append(b"@%d %b" % (self._next, note.value))) != self._next:
            self._require_only_void(landed)
            self._next = landed + 1
        self._next += 1
        lanes = Lanes.of(topics)
        self._client.progress.update({lanes.place(lane): at for lane, at in read.items()})
        return landed

    def close(self) -> None:
        self._producer.close()

    def _append(self, value: bytes) -> int:
        return self.append(Note(self._journal, self._partition, value))

    def _await_claim(self) -> None:
        """Readers stop short of it while a transaction of an exactly-once worker is open."""
        client, partition = self._client, self._partition
        deadline = time.monotonic() + client.cluster.timeout_s
        while client.offsets(self._journal, [partition], "end")[partition] < self._next:
            if time.monotonic() > deadline:
                action = f"end a transaction that is open in {self._journal}"
                raise client.cluster.fault(action, None, passing=True)
            time.sleep(_POLL_S)

    def _require_only_void(self, landed: int) -> None:
        since = dict(read_back(self._client, self._journal, self._partition, self._next))
        if (
            self._client.offsets(self._journal, [self._partition], "first")[self._partition]
            > self._next  # a later owner has trimmed its own claim away
            or landed not in since
            or any(value == _CLAIM or _opened(at, value) is not None for at, value in since.items())
        ):
            raise FencedError
