"""Whether a worker can hold the slots that the group has given it."""

import os
from contextlib import suppress
from pathlib import Path

from stream.checkpoint.store import Store

_LIMITS = Path("/sys/fs/cgroup/memory.max"), Path("/sys/fs/cgroup/memory/memory.limit_in_bytes")
_PROCESS_BYTES = 300 * 10**6  # less than Python and torch ever take


def room_bytes() -> int:
    """The most state that could fit in this machine, or in its container's limit."""
    found = [os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")]
    for path in _LIMITS:
        with suppress(OSError, ValueError):  # no such file, or no limit
            found.append(int(path.read_text()))
    return min(found) - _PROCESS_BYTES


def crowding(store: Store, binding: str, slots: set[int]) -> str | None:
    """Why restoring some slots would surely get this worker killed, if it would.

    The first worker up is given every slot. Were it killed, so would the next be, and the next.
    """
    stored = sum(store.newest_bytes(binding, slot) for slot in slots)
    if stored <= (room := room_bytes()):
        return None
    return (
        f"waiting for more workers: its {len(slots)} slots hold {stored / 1e9:.1f} GB, "
        f"and it has memory for {max(room, 0) / 1e9:.1f} GB"
    )
