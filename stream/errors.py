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
