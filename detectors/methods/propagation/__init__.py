"""Beliefs that spread over the graph."""

from detectors.entry import Entry

ENTRIES: tuple[Entry, ...] = ()
