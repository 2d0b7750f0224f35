"""The default detector's network: AddGraph's node states, and a head that reads an edge."""

import hashlib
from collections.abc import Callable
from itertools import pairwise

import numpy as np
import torch
from torch import Tensor, nn

from detectors.compiled import Floats
from detectors.features import counts, memory
from detectors.graph.snapshots import Snapshot
from detectors.nn.attention import WindowAttention
from detectors.nn.cell import GcnGruCell
from detectors.nn.exact import exact_layer

Reader = Callable[[Floats], Floats]

_HIDDEN, _OUTPUTS = (64, 32), 16


class NodeStates(nn.Module):
    """AddGraph's GCN, attention and GRU, made inductive: a node enters with its counts."""

    def __init__(self) -> None:
        super().__init__()
        width = memory.STATE_WIDTH
        self.entry = nn.Linear(counts.NODE_COUNTS, width)
        self.attention = WindowAttention(width)
        self.cell = GcnGruCell(2 * width, width, layers=1)

    def forward(self, features: Tensor, window: Tensor, links: Tensor, weights: Tensor) -> Tensor:
        """Give new states from ``(nodes, counts)`` and ``(nodes, window, width)``."""
        own = torch.tanh(self.entry(features))
        states: Tensor = self.cell(
            torch.cat([own, window[:, 0]], dim=1), links, weights, self.attention(window)
        )
        return states

    @torch.inference_mode()
    def advance(self, snapshot: Snapshot, features: Floats, window: Floats) -> Floats:
        """The same on arrays, as :meth:`GraphMemory.close` asks for it."""
        arrays = features, window, snapshot.edge_index, snapshot.edge_weight
        states: Floats = self(*map(torch.from_numpy, arrays)).numpy()
        return states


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
        *hidden, (weight, bias) = self._layers()
        for each in hidden:
            features = torch.addmm(each[1], features, each[0]).relu_()
        return torch.addmm(bias, features, weight)[:, : self._kinds]

    @torch.no_grad()
    def reader(self) -> Reader:
        """The head as it is now, on arrays. No row's result depends on the other rows."""
        layers = [[each.numpy(force=True).copy() for each in layer] for layer in self._layers()]

        def read(features: Floats) -> Floats:
            for number, (weight, bias) in enumerate(layers, 1):
                features = exact_layer(features, weight, bias, number < len(layers))
            return np.ascontiguousarray(features[:, : self._kinds])

        return read

    def _layers(self) -> list[tuple[Tensor, Tensor]]:
        (weight, bias), *rest = zip(self.weights, self.biases, strict=True)
        # Standardising the first layer's weights costs far less than standardising its inputs.
        weight = weight / self.spread[:, None]
        return [(weight, bias - self.centre @ weight), *rest]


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
