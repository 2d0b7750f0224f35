"""Faults that a command reports in one message."""

from detectors.errors import OddedgeError


class SettingsError(OddedgeError):
    """A setting is unknown, out of range, or cannot be honoured."""


class InputError(OddedgeError):
    """A file or topic cannot give edges."""


class ClusterError(OddedgeError):
    """Kafka refused something, or lost it."""


class UnreachableError(ClusterError):
    """Kafka did not answer in time. It may yet."""


class FencedError(ClusterError):
    """Kafka has given this worker's part to another, or ended its transaction."""

    def __str__(self) -> str:
        return "This worker was fenced: it was silent so long that another may have its work"


class OutOfRangeError(ClusterError):
    """A partition does not hold the offset that was to be read next."""


class StateError(OddedgeError):
    """Stored state is missing, does not fit, or cannot be read or written."""


class DamagedError(StateError):
    """A state file is not as it was written."""


class RegistryError(OddedgeError):
    """The schema registry cannot be asked just now. The records in hand are not at fault."""
