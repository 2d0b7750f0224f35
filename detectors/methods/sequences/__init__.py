"""Groups, snapshots and series that break with their past."""

from detectors.entry import Entry

ENTRIES: tuple[Entry, ...] = ()
