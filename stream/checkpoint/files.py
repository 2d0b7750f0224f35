"""The state file, which is a model or a checkpoint: safetensors, with a format and a checksum.

It is written from views and read by mapping, so that neither makes a copy of a large state.
"""

import json
import mmap
from collections.abc import Mapping
from typing import IO, Any

import numpy as np
import xxhash

from detectors.state import State
from stream.errors import DamagedError, StateError

FORMAT = 1

About = dict[str, Any]
"""What a file says of itself, as JSON."""

_KINDS = {"BOOL": np.dtype(bool)} | {
    f"{kind.upper()}{8 * size}": np.dtype(f"<{kind}{size}")
    for kind, sizes in (("u", (1, 2, 4, 8)), ("i", (1, 2, 4, 8)), ("f", (2, 4, 8)))
    for size in sizes
}
_CODES = {dtype: code for code, dtype in _KINDS.items()}
_MOST_HEADER_BYTES = 10**8
_UNREADABLE = (ValueError, KeyError, TypeError)


def write(file: IO[bytes], state: State, about: Mapping[str, Any]) -> None:
    """Write a state, with the widest types first so that every array is aligned."""
    state = dict(sorted(state.items(), key=lambda each: -each[1].itemsize))
    about = {"format": FORMAT, **about}
    about["checksum"] = _checksum(state, about)
    header: dict[str, Any] = {"__metadata__": {"oddedge": json.dumps(about)}}
    end = 0
    for name, array in state.items():
        start, end = end, end + array.nbytes
        kind = _CODES[array.dtype]
        header[name] = {"dtype": kind, "shape": array.shape, "data_offsets": (start, end)}
    text = json.dumps(header).encode()
    text += b" " * (-len(text) % 8)
    file.write(len(text).to_bytes(8, "little") + text)
    for array in state.values():
        file.write(_raw(array))
    file.flush()


def peek(file: IO[bytes], name: str) -> About:
    """What a file says of itself, unchecked but for its format. This reads only its head."""
    return _head(file, name)[0]


def read(file: IO[bytes], name: str) -> tuple[State, About]:
    """Check a whole file, and give read-only arrays that outlast it."""
    about, header = _head(file, name)
    body = memoryview(mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ))[file.tell() :]
    try:
        state = {
            key: np.frombuffer(body[slice(*at["data_offsets"])], _KINDS[at["dtype"]]).reshape(
                at["shape"]
            )
            for key, at in header.items()
        }
    except _UNREADABLE:
        raise _not_whole(name) from None
    if about.pop("checksum", None) != _checksum(state, about):
        raise DamagedError(f"{name} is damaged")
    return state, about


def require_known(format: int, name: str) -> None:
    """Refuse what a later release has stored."""
    if format > FORMAT:
        raise StateError(
            f"{name} is from a later oddedge, in format {format}, and is left as it is. "
            "Upgrade oddedge"
        )


def _head(file: IO[bytes], name: str) -> tuple[About, dict[str, Any]]:
    size = int.from_bytes(file.read(8), "little")
    try:
        header = dict(json.loads(file.read(size if size < _MOST_HEADER_BYTES else 0)))
        about = json.loads(header.pop("__metadata__")["oddedge"])
        require_known(about["format"], name)
    except _UNREADABLE:
        raise _not_whole(name) from None
    return about, header


def _not_whole(name: str) -> DamagedError:
    return DamagedError(f"{name} is not a whole model or checkpoint")


def _raw(array: np.ndarray) -> memoryview:
    return np.ascontiguousarray(array).reshape(-1).view(np.uint8).data


def _checksum(state: State, about: Mapping[str, Any]) -> str:
    digest = xxhash.xxh3_128(json.dumps(about, sort_keys=True).encode())
    for name, array in sorted(state.items()):
        digest.update(f"{name} {array.dtype.str} {array.shape}".encode())
        digest.update(_raw(array))
    return digest.hexdigest()
