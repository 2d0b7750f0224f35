"""A case whose label is worth asking for."""

from typing import Any

import msgspec


class Query(msgspec.Struct, kw_only=True, frozen=True):
    """An edge that has no label yet.

    Attributes
    ----------
    key
        Its event key, as :meth:`EdgeBatch.event_keys` gave it.
    tags
        Its tags, such as ``id``, as an alert quotes them.
    worth
        From 0 to 1: how much its label would teach.
    """

    key: int
    src: str
    dst: str
    time: float
    score: float
    p_value: float
    tags: dict[str, Any]
    worth: float
