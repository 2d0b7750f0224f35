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
from stream.settings import Settings


def detector_options(settings: Settings) -> Options:
    """Check the detector's options, which takes no model."""
    return Options(
        snapshot_events=settings.snapshot_events,
        snapshot_s=settings.snapshot_s,
        seed=settings.seed,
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
    pipeline = Pipeline(detector, limits=Limits(incidents_per_day=settings.incidents_per_day))
    if settings.model:
        models.restore(pipeline, settings, settings.model)
    return pipeline


def open_client(settings: Settings, **properties: Any) -> closing[Client]:
    """Connect to Kafka, for the length of a ``with`` block."""
    cluster = Cluster(settings.bootstrap, settings.connect_timeout_s, properties)
    return closing(connect(settings.client, cluster))
