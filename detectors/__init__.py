"""Graph state, models and alerts. Nothing here knows of Kafka, files, clocks or metrics.

Names load on first use, so that a command which needs no model starts at once.
"""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from detectors.alerts.alert import Alert
    from detectors.contract import EdgeDetector, Options, Status
    from detectors.entry import Entry
    from detectors.errors import OddedgeError
    from detectors.graph.batch import EdgeBatch, NodeBatch
    from detectors.labels.labels import Labels
    from detectors.limits import Limits
    from detectors.pipeline import Pipeline, Results
    from detectors.registry import CATALOGUE, create

__all__ = [
    "CATALOGUE",
    "Alert",
    "EdgeBatch",
    "EdgeDetector",
    "Entry",
    "Labels",
    "Limits",
    "NodeBatch",
    "OddedgeError",
    "Options",
    "Pipeline",
    "Results",
    "Status",
    "create",
]


def __getattr__(name: str) -> object:
    if name in __all__:
        for home in ("errors", "limits", "registry", "contract", "pipeline"):
            if hasattr(module := import_module(f"{__name__}.{home}"), name):
                return getattr(module, name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
