"""Settings of the service."""

from typing import Annotated

from pydantic import Field

from stream.settings.values import Group, TopicName, readable_by, start_mark


class ServiceSettings(Group):
    """What the service reads, stores and publishes."""

    input: TopicName | None = Field(default=None, description="The topic of events")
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

    @property
    def topics(self) -> tuple[str, ...]:
        """The input topics, in a fixed order."""
        return (self.input,) if self.input else ()
