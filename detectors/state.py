"""Saving and restoring state as a flat mapping of plain arrays."""

from typing import Any, ClassVar

import msgspec
import numpy as np
from numpy.typing import NDArray

State = dict[str, NDArray[Any]]


def nested(prefix: str, state: State) -> State:
    """Put a part's state under a prefix."""
    return {f"{prefix}.{name}": array for name, array in state.items()}


def part(prefix: str, state: State) -> State:
    """Take a part's state from under its prefix."""
    start = f"{prefix}."
    return {name[len(start) :]: array for name, array in state.items() if name.startswith(start)}


class Stateful:
    """An object whose changing state is the attributes named in ``saved``.

    Each is a number, an array or another ``Stateful``. Options are not state: restore into an
    object that was built with the same ones.
    """

    saved: ClassVar[tuple[str, ...]] = ()

    @property
    def nbytes(self) -> int:
        """About how much memory the state takes."""
        return sum(getattr(getattr(self, name), "nbytes", 0) for name in self.saved)

    def state_dict(self) -> State:
        """Copy the whole state into numeric arrays, which need no pickle to store."""
        return {name: array.copy() for name, array in self.state_views().items()}

    def state_views(self) -> State:
        """The same without copying. The arrays hold only until the state next changes."""
        state: State = {}
        for name in self.saved:
            value = getattr(self, name)
            if isinstance(value, Stateful):
                state |= nested(name, value.state_views())
            else:
                array = np.asarray(value)
                state[name] = array.view(np.uint8) if array.dtype.names else array
        return state

    def load_state_dict(self, state: State) -> None:
        """Continue from what :meth:`state_dict` returned, keeping no reference to it."""
        for name in self.saved:
            value = getattr(self, name)
            if isinstance(value, Stateful):
                value.load_state_dict(part(name, state))
            elif isinstance(value, np.ndarray):
                setattr(self, name, np.array(state[name]).view(value.dtype))
            else:
                setattr(self, name, state[name].item())


def packed(value: object) -> NDArray[np.uint8]:
    """Hold records and text, which no numeric array can, as the bytes of their JSON."""
    return np.frombuffer(msgspec.json.encode(value), np.uint8)
