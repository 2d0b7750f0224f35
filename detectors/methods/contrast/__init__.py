"""Nodes and groups that disagree with their context."""

from detectors.entry import Entry

ENTRIES: tuple[Entry, ...] = ()
