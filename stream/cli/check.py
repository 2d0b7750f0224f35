"""The command that tries a deployment's settings."""

from argparse import Namespace
from typing import Any

from detectors.errors import OddedgeError
from stream.cli.flags import SERVICE, command, require_input
from stream.settings import Settings


def register(menu: Any) -> None:
    """Add these commands."""
    command(menu, check, *SERVICE, "scores")


def check(settings: Settings, _: Namespace) -> None:
    """Test what `run` needs with these settings, and change nothing"""
    require_input(settings)
    from stream.check.probes import findings

    failed = 0
    for finding in findings(settings):
        print(finding, flush=True)
        failed += finding.status == "FAILED"
    if failed:
        raise OddedgeError(f"{failed} of the checks failed")
