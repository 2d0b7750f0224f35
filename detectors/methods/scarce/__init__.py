"""Supervised methods for few or noisy labels."""

from detectors.entry import Entry

ENTRIES: tuple[Entry, ...] = ()
