"""One numbering for the partitions of several topics, so that they are read as one topic's."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Self

from stream.kafka.client import Client, Mark, Offsets


@dataclass(frozen=True, slots=True)
class Lanes:
    """A lane is a partition of one of some topics. With one topic, it is the partition's number.

    A lane keeps its number when any topic gains partitions, but not if the topics change.

    Examples
    --------
    >>> lanes = Lanes(("flows", "logins"))
    >>> lanes.lane("logins", 2), lanes.place(5)
    (5, ('logins', 2))
    """

    topics: tuple[str, ...]

    @classmethod
    def of(cls, topics: str | Sequence[str]) -> Self:
        """The lanes of one topic, or of several."""
        return cls((topics,) if isinstance(topics, str) else tuple(topics))

    def __str__(self) -> str:
        return ", ".join(self.topics)

    def lane(self, topic: str, partition: int) -> int:
        """A partition's lane."""
        return partition * len(self.topics) + self.topics.index(topic)

    def place(self, lane: int) -> tuple[str, int]:
        """A lane's topic and partition."""
        partition, index = divmod(lane, len(self.topics))
        return self.topics[index], partition

    def existing(self, client: Client) -> list[int]:
        """The lanes of every partition that the topics have now."""
        return sorted(
            self.lane(topic, each) for topic in self.topics for each in client.partitions(topic)
        )

    def offsets(self, client: Client, mark: Mark, lanes: Iterable[int] | None = None) -> Offsets:
        """The offsets at a mark, by lane: of some lanes, or else of all."""
        places = list(map(self.place, self.existing(client) if lanes is None else lanes))
        found: Offsets = {}
        for topic in self.topics:
            if partitions := [partition for name, partition in places if name == topic]:
                offsets = client.offsets(topic, partitions, mark)
                found |= {self.lane(topic, each): at for each, at in offsets.items()}
        return dict(sorted(found.items()))
