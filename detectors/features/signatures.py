"""A fixed random vector for each node, which lets a network tell nodes apart."""

import numpy as np

from detectors.compiled import Floats, Keys


def signatures(keys: Keys, width: int) -> Floats:
    """Give each key ``width`` values of ±1, up to 64: its own bits.

    Examples
    --------
    >>> signatures(np.array([5], np.uint64), 4)
    array([[ 1., -1.,  1., -1.]], dtype=float32)
    """
    bits = (keys[:, None] >> np.arange(width, dtype=np.uint64)) & np.uint64(1)
    return bits.astype(np.float32) * np.float32(2) - np.float32(1)
