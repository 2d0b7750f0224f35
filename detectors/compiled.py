"""What the per-event kernels share: the compiler's settings, array types and bit mixing."""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba
import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float32]
Doubles = NDArray[np.float64]
Ints = NDArray[np.int64]
Keys = NDArray[np.uint64]
Flags = NDArray[np.bool_]
Records = NDArray[Any]

_Function = TypeVar("_Function", bound=Callable[..., Any])


def kernel(function: _Function) -> _Function:
    """Compile a function on first use, and keep the machine code on disk.

    Fast math stays off. It lets a loop's vector body and its scalar tail round differently,
    and an edge's result would then depend on its place in the batch.
    """
    return cast(_Function, numba.njit(cache=True, nogil=True, error_model="numpy")(function))


def inlined(function: _Function) -> _Function:
    """A kernel's helper, compiled into its caller so that arrays cost nothing to pass."""
    return cast(_Function, numba.njit(inline="always")(function))


@kernel
def mix(value: np.uint64) -> np.uint64:
    """Scramble 64 bits, one to one (the SplitMix64 finaliser)."""
    value += np.uint64(0x9E3779B97F4A7C15)
    value = (value ^ (value >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    value = (value ^ (value >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return value ^ (value >> np.uint64(31))


@kernel
def pair_key(src: np.uint64, dst: np.uint64) -> np.uint64:
    """The key of a directed pair, from the keys of its ends."""
    return mix(src * np.uint64(3) + dst)


@kernel
def bucket(key: np.uint64, size: int) -> int:
    """Where a key falls in a table whose size is a power of two."""
    return np.int64(key & np.uint64(size - 1))  # type: ignore[return-value]
