"""Settings of the service."""

import json
import re
from typing import Annotated, Any

from pydantic import BeforeValidator, Field

from stream.settings.events import MappingSettings
from stream.settings.values import Group, Listed, TopicName, readable_by, start_mark


def place(text: str) -> tuple[str, int, int] | None:
    """Read one of ``--step-over``. The word ``all`` gives nothing."""
    if parts := re.fullmatch(r"([\w.-]+):(\d{1,9}):(\d{1,18})", text):
        return parts[1], int(parts[2]), int(parts[3])
    if text != "all":
        raise ValueError("expected TOPIC:PARTITION:OFFSET, or all")
    return None


def _tables(value: Any) -> Any:
    return json.loads(value) if isinstance(value, str) else value


class ServiceSettings(Group):
    """What the service reads, stores and publishes."""

    input: Listed[TopicName] = Field(default=(), description="The topic of events, or several")
    inputs: Annotated[dict[TopicName, MappingSettings], BeforeValidator(_tables)] = Field(
        default_factory=dict,
        description="For each topic, a table of its own mapping settings; as a variable, in JSON",
    )
    step_over: Listed[Annotated[str, readable_by(place)]] = Field(
        default=(),
        description="Reject garbage up to TOPIC:PARTITION:OFFSET without stopping, or all of it",
    )
    from_: Annotated[str, readable_by(start_mark)] = Field(
        default="earliest",
        description="Where a first start reads from: earliest, latest or a time",
    )
    state_dir: str | None = Field(
        default=None,
        min_length=1,
        description="A folder or an fsspec URL for checkpoints, if not ~/.local/state/oddedge",
    )
    checkpoint_s: float = Field(
        default=60, gt=0, description="Seconds between checkpoints, while anything changes"
    )
    scores: bool = Field(default=False, description="Publish every edge's score to NAME.scores")
    rejected_payload: bool = Field(
        default=False, description="Copy bad records' text to NAME.rejected"
    )
    until_end: bool = Field(
        default=False, description="Exit on reaching what was the topic's end at start"
    )
