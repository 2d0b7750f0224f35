"""Node ids as 64-bit keys.

Ids are opaque text. A whole number and its plain decimal spelling share a key, so ``42`` and
``"42"`` are one node while ``"042"`` is another, and integer columns never pass through text.
Among ten million nodes, the chance that any two share a key is about three in a million.
"""

from typing import Any

import numpy as np
import pyarrow as pa

from detectors.compiled import Bytes, Ints, Keys, kernel, mix

_MAX_DIGITS = 18
_NUMBER_LIMIT = 10**_MAX_DIGITS
_OFFSETS: dict[int, np.dtype[Any]]
_OFFSETS = {pa.string().id: np.dtype(np.int32), pa.large_string().id: np.dtype(np.int64)}


def node_keys(ids: pa.Array) -> Keys:
    """Hash a column of integers or text that has no nulls."""
    if ids.type.id not in _OFFSETS and pa.types.is_integer(ids.type):
        numbers = ids.to_numpy()
        if not len(numbers) or (numbers.min() >= 0 and numbers.max() < _NUMBER_LIMIT):
            return _number_keys(numbers.astype(np.uint64))
    return _text_keys(*spelled(ids))


def spelled(ids: pa.Array) -> tuple[Bytes, Ints]:
    """A column's text as bytes, and where each value begins and the last ends."""
    if (kind := _OFFSETS.get(ids.type.id)) is None:
        return spelled(ids.cast(pa.large_string()))
    _, offsets, text = ids.buffers()
    bounds = np.frombuffer(offsets, kind, len(ids) + 1, ids.offset * kind.itemsize)
    return np.frombuffer(memoryview(text).toreadonly(), np.uint8), bounds.astype(np.int64)


@kernel
def _number_keys(numbers: Keys) -> Keys:
    for i in range(len(numbers)):
        numbers[i] = mix(numbers[i])
    return numbers


@kernel
def _text_keys(text: Bytes, bounds: Ints) -> Keys:
    keys = np.empty(len(bounds) - 1, np.uint64)
    for i in range(len(keys)):
        start, stop = max(bounds[i], 0), bounds[i + 1]  # spares the tests for negative indices
        length = stop - start
        plain = 0 < length <= _MAX_DIGITS and (length == 1 or text[start] != ord("0"))
        value, at = np.uint64(0), start
        while plain and at < stop:
            plain = ord("0") <= text[at] <= ord("9")
            value = value * np.uint64(10) + np.uint64(text[at] - ord("0"))
            at += 1
        if not plain:
            value = mix(~np.uint64(length))
            for first in range(start, stop, 8):
                word = np.uint64(0)
                for at in range(first, min(first + 8, stop)):
                    word = (word << np.uint64(8)) | np.uint64(text[np.uint64(at)])
                value = mix(value ^ word)
        keys[i] = mix(value)
    return keys
