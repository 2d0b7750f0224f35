"""Supervised methods for threads and cascades."""

from detectors.entry import Entry

ENTRIES: tuple[Entry, ...] = ()
