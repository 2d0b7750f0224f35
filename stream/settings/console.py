"""Settings of what a worker serves over HTTP."""

from pydantic import Field

from stream.settings.values import Group, OneAddress


class ConsoleSettings(Group):
    """The service and the demo take all of these."""

    http: OneAddress = Field(
        default="127.0.0.1:9464",
        description="Where to serve metrics and health; port 0 takes a free one",
    )
