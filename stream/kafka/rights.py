"""What a cluster must allow, in the terms of its ACLs."""

import re
from collections.abc import Iterable
from typing import Literal, NamedTuple

from stream.errors import ClusterError

Kind = Literal["topic", "group", "transactional id", "cluster"]

WITHOUT_TRANSACTIONS = "Where transactions are forbidden, choose --delivery at-least-once"


class Right(NamedTuple):
    """An operation on a resource."""

    operation: str
    kind: Kind
    name: str

    def __str__(self) -> str:
        return f"{self.operation} on the {self.kind} {self.name}"


def on_topics(operation: str, topics: Iterable[str]) -> list[Right]:
    """One operation on each of some topics."""
    return [Right(operation, "topic", topic) for topic in topics]


class DeniedError(ClusterError):
    """The cluster's ACLs do not allow something."""


def lacking(needed: Iterable[Right], kind: Kind, said: str) -> str:
    """Which of the rights that a call needs it lacks, going by what Kafka said.

    Examples
    --------
    >>> lacking(on_topics("Read", ["a", "a.b"]), "topic", "Not authorized for {'a.b'}")
    'Read on the topic a.b'
    """
    needed = list(dict.fromkeys(needed))
    if kind == "cluster":  # so a producer is refused when it may write to none of its topics
        writes = [each for each in needed if each.operation == "Write"]
        return " and ".join(map(str, writes)) or "a right on the cluster"
    suspects = [each for each in needed if each.kind == kind]
    # A transaction both writes to topics and commits offsets, which counts as reading.
    likely = "Read" if re.search("TxnOffsetCommit|commit offsets", said) else "Write"
    suspects = [each for each in suspects if each.operation == likely] or suspects
    words = set(re.findall(r"[\w.-]*[\w-]", said))
    if named := [each for each in suspects if each.name in words]:
        return " and ".join(map(str, named))
    return " or ".join(map(str, suspects)) or f"a right on a {kind}"
