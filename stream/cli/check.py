"""The command that tries a deployment's settings."""

from typing import Any


def register(menu: Any) -> None:
    """Add these commands."""
