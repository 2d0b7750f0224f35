"""Labels as detectors take them."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np

from detectors.compiled import Flags, Ints, Keys
from detectors.errors import InvalidEdgesError
from detectors.graph.batch import keys_of

KINDS = ("edges", "nodes", "groups")


def label_keys(kind: str, keys: Keys) -> Keys:
    """The keys under which items are labelled. Their last two bits are the kind's number."""
    return keys << np.uint64(2) | np.uint64([*KINDS, kind].index(kind))


@dataclass(frozen=True, slots=True)
class Labels:
    """Verdicts in order of arrival. A later one replaces an earlier one of the same item.

    One that is ``withdrawn`` leaves its item with no label, which is not to call it normal.

    Examples
    --------
    >>> Labels.of("nodes", ["alice", "bob", "alice"], [True, False, None]).withdrawn
    array([False, False,  True])
    """

    keys: Keys
    odd: Flags
    withdrawn: Flags = field(default_factory=lambda: np.empty(0, np.bool_))

    def __post_init__(self) -> None:
        if not len(self.withdrawn):
            object.__setattr__(self, "withdrawn", np.zeros(len(self.keys), np.bool_))

    @classmethod
    def of(cls, kind: str, ids: Any, odd: Any, *, types: Any = "") -> Self:
        """Label edges by the ``id`` tag of their events, nodes by id and type, or groups by key."""
        if kind not in KINDS:
            raise InvalidEdgesError(f"labels are of {', '.join(KINDS)}, not {kind!r}")
        keys, odd = label_keys(kind, keys_of("ids", ids, types)), np.asarray(odd)
        if odd.shape != keys.shape or not np.isin(odd, np.array([0, 1, None])).all():
            raise InvalidEdgesError("odd must hold true, false or None for each id")
        return cls(keys, odd.astype(np.bool_), (odd != 0) & (odd != 1))

    @classmethod
    def joined(cls, parts: Sequence[Self]) -> Self:
        """Several as one."""
        return cls(
            np.concatenate([np.empty(0, np.uint64), *(each.keys for each in parts)]),
            np.concatenate([np.empty(0, np.bool_), *(each.odd for each in parts)]),
            np.concatenate([np.empty(0, np.bool_), *(each.withdrawn for each in parts)]),
        )

    def latest(self) -> Self:
        """Each item's last label, in order of key."""
        return self[self.latest_rows()]

    def latest_rows(self) -> Ints:
        """Where those are."""
        return len(self) - 1 - np.unique(self.keys[::-1], return_index=True)[1]

    def __len__(self) -> int:
        return len(self.keys)

    def __getitem__(self, rows: Any) -> Self:
        return type(self)(self.keys[rows], self.odd[rows], self.withdrawn[rows])
