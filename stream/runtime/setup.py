"""From settings to the pipeline and the Kafka connection."""

import atexit
import gc
from contextlib import closing
from typing import Any

from detectors import registry
from detectors.contract import Options
from detectors.limits import Limits
from detectors.pipeline import Pipeline
from stream.kafka.client import Client, Cluster, connect
from stream.runtime import models
from stream.settings import Settings, size_bytes, span_s

_MOST_BUFFER_BYTES = 256 * 10**6
_AGE_IN_MEMORY = 0.95  # the rest is the time in which old checkpoints are replaced


def detector_options(settings: Settings) -> Options:
    """Check the detector's options, which takes no model."""
    return Options(
        snapshot_events=settings.snapshot_events,
        snapshot_s=settings.snapshot_s,
        seed=settings.seed,
    )


def buffer_bytes(settings: Settings) -> int:
    """The part of ``--memory`` that is for records on their way in and out."""
    return min(size_bytes(settings.memory) // 8, _MOST_BUFFER_BYTES)


def limits(settings: Settings) -> Limits:
    """The detector's part of the bounds, which is the same for a file as for a topic."""
    return Limits(
        memory_bytes=size_bytes(settings.memory) - buffer_bytes(settings),
        max_age_s=span_s(settings.max_age) * _AGE_IN_MEMORY if settings.max_age else None,
        incidents_per_day=settings.incidents_per_day,
    )


def build_pipeline(settings: Settings) -> Pipeline:
    """Load the detector. This takes seconds, so make every other check first."""
    # torch leaves so many objects that a full collection takes a fifth of a second.
    gc.disable()
    try:
        detector = registry.create(settings.detector, detector_options(settings))
    finally:
        gc.freeze()
        gc.enable()
        atexit.register(gc.unfreeze)  # or torch's extensions report leaks
    pipeline = Pipeline(detector, limits=limits(settings))
    if settings.model:
        models.restore(pipeline, settings, settings.model)
    return pipeline


def open_client(settings: Settings, **properties: Any) -> closing[Client]:
    """Connect to Kafka, for the length of a ``with`` block."""
    cluster = Cluster(settings.bootstrap, settings.connect_timeout_s, properties)
    return closing(connect(settings.client, cluster))
