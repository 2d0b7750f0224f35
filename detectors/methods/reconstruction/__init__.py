"""Nodes that an autoencoder cannot rebuild."""

from detectors.entry import Entry

ENTRIES: tuple[Entry, ...] = ()
