"""Settings of the detector, and of the commands that try it."""

from typing import Annotated, Literal

from pydantic import AfterValidator, Field

from detectors.limits import MOST_SHARDS, Limits
from detectors.registry import CATALOGUE, DEFAULT, plugins
from detectors.temporal import CELLS
from stream.settings.events import condition
from stream.settings.values import (
    Group,
    readable_by,
    size_bytes,
    span_s,
)


def _detector(names: str) -> str:
    listed = dict.fromkeys(name.strip() for name in names.split(","))
    if any(name not in CATALOGUE and name not in plugins() for name in listed):
        raise ValueError(f"expected one of {', '.join(CATALOGUE | plugins())}")
    return ",".join(listed)


def _cell(name: str) -> str:
    if name.lower() not in CELLS:
        raise ValueError(f"expected one of {', '.join(CELLS)}")
    return name.lower()


def _shards(count: int) -> int | None:
    return count if count > 1 else None


class DetectorSettings(Group):
    """Which detector, and its bounds."""

    detector: Annotated[str, AfterValidator(_detector)] = Field(
        default=DEFAULT,
        description="Which detector, or several as a,b; `oddedge detectors` lists them",
    )
    cell: Annotated[str, AfterValidator(_cell)] | None = Field(
        default=None,
        description=f"For addgraph, a cell of torch_geometric_temporal: {', '.join(CELLS)}",
    )
    incidents_per_day: float = Field(
        default=round(Limits().incidents_per_day),
        ge=1e-6,
        description="About how many incidents may open a day; overwhelming ones always do",
    )
    model: str | None = Field(default=None, description="A file from `oddedge train` to start from")
    snapshot_events: int | None = Field(
        default=None, description="Close a snapshot (a MIDAS tick) after this many edges"
    )
    snapshot_s: float | None = Field(
        default=None,
        description="Close a snapshot (a MIDAS tick) every so many seconds of event time",
    )
    memory: Annotated[str, readable_by(size_bytes)] = Field(
        default=f"{Limits().memory_bytes / 1e9:g}GB",
        description="Bounds all state and buffers, as 2GB or 512MiB; the least useful entries go",
    )
    max_age: Annotated[str, readable_by(span_s)] | None = Field(
        default=None, description="Erase what has been idle this long, as 12h or 30d"
    )
    shards: Annotated[int, Field(ge=1, le=MOST_SHARDS), AfterValidator(_shards)] | None = Field(
        default=None, description="Spread one graph over so many shards, for workers to share"
    )
    seed: int = Field(default=0, description="Seeds all randomness")
    device: str = Field(
        default="cpu", description="Where `train` fits the network: cpu, cuda or mps"
    )
    label: Annotated[str, readable_by(condition)] | None = Field(
        default=None,
        description="The field to evaluate against, 1 for odd, or a test as Label!=BENIGN",
    )
    order: Literal["time", "arrival"] = Field(
        default="time", description="Evaluate in time order, or in the file's order of arrival"
    )
    seconds: float | None = Field(
        default=None,
        gt=0,
        description="How long the demo runs; unset, until Ctrl-C on a terminal, else 60",
    )
