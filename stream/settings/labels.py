"""Settings that say how to read a file of labels."""

from typing import Annotated

from pydantic import Field

from stream.settings.events import TimeFormat
from stream.settings.values import Group, Listed, readable_by

FIELDS = ("event", "topic", "partition", "offset", "node", "type", "group", "graph", "odd", "time")
"""Those of a label's record."""


def assignment(text: str) -> tuple[str, str]:
    """Read one of ``--labels-fields`` or ``--labels-values``.

    Examples
    --------
    >>> assignment("event = payment id")
    ('event', 'payment id')
    """
    name, _, value = map(str.strip, text.partition("="))
    if name not in FIELDS or not value:
        raise ValueError(f"expected NAME=…, where the name is one of {', '.join(FIELDS)}")
    return name, value


_Assignments = Listed[Annotated[str, readable_by(assignment)]]


class LabelSettings(Group):
    """A file of labels, and where it departs from their plain format; and what to grade by."""

    labels: str | None = Field(default=None, description="A file of labels to learn from")
    labels_fields: _Assignments = Field(
        default=(), description="Its own names for a label's fields, as event=payment,time=seen_at"
    )
    labels_values: _Assignments = Field(
        default=(), description="What holds for all of its labels, as odd=true,type=account"
    )
    labels_time_format: TimeFormat | None = Field(
        default=None, description="How its times are written, as for --time-format"
    )
    by: str | None = Field(
        default=None, description="A field of events or node records to compare flag rates by"
    )


READING = ("labels_fields", "labels_values", "labels_time_format")
"""The settings that say how the file is written."""
