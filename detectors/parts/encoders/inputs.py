"""Node features at one scale, however many there are and whatever their unit."""

from torch import Tensor

from detectors.windows.window import Window

LENGTH = 3.0


def centred(rows: Tensor) -> Tensor:
    """Rows less their mean, with a root mean square length of :data:`LENGTH`.

    All columns share the one scale. A scale for each would make a rare word outweigh the rest.
    """
    rows = rows - rows.mean(0)
    scale: Tensor = LENGTH * len(rows) ** 0.5 / (rows.norm() + 1e-12)
    return rows * scale


def features(window: Window) -> Tensor:
    """The window's node features, centred."""
    return window.derived(_features)


def _features(window: Window) -> Tensor:
    return centred(window.x)
