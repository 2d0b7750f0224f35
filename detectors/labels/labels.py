"""Labels as detectors take them."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pyarrow as pa

from detectors.compiled import Flags, Keys, mix
from detectors.errors import InvalidEdgesError
from detectors.graph.batch import keys_of
from detectors.graph.keys import node_keys

KINDS = ("edges", "nodes", "groups")


def label_keys(kind: str, keys: Keys) -> Keys:
    """The keys under which items are labelled, so that an event and a node may share an id."""
    return mix(keys ^ node_keys(pa.array([kind])))  # type: ignore[arg-type,return-value]


@dataclass(frozen=True, slots=True)
class Labels:
    """Verdicts in order of arrival. A later one replaces an earlier one of the same item.

    Examples
    --------
    >>> len(Labels.of("nodes", ["alice", "bob"], [True, False]))
    2
    """

    keys: Keys
    odd: Flags

    @classmethod
    def of(cls, kind: str, ids: Any, odd: Any, *, types: Any = "") -> Self:
        """Label edges by the ``id`` tag of their events, nodes by id and type, or groups by key."""
        if kind not in KINDS:
            raise InvalidEdgesError(f"labels are of {', '.join(KINDS)}, not {kind!r}")
        keys, odd = label_keys(kind, keys_of("ids", ids, types)), np.asarray(odd)
        if odd.shape != keys.shape or not np.isin(odd, (0, 1)).all():
            raise InvalidEdgesError("odd must hold true or false for each id")
        return cls(keys, odd.astype(np.bool_))

    @classmethod
    def joined(cls, parts: Sequence[Self]) -> Self:
        """Several as one."""
        return cls(
            np.concatenate([np.empty(0, np.uint64), *(each.keys for each in parts)]),
            np.concatenate([np.empty(0, np.bool_), *(each.odd for each in parts)]),
        )

    def __len__(self) -> int:
        return len(self.keys)

    def __getitem__(self, rows: Any) -> Self:
        return type(self)(self.keys[rows], self.odd[rows])
