"""Online training that repeats exactly: a network, its optimiser and their saved state."""

import math
import re
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
import torch
from torch import Tensor, nn

from detectors.errors import InvalidOptionError
from detectors.state import State, Stateful, nested, part


@contextmanager
def seeded(seed: int) -> Iterator[None]:
    """Seed torch for a block, and leave the caller's generator as it was."""
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(seed)
        yield


@contextmanager
def repeatable() -> Iterator[None]:
    """Track gradients on one thread, whatever the caller has set.

    More threads change the order of sums, and so the scores; on networks this small they are
    also slower.
    """
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        with torch.enable_grad():
            yield
    finally:
        torch.set_num_threads(threads)


def usable_device(name: str) -> torch.device:
    """The device of this name, if torch can compute on it here."""
    try:
        torch.ones(1, device=name).item()
    except (RuntimeError, AssertionError, ImportError) as error:
        reason = re.split(r"\. |\n", str(error))[0]
        raise InvalidOptionError(f"torch cannot use the device {name!r} here: {reason}") from None
    return torch.device(name)


class Learner(Stateful):
    """Adam on a network's parameters, with an L2 penalty."""

    def __init__(self, network: nn.Module, *, rate: float, penalty: float) -> None:
        self.loss = math.nan
        self._network, self._rate = network, rate
        self._optimiser = torch.optim.Adam(
            network.parameters(), lr=rate, weight_decay=2 * penalty, fused=True
        )

    def step(self, loss: Tensor, *, pace: float = 1) -> None:
        """Take one step down the loss, at a share of the usual rate."""
        self._optimiser.param_groups[0]["lr"] = self._rate * pace
        self._optimiser.zero_grad()
        loss.backward()
        self._optimiser.step()
        self.loss = loss.item()

    @property
    def nbytes(self) -> int:
        """The weights, their gradients and Adam's two moments."""
        return 4 * sum(each.nbytes for each in self._network.parameters())

    def state_views(self) -> State:
        state = {"loss": np.array(self.loss)} | nested(
            "network", arrays(self._network.state_dict())
        )
        for number, moments in self._optimiser.state_dict()["state"].items():
            state |= nested(f"adam.{number}", arrays(moments))
        return state

    def load_state_dict(self, state: State) -> None:
        self.loss = state["loss"].item()
        self._network.load_state_dict(tensors(part("network", state)))
        adam = self._optimiser.state_dict()
        numbers = adam["param_groups"][0]["params"]
        adam["state"] = {n: tensors(saved) for n in numbers if (saved := part(f"adam.{n}", state))}
        self._optimiser.load_state_dict(adam)


def arrays(weights: dict[str, Tensor]) -> State:
    """A module's state as arrays that share its memory, if that is the CPU's."""
    return {name: tensor.numpy(force=True) for name, tensor in weights.items()}


def tensors(state: State) -> dict[str, Tensor]:
    """The reverse, as copies."""
    return {name: torch.tensor(array) for name, array in state.items()}
