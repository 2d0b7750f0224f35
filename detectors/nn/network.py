"""The default detector's network: AddGraph's node states, and a head that reads an edge."""

import hashlib
from collections.abc import Callable, Sequence
from functools import partial
from itertools import pairwise
from typing import Any

import torch
from torch import Tensor, nn

from detectors.compiled import Floats
from detectors.features import counts, memory
from detectors.nn.arrays import on_arrays
from detectors.nn.attention import WindowAttention
from detectors.nn.cell import GcnGruCell
from detectors.nn.dense import NOTHING, RELU, TANH, Array, Dense, dense, side_by_side

Reader = Callable[[Floats], Floats]
"""A head on arrays. The columns after those of its kinds mean nothing."""

_HIDDEN, _OUTPUTS = (64, 32), 16


class NodeStates(nn.Module):
    """AddGraph's GCN, attention and GRU, made inductive: a node enters with its counts."""

    def __init__(self) -> None:
        super().__init__()
        width = memory.STATE_WIDTH
        self.entry = Dense(counts.NODE_COUNTS, width, TANH)
        self.attention = WindowAttention(width)
        self.cell = GcnGruCell(2 * width, width, layers=1)

    def forward(self, features: Array, window: Array, links: Any, weights: Array) -> Array:
        """Give new states from ``(nodes, counts)`` and ``(window, nodes, width)``."""
        own = self.inputs(features, window)
        states: Array = self.cell(own, links, weights, self.attention(window))
        return states

    def inputs(self, features: Array, window: Array) -> Array:
        """What each node brings to the cell."""
        own: Array = side_by_side(self.entry(features), window[0])
        return own

    def halves(self) -> tuple[Callable[[Floats, Floats], Floats], ...]:
        """The same on arrays, on either side of the convolution, which alone needs neighbours.

        The first takes counts and windows, and the second what was convolved and windows.
        """
        twin: Any = on_arrays(self)
        (layer,), twin.cell.layers = twin.cell.layers, []
        return (
            lambda counts, window: layer(twin.inputs(counts, window)),
            lambda heard, window: twin.cell(heard, None, None, twin.attention(window)),
        )

    def advancer(self) -> memory.Advance:
        """The same on arrays, as :meth:`GraphMemory.close` asks for it."""
        states = on_arrays(self).forward
        return lambda graph, counts, window: states(
            counts, window, graph.edge_index, graph.edge_weight
        )


class EdgeHead(nn.Module):
    """From an edge's features to the log odds of each kind of incident, against ordinary."""

    centre: Tensor
    spread: Tensor

    def __init__(self, kinds: int) -> None:
        super().__init__()
        self._kinds = kinds
        self.register_buffer("centre", torch.zeros(memory.WIDTH))
        self.register_buffer("spread", torch.ones(memory.WIDTH))
        widths = [memory.WIDTH, *_HIDDEN, _OUTPUTS]
        self.weights = nn.ParameterList(
            torch.randn(inputs, outputs) / inputs**0.5 for inputs, outputs in pairwise(widths)
        )
        self.biases = nn.ParameterList(torch.zeros(outputs) for outputs in widths[1:])

    def forward(self, features: Tensor) -> Tensor:
        return self.on_standard(self.standardised(features))

    def standardised(self, features: Tensor) -> Tensor:
        """Features as the first layer takes them."""
        return (features - self.centre) / self.spread

    def on_standard(self, rows: Tensor) -> Tensor:
        """The log odds, from standardised features."""
        return _through([*zip(self.weights, self.biases, strict=True)], rows)[:, : self._kinds]

    @torch.no_grad()
    def reader(self, flat: Tensor | None = None) -> Reader:
        """The head on arrays, as it is now or else with all of its parameters from one vector.

        No row's result depends on the other rows.
        """
        own = list(self.parameters())
        given = own if flat is None else flat.split([each.numel() for each in own])
        # torch's copies begin on a cache line, which makes the product a quarter faster.
        copies = [each.view_as(old).cpu().clone() for each, old in zip(given, own, strict=True)]
        weights, biases = copies[: len(self.weights)], copies[len(self.weights) :]
        # Standardising the first layer's weights costs far less than standardising its inputs.
        weights[0] /= self.spread.cpu()[:, None]
        biases[0] -= (self.centre.cpu()[:, None] * weights[0]).sum(dim=0)
        return partial(
            _through, [(w.numpy(), b.numpy()) for w, b in zip(weights, biases, strict=True)]
        )


def _through(layers: Sequence[Sequence[Array]], rows: Array) -> Array:
    for layer in layers:
        rows = dense(rows, layer[0], layer[1], NOTHING if layer is layers[-1] else RELU)
    return rows


class Network(nn.Module):
    """Both parts, whose weights ship together."""

    def __init__(self, kinds: int) -> None:
        super().__init__()
        self.states = NodeStates()
        self.head = EdgeHead(kinds)

    def fingerprint(self) -> str:
        """A short name for these very weights."""
        weights = b"".join(each.numpy().tobytes() for each in self.state_dict().values())
        return hashlib.blake2b(weights, digest_size=4).hexdigest()
