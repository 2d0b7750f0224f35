"""What the per-event kernels share: the compiler's settings, array types and bit mixing."""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba
import numpy as np
from numba.extending import register_jitable
from numpy.typing import NDArray

Floats = NDArray[np.float32]
Doubles = NDArray[np.float64]
Ints = NDArray[np.int64]
Keys = NDArray[np.uint64]
Bytes = NDArray[np.uint8]
Flags = NDArray[np.bool_]
Records = NDArray[Any]

AHEAD = 4
"""How many edges ahead a kernel asks for the rows that it will need."""

_Function = TypeVar("_Function", bound=Callable[..., Any])


def kernel(function: _Function) -> _Function:
    """Compile a function on first use, and keep the machine code on disk.

    Fast math stays off. It lets a loop's vector body and its scalar tail round differently,
    and an edge's result would then depend on its place in the batch.
    """
    options = {"cache": True, "nogil": True, "no_cfunc_wrapper": True, "error_model": "numpy"}
    return cast(_Function, numba.njit(**options)(function))


def inlined(function: _Function) -> _Function:
    """A part of kernels, which is compiled into them. It must not create or return an array.

    It is spared the counting of references, which costs more than most of these do in all.
    """
    options = {"forceinline": True, "no_cfunc_wrapper": True, "error_model": "numpy", "_nrt": False}
    return cast(_Function, register_jitable(**options)(function))


@inlined
def mix(value: np.uint64) -> np.uint64:
    """Scramble 64 bits, one to one (the SplitMix64 finaliser)."""
    value = value + np.uint64(0x9E3779B97F4A7C15)
    value = (value ^ (value >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    value = (value ^ (value >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return value ^ (value >> np.uint64(31))


@inlined
def pair_key(src: np.uint64, dst: np.uint64) -> np.uint64:
    """The key of a directed pair, from the keys of its ends."""
    return mix(src * np.uint64(3) + dst)


@inlined
def bucket(key: np.uint64, size: int) -> int:
    """Where a key falls in a table whose size is a power of two."""
    return np.int64(key & np.uint64(size - 1))  # type: ignore[return-value]


@inlined
def numbered(index: NDArray[np.int32], known: Ints, count: int, value: Any) -> int:
    """A value's number among the first ``count`` that are known. A new one is added as the next.

    ``index`` starts full of -1. Its size is a power of two, and more than there will be values.
    """
    last = np.uint64(len(index) - 1)
    at = (np.uint64(value) * np.uint64(0x9E3779B97F4A7C15) >> np.uint64(32)) & last
    while index[at] >= 0 and known[np.uint64(index[at])] != value:
        at = (at + np.uint64(1)) & last
    if index[at] < 0:
        index[at], known[count] = count, value
    return np.int64(index[at])  # type: ignore[return-value]
