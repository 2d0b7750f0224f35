"""From settings to the pipeline and the Kafka connection."""

import gc
import logging
from contextlib import closing
from functools import cache
from typing import Any

from numba.core import event

from detectors import registry
from detectors.contract import Options
from detectors.limits import Limits
from detectors.pipeline import Pipeline
from stream.errors import SettingsError
from stream.kafka.client import Client, connect
from stream.kafka.cluster import Cluster
from stream.kafka.topics import OwnTopics
from stream.runtime import models
from stream.runtime.needs import require_needs
from stream.settings import Settings
from stream.settings.values import size_bytes, span_s

_log = logging.getLogger(__name__)
LEAST_GRAPH_BYTES = 1_250_000

_MOST_BUFFER_BYTES = 256 * 10**6
_OBJECTS_PER_COLLECTION = 100_000  # more than a poll makes, all of which soon go by themselves
_AGE_IN_MEMORY = 0.95  # the rest is the time in which old checkpoints are replaced


class _Compiling(event.Listener):  # type: ignore[misc]
    """Says why a first run waits."""

    def on_start(self, _: object) -> None:
        event.unregister("numba:compile", self)
        _log.info("Compiling for this machine, which takes up to 20 s. Later runs reuse the result")

    def on_end(self, _: object) -> None:
        pass


event.register("numba:compile", _Compiling())


def detector_options(settings: Settings, device: str = "cpu") -> Options:
    """Check the detector's options, which takes no model."""
    require_needs(settings)
    return Options(
        snapshot_events=settings.snapshot_events,
        snapshot_s=settings.snapshot_s,
        seed=settings.seed,
        cell=settings.cell,
        device=device,
        value=settings.value,
        meta_paths=settings.meta_paths,
    )


def buffer_bytes(settings: Settings) -> int:
    """The part of ``--memory`` that is for records on their way in and out."""
    return min(size_bytes(settings.memory) // 8, _MOST_BUFFER_BYTES)


def limits(settings: Settings) -> Limits:
    """The detector's part of the bounds, which is the same for a file as for a topic.

    With a graph field it is one slot's part, since one worker may come to own every slot.
    """
    slots = settings.graph_slots if settings.graph else 1
    memory_bytes = (size_bytes(settings.memory) - buffer_bytes(settings)) // slots
    if any(each.dedupe for each in (settings, *map(settings.of_topic, settings.topics))):
        memory_bytes -= memory_bytes // 16  # which is what `id_bytes` takes
    if memory_bytes < LEAST_GRAPH_BYTES:
        raise SettingsError(f"--memory {settings.memory} is too little for --graph-slots {slots}")
    return Limits(
        memory_bytes=memory_bytes,
        max_age_s=span_s(settings.max_age) * _AGE_IN_MEMORY if settings.max_age else None,
        incidents_per_day=settings.incidents_per_day,
    )


def new_pipeline(
    settings: Settings, bounds: Limits, graph: str | None = None, *, device: str = "cpu"
) -> Pipeline:
    """A pipeline that has seen nothing. The first takes seconds, so check all else before it."""
    names, options = settings.detector.split(","), detector_options(settings, device)
    for name in names:
        _load(name)
    if settings.shards and names == [registry.DEFAULT]:  # an evaluation tries others too
        from detectors.shards import ShardedGraph

        return Pipeline(ShardedGraph(settings.shards, options), limits=bounds)
    return Pipeline([registry.create(name, options) for name in names], limits=bounds, graph=graph)


def build_pipeline(settings: Settings, *, device: str = "cpu") -> Pipeline:
    """The pipeline for one graph, starting from ``--model`` if there is one."""
    pipeline = new_pipeline(settings, limits(settings), device=device)
    if settings.model:
        models.restore(pipeline, settings, settings.model)
    return pipeline


@cache
def _load(detector: str) -> None:
    # torch leaves so many objects that a full collection takes a fifth of a second.
    gc.disable()
    try:
        registry.class_of(detector)
    finally:
        gc.freeze()
        gc.set_threshold(_OBJECTS_PER_COLLECTION)
        gc.enable()


def open_client(settings: Settings, **properties: Any) -> closing[Client]:
    """Connect to Kafka, for the length of a ``with`` block."""
    cluster = Cluster.of(settings, OwnTopics.of(settings).journal.name, properties)
    return closing(connect(settings.client, cluster))
