"""Meta-paths as users write them."""

from collections.abc import Sequence

from detectors.errors import InvalidOptionError

MOST_PATHS, MOST_TYPES = 16, 5

Metagraph = tuple[tuple[str, ...], ...]
"""Paths through node types that must hold at once. Most often there is only one."""


def parsed(meta_paths: Sequence[str]) -> tuple[Metagraph, ...]:
    """Check and split meta-paths: type names joined by ``-``, and several of those by ``&``.

    Examples
    --------
    >>> parsed(["user-card", "user-device-user & user-user"])
    ((('user', 'card'),), (('user', 'device', 'user'), ('user', 'user')))
    """
    if isinstance(meta_paths, str):
        raise InvalidOptionError(f"meta_paths must be a list, such as [{meta_paths!r}]")
    found = tuple(map(_metagraph, meta_paths))
    if (count := sum(map(len, found))) > MOST_PATHS:
        raise InvalidOptionError(f"meta_paths may hold {MOST_PATHS} paths, but holds {count}")
    return found


def _metagraph(text: object) -> Metagraph:
    paths = tuple(tuple(map(str.strip, each.split("-"))) for each in str(text).split("&"))
    if not isinstance(text, str) or not all(
        all(each) and 2 <= len(each) <= MOST_TYPES for each in paths
    ):
        raise InvalidOptionError(
            f"each of meta_paths must be 2 to {MOST_TYPES} node types joined by hyphens, "
            f"such as user-device-user, but one is {text!r}"
        )
    if len({(each[0], each[-1]) for each in paths}) > 1:
        raise InvalidOptionError(
            "in meta_paths, paths joined by & must share their first type and their last, "
            f"as in user-device-user&user-card-user, but one is {text!r}"
        )
    return paths
