"""How far the judge has come, by which the router holds back."""

import msgspec

from stream.checkpoint.journal import Entry, Journal


class Progress:
    """Follows the judge's journal. Only the timing of work depends on it, and never a result."""

    def __init__(self, journal: Journal) -> None:
        last = journal.last()
        self.edges = last.entry.edges if last else 0
        self._consumer = journal.client.consumer(journal.topic)
        self._consumer.assign({journal.slot: last.offset if last else 0})

    def poll(self, timeout_s: float) -> None:
        """Bring ``edges``, the count of those that have been judged, up to date."""
        for records in self._consumer.poll(timeout_s):
            self.edges = msgspec.json.decode(records.values[-1] or b"", type=Entry).edges

    def close(self) -> None:
        """Disconnect."""
        self._consumer.close()
