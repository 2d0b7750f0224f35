"""A window's edges as one sequence for each group."""

import torch
from torch import Tensor

from detectors.windows.window import Window


def ranked(owner: Tensor, count: int) -> tuple[Tensor, Tensor, Tensor]:
    """The rows that have an owner, by owner and then in order; their places; each owner's total."""
    order = owner.argsort(stable=True)[int((owner < 0).sum()) :]
    sizes = owner[order].bincount(minlength=count)
    return order, torch.arange(len(order)) - (sizes.cumsum(0) - sizes)[owner[order]], sizes


def padded(owner: Tensor, count: int, most: int, first: bool = False) -> Tensor:
    """Each owner's last rows, or its ``first``, in order and then -1, as ``(count, most)``.

    Examples
    --------
    >>> padded(torch.tensor([0, 1, 0, -1, 0]), 2, 2).tolist()
    [[2, 4], [1, -1]]
    """
    order, place, sizes = ranked(owner, count)
    if not first:
        place = place - (sizes - most).clamp(min=0)[owner[order]]
    found, kept = torch.full((count, most), -1), (place >= 0) & (place < most)
    found[owner[order][kept], place[kept]] = order[kept]
    return found


def sequences(window: Window, most: int, first: bool = False) -> Tensor:
    """Each group's edges, as :func:`padded` gives them."""
    return window.derived(_sequences, most, first)


def gaps(window: Window) -> Tensor:
    """The log of each edge's wait since its group's last, in median waits. A first edge has 0."""
    return window.derived(_gaps)


def _sequences(window: Window, most: int, first: bool) -> Tensor:
    return padded(window.group, window.num_groups, most, first)


def _gaps(window: Window) -> Tensor:
    order, place, _ = ranked(window.group, window.num_groups)
    time, waits = window.time[order], torch.zeros_like(window.time)
    waits[order] = (time - time.roll(1)).clamp(min=0) * (place > 0)
    return (waits / waits[waits > 0].median()).nan_to_num(0).log1p().float()
