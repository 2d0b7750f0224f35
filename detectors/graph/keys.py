"""Node ids as 64-bit keys.

Ids are opaque text. A whole number and its plain decimal spelling share a key, so ``42`` and
``"42"`` are one node while ``"042"`` is another, and integer columns never pass through text.
Among ten million nodes, the chance that any two share a key is about three in a million.
"""

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from detectors.compiled import Ints, Keys, kernel, mix

_MAX_DIGITS = 18
_NUMBER_LIMIT = 10**_MAX_DIGITS


def node_keys(ids: pa.Array) -> Keys:
    """Hash a column of integers or text that has no nulls."""
    if pa.types.is_integer(ids.type):
        numbers = ids.to_numpy()
        if not len(numbers) or (numbers.min() >= 0 and numbers.max() < _NUMBER_LIMIT):
            return _number_keys(numbers.astype(np.uint64))
    if ids.type != pa.large_string():
        ids = ids.cast(pa.large_string())
    _, offsets, text = ids.buffers()
    bounds = np.frombuffer(memoryview(offsets).toreadonly(), np.int64, len(ids) + 1, ids.offset * 8)
    return _text_keys(np.frombuffer(memoryview(text).toreadonly(), np.uint8), bounds)


@kernel
def _number_keys(numbers: Keys) -> Keys:
    for i in range(len(numbers)):
        numbers[i] = mix(numbers[i])
    return numbers


@kernel
def _text_keys(text: NDArray[np.uint8], bounds: Ints) -> Keys:
    keys = np.empty(len(bounds) - 1, np.uint64)
    for i in range(len(keys)):
        start, stop = bounds[i], bounds[i + 1]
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
