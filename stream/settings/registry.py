"""Settings that say how to reach a schema registry."""

from stream.settings.values import Group


class RegistrySettings(Group):
    """Every command that reads the input topics takes all of these."""
