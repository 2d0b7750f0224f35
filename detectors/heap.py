"""Handing freed memory back to the system, which glibc is slow to do by itself."""

import ctypes

_trim = getattr(ctypes.CDLL(None), "malloc_trim", lambda _: 0)


def give_back() -> None:
    """Do so now. With another C library this does nothing."""
    _trim(0)
