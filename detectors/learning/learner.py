"""Online training that repeats exactly: a network, its optimiser and their saved state."""

import math
import re
from collections.abc import Iterator
from contextlib import contextmanager
from threading import RLock
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.optim.adam import adam

from detectors.errors import InvalidOptionError
from detectors.state import State, Stateful, nested, part

_SEEDING = RLock()  # the generator belongs to the whole process
_ADAM: dict[str, Any] = {"beta1": 0.9, "beta2": 0.999, "eps": 1e-8}
_ADAM |= {"fused": True, "amsgrad": False, "maximize": False}


@contextmanager
def seeded(seed: int) -> Iterator[None]:
    """Seed torch for a block, and leave the caller's generator as it was."""
    with _SEEDING, torch.random.fork_rng(devices=[]):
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
    """Adam on a network's parameters, with an L2 penalty.

    It calls torch's Adam as a function, because making an optimiser imports torch's compiler,
    which takes over a second.
    """

    def __init__(self, network: nn.Module, *, rate: float, penalty: float) -> None:
        self.loss = math.nan
        self._network, self._rate, self._penalty = network, rate, penalty
        self._weights: list[Tensor] = list(network.parameters())
        self._moments: dict[str, list[Tensor]] = {}  # a graph that never trains needs none

    def step(self, loss: Tensor, *, pace: float = 1) -> None:
        """Take one step down the loss, at a share of the usual rate."""
        self._moments = self._moments or self._no_moments()
        found = torch.autograd.grad(loss, self._weights, allow_unused=True)
        reached = [number for number, gradient in enumerate(found) if gradient is not None]
        weights, means, squares, steps = (
            [each[number] for number in reached]
            for each in (self._weights, *self._moments.values())
        )
        gradients = [found[number].contiguous() for number in reached]
        with torch.no_grad():
            adam(
                *(weights, gradients, means, squares, [], steps),
                lr=self._rate * pace,
                weight_decay=2 * self._penalty,
                **_ADAM,
            )
        self.loss = loss.item()

    @property
    def nbytes(self) -> int:
        """The weights, and Adam's two moments."""
        return 3 * sum(each.nbytes for each in self._weights)

    def state_views(self) -> State:
        state = {"loss": np.array(self.loss)} | nested("adam", arrays(self._named_moments()))
        return state | nested("network", arrays(self._network.state_dict()))

    def load_state_dict(self, state: State) -> None:
        self.loss = state["loss"].item()
        self._network.load_state_dict(tensors(part("network", state)))
        saved = tensors(part("adam", state))
        self._moments = self._no_moments() if saved else {}
        for name, moment in self._named_moments().items():
            moment.copy_(saved[name])

    def _no_moments(self) -> dict[str, list[Tensor]]:
        return {
            "mean": [torch.zeros_like(each) for each in self._weights],
            "square": [torch.zeros_like(each) for each in self._weights],
            "steps": [each.new_zeros(()) for each in self._weights],
        }

    def _named_moments(self) -> dict[str, Tensor]:
        kinds = self._moments.items()
        return {f"{number}.{kind}": each for kind, own in kinds for number, each in enumerate(own)}


def arrays(weights: dict[str, Tensor]) -> State:
    """A module's state as arrays that share its memory, if that is the CPU's."""
    return {name: tensor.numpy(force=True) for name, tensor in weights.items()}


def tensors(state: State) -> dict[str, Tensor]:
    """The reverse, as copies."""
    return {name: torch.tensor(array) for name, array in state.items()}
