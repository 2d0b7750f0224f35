"""Supervised methods for graphs of several types."""

from detectors.entry import Entry

ENTRIES: tuple[Entry, ...] = ()
