"""Every setting, with its default and its checks. Flags and the reference are made from these."""

from stream.settings.cluster import ClusterSettings
from stream.settings.console import ConsoleSettings, ForwardingSettings, LogSettings
from stream.settings.detector import DetectorSettings
from stream.settings.events import EventSettings
from stream.settings.registry import RegistrySettings
from stream.settings.service import ServiceSettings


class Settings(
    LogSettings,
    ForwardingSettings,
    ConsoleSettings,
    ServiceSettings,
    RegistrySettings,
    ClusterSettings,
    DetectorSettings,
    EventSettings,
):
    """A flag wins over an ``ODDEDGE_*`` variable, and that over the ``--config`` file."""


SECRETS = tuple(
    name for name, field in Settings.model_fields.items() if "SecretStr" in str(field.annotation)
)
"""The settings that no message quotes. Each has a twin, ending in ``_file``, that names a file."""


def flag(name: str) -> str:
    """A setting's spelling on the command line."""
    return "--" + name.rstrip("_").replace("_", "-")
