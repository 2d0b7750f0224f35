"""Edges and paths that the graph makes unlikely."""

from detectors.entry import Entry

ENTRIES: tuple[Entry, ...] = ()
