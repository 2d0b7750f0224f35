"""Handing freed memory back to the system, which glibc is slow to do by itself."""

import ctypes

_MMAP_THRESHOLD, _MAPPED_BYTES = -3, 2_000_000
_trim, _tune = (
    getattr(ctypes.CDLL(None), name, lambda *_: 0) for name in ("malloc_trim", "mallopt")
)


def give_back() -> None:
    """Do so now. With another C library this does nothing."""
    _trim(0)


def map_large_arrays() -> None:
    """From now on each goes back as it is freed, at the cost of page faults for the next."""
    _tune(_MMAP_THRESHOLD, _MAPPED_BYTES)
