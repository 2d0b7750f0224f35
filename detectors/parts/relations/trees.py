"""A window's groups as trees of posts."""

from typing import NamedTuple

import torch
from torch import Tensor

from detectors.parts.relations.sequences import gaps, padded, sequences
from detectors.windows.contract import Shape
from detectors.windows.window import Window


class Posts(NamedTuple):
    """Each group's root, at the group's number, and then a post for each event, in order.

    The root is the node that a group's first event answers, with that event's attributes and
    vector. If that event is from a node to itself, it is the root and no more.

    Attributes
    ----------
    x
        Its author's features, its event's, its delay and its wait, and whether it is a root.
    group, author, edge
        Their numbers in the window.
    parent
        The latest earlier post by the node that it answers, or else its root.
    delay
        Seconds since its root.
    """

    x: Tensor
    group: Tensor
    author: Tensor
    edge: Tensor
    parent: Tensor
    delay: Tensor

    @property
    def replies(self) -> Tensor:
        """Each parent with its child, as ``(2, replies)``."""
        child = torch.arange(len(self.parent))
        return torch.stack([self.parent, child])[:, self.parent != child]


def post_width(shape: Shape) -> int:
    """The width of :attr:`Posts.x`."""
    return shape.node_width + shape.edge_width + 3


def posts(window: Window) -> Posts:
    """Edges may run from a parent to a child, or from an author to whom it answers.

    They are read in the way in which more of them answer an earlier post.

    Examples
    --------
    >>> posts(Window.of([[5, 6, 5], [6, 7, 8]], group=[0, 0, 0])).replies.tolist()
    [[0, 1, 0], [1, 2, 3]]
    >>> posts(Window.of([[6, 7, 8], [5, 6, 5]], group=[0, 0, 0])).replies.tolist()
    [[0, 1, 0], [1, 2, 3]]
    """
    return window.derived(_posts)


def post_rows(window: Window, most: int, *, first: bool = False) -> Tensor:
    """Each group's last posts, or its ``first``, as :func:`padded` gives them."""
    return window.derived(_rows, most, first)


def _rows(window: Window, most: int, first: bool) -> Tensor:
    return padded(posts(window).group, window.num_groups, most, first)


def _posts(window: Window) -> Posts:
    first, is_post = sequences(window, 1, True)[:, 0], window.group >= 0
    is_post[first] &= window.edge_index[0, first] != window.edge_index[1, first]
    edge = torch.cat([first, is_post.nonzero()[:, 0]])
    group = torch.cat([torch.arange(len(first)), window.group[is_post]])
    is_root = torch.arange(len(edge)) < len(first)

    def read(answered: Tensor, author: Tensor) -> tuple[Tensor, Tensor]:
        author, offset = answered.where(is_root, author), group * window.num_nodes
        return author, _latest(offset + author, offset + answered)

    ends = window.edge_index[:, edge]
    author, parent = max(read(*ends), read(*ends.flip(0)), key=lambda each: (each[1] >= 0).sum())
    delay = (window.time[edge] - window.time[first][group]).float()
    own = torch.stack([delay.asinh() / 5, gaps(window)[edge] / 2, is_root], dim=1)
    x = torch.cat([window.x[author], window.edge_x[edge], own], dim=1)
    return Posts(x, group, author, edge, parent.where(parent >= 0, group), delay)


def _latest(own: Tensor, sought: Tensor) -> Tensor:
    """For each row, the latest earlier one whose own key is the one sought, or -1."""
    row = torch.arange(count := len(own))
    stamps, order = (own * count + row).sort()
    found = order[torch.searchsorted(stamps, sought * count + row) - 1]
    return found.where((own[found] == sought) & (found < row), -1)
