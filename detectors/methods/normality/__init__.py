"""Nodes that lie far from the usual in a learned space."""

from detectors.entry import Entry

ENTRIES: tuple[Entry, ...] = ()
