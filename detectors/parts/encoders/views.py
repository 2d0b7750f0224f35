"""A node seen twice, by its links and by its features, with outliers counting less."""

import torch
from torch import Tensor, nn

from detectors.compiled import pair_key
from detectors.features.signatures import signatures
from detectors.parts.encoders.autoencoder import Autoencoder
from detectors.parts.encoders.inputs import centred, features
from detectors.parts.readouts.errors import ratio
from detectors.parts.relations.links import averaging, degrees, propagate
from detectors.windows.window import Window

_HASHED = 64


class TwoViews(nn.Module):
    """An autoencoder of hashed adjacency rows, and one of features."""

    def __init__(self, node_width: int, width: int) -> None:
        super().__init__()
        self.structure = Autoencoder(_HASHED, 2 * width, width)
        self.attributes = Autoencoder(node_width, 2 * width, width)

    def forward(self, window: Window) -> tuple[Tensor, Tensor, dict[str, Tensor]]:
        """Both codes, and for each view the error of reconstruction plus that of homophily."""
        by_links, link_errors = self.structure(window.derived(_hashed_rows))
        by_features, feature_errors = self.attributes(features(window))
        errors = {
            "structure": link_errors + _apart(by_links, window),
            "attributes": feature_errors + _apart(by_features, window),
        }
        return by_links, by_features, errors


def forgiving_loss(*errors: Tensor) -> Tensor:
    """Mean errors, each weighted by the log of one over its share of its kind's total."""
    count = len(errors[0]) + 1
    weights = [(count / (ratio(each.detach()) + 1e-3)).log() for each in errors]
    return torch.stack([(w * each).mean() for w, each in zip(weights, errors, strict=True)]).sum()


def _hashed_rows(window: Window) -> Tensor:
    """The sum of the neighbours' signatures, which means the same in every window."""
    signed = signatures(pair_key(window.keys, window.keys), _HASHED)  # type: ignore[arg-type]
    return centred(averaging(window) @ torch.from_numpy(signed) * degrees(window)[:, None])


def _apart(z: Tensor, window: Window) -> Tensor:
    """The mean squared distance from each code to its neighbours'."""
    mean, lengths = averaging(window), z.square().sum(1, keepdim=True)
    across = propagate(mean, lengths) - 2 * (z * propagate(mean, z)).sum(1, keepdim=True)
    return (lengths + across)[:, 0].clamp(min=0) * (degrees(window) > 0)
