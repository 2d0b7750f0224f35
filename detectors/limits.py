"""What a pipeline may hold and say. Importing this loads nothing heavy."""

import math
from dataclasses import dataclass

from detectors.errors import InvalidOptionError

LEAST_MEMORY_BYTES = 100_000
MOST_SHARDS = 64

_SIDE_TABLES, _LARGEST_SIDE_BYTES = 8, 24_000_000


@dataclass(frozen=True, slots=True, kw_only=True)
class Limits:
    """Bounds that can change at any time without losing state. They do affect later results.

    Attributes
    ----------
    memory_bytes
        Bounds all that grows with the stream. At the limit, the least useful entries go.
    max_age_s
        Nodes, pairs and quoted edges are erased by the time that they have been idle this long.
    incidents_per_day
        About how many may open in a day of event time. Overwhelming ones always do.
    learning_share
        Up to 1. Below it, the default detector spreads its early training over more edges.
    """

    memory_bytes: int = 2 * 10**9
    max_age_s: float | None = None
    incidents_per_day: float = 10.0
    learning_share: float = 1.0

    def __post_init__(self) -> None:
        floors = {"memory_bytes": LEAST_MEMORY_BYTES, "max_age_s": 1, "incidents_per_day": 1e-6}
        floors["learning_share"] = 1e-6
        for name, least in floors.items():
            if (value := getattr(self, name)) is not None and not least <= value < math.inf:
                raise InvalidOptionError(f"{name} must be at least {least}, but is {value}")

    @property
    def side_bytes(self) -> int:
        """The share of each lesser table, such as the suspects or the training examples."""
        return min(int(self.memory_bytes) // (2 * _SIDE_TABLES), _LARGEST_SIDE_BYTES)

    @property
    def graph_bytes(self) -> int:
        """What is left for nodes and pairs."""
        return int(self.memory_bytes) - _SIDE_TABLES * self.side_bytes
