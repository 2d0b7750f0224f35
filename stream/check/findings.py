"""What a probe is given, and what it finds."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Literal, NamedTuple

from detectors.errors import OddedgeError
from stream.kafka.client import Client
from stream.settings import Settings


class Finding(NamedTuple):
    """One line of the report."""

    status: Literal["ok", "FAILED", "skipped"]
    subject: str
    text: str

    def __str__(self) -> str:
        return f"{self.status:8}{self.subject}: {self.text}"


class UntriedError(OddedgeError):
    """A probe needs something that an earlier one has already found missing."""


@dataclass(frozen=True, slots=True)
class Deployment:
    """The settings under test, and the connection if they gave one."""

    settings: Settings
    connection: Client | None

    @property
    def client(self) -> Client:
        """The connection. With none, whatever asks for it is skipped."""
        if self.connection is None:
            raise UntriedError("it needs Kafka")
        return self.connection


Probe = Callable[[Deployment], Iterable[Finding]]


def finding(subject: str, attempt: Callable[[], str]) -> Finding:
    """Try something, which says what it found or raises one of our errors."""
    try:
        return Finding("ok", subject, attempt())
    except UntriedError as error:
        return Finding("skipped", subject, str(error))
    except OddedgeError as error:
        return Finding("FAILED", subject, str(error))
