"""torch_geometric_temporal's recurrent cells, fitted to a graph whose nodes come and go.

Some remember more than the nodes' states. Here all that goes in and out as arguments, so that the
detector can save it, and drop a node's part with the node.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from detectors.compiled import Floats
from detectors.errors import InvalidOptionError
from detectors.temporal import CELLS, package

Step = tuple[Tensor, Tensor, Tensor]


class Cell(nn.Module):
    """A cell that remembers nothing but the nodes' states, as a GRU does.

    Attributes
    ----------
    memory_width
        How many more numbers it keeps for each node. They start at zero.
    """

    memory_width = 0

    def __init__(self, inner: Any) -> None:
        super().__init__()
        self.inner = inner

    def first_shared(self) -> Floats:
        """What it keeps for the graph as a whole, before the first snapshot."""
        return np.zeros(0, np.float32)

    def forward(
        self, x: Tensor, links: Tensor, weights: Tensor, h: Tensor, memory: Tensor, shared: Tensor
    ) -> Step:
        """Give the new states, the nodes' new memory, and the new shared memory."""
        return self.inner(x, links, weights, h), memory, shared


class _Lstm(Cell):
    """Each node keeps its cell state."""

    def __init__(self, inner: Any) -> None:
        super().__init__(inner)
        self.memory_width = inner.out_channels

    def forward(
        self, x: Tensor, links: Tensor, weights: Tensor, h: Tensor, memory: Tensor, shared: Tensor
    ) -> Step:
        h, memory = self.inner(x, links, weights, h, memory)
        return h, memory, shared


class _Evolving(Cell):
    """The graph keeps the convolution's weights, which a GRU moves at each snapshot."""

    def __init__(self, inner: Any) -> None:
        super().__init__(inner)
        if hasattr(inner, "pooling_layer"):
            # The -H form reads one node for each row of weights. A count serves any snapshot,
            # where the package's share serves only one number of nodes.
            inner.pooling_layer.select.ratio = inner.in_channels

    def first_shared(self) -> Floats:
        return np.array(self.inner.initial_weight.detach().numpy())

    def forward(
        self, x: Tensor, links: Tensor, weights: Tensor, h: Tensor, memory: Tensor, shared: Tensor
    ) -> Step:
        self.inner.weight = shared
        padded = nn.functional.pad(h, (0, 0, 0, max(self.inner.in_channels - len(h), 0)))
        # The package leaves the activation to its caller. Without one, states would grow for ever.
        states = self.inner(padded, links, weights)[: len(h)].tanh()
        return states, memory, self.inner.weight


class _Diffusion(Cell):
    """DCRNN, whose own convolutions would each build a dense adjacency."""

    def __init__(self, inner: Any) -> None:
        super().__init__(inner)
        for name, convolution in list(inner.named_children()):
            setattr(inner, name, _SparseDiffusion(convolution))


class _SparseDiffusion(nn.Module):
    """Gives what the package's ``DConv`` does on an undirected graph, with the same weights."""

    def __init__(self, dense: Any) -> None:
        super().__init__()
        self.weight, self.bias = dense.weight, dense.bias

    def forward(self, x: Tensor, links: Tensor, weights: Tensor) -> Tensor:
        source, target = links
        degree = x.new_zeros(len(x)).index_add(0, source, weights)[source, None]
        first, *further = self.weight.sum(0)  # walks with and against the links are the same
        out, term = x @ first + self.bias, x
        for hop, weight in enumerate(further):
            walked = torch.zeros_like(x).index_add(0, target, term.index_select(0, source) / degree)
            term = 2 * walked - x if hop else walked
            out = out + term @ weight
        result: Tensor = out
        return result


_FITTINGS = {
    "GCLSTM": _Lstm,
    "GConvLSTM": _Lstm,
    "EvolveGCNO": _Evolving,
    "EvolveGCNH": _Evolving,
    "DCRNN": _Diffusion,
}


def fitted(module: nn.Module) -> Cell:
    """Wrap a cell as its kind needs. Kinds are known by name, as the package may be absent."""
    names = [kind.__name__ for kind in type(module).__mro__]
    return next((_FITTINGS[name] for name in names if name in _FITTINGS), Cell)(module)


def named(name: str) -> Callable[[int, int], nn.Module]:
    """What builds the package's cell of this name, from its equal input and output widths."""
    if name not in CELLS:
        raise InvalidOptionError(f"no cell is named {name!r}; use one of {', '.join(CELLS)}")
    layers = package()
    return lambda width, _: CELLS[name](layers, width)
