"""``oddedge train`` and ``oddedge pretrain``."""

import logging
import math
from pathlib import Path

from detectors.pipeline import Pipeline
from detectors.registry import DEFAULT
from stream.errors import InputError, SettingsError
from stream.ingest.edges import batch, node_batch, only_edges
from stream.labels.outcomes import report
from stream.labels.schedule import Schedule, teacher
from stream.runtime import models
from stream.runtime.drafts import replacing
from stream.runtime.follow import utc
from stream.runtime.needs import require_labels, supervised, tell_of_nodes
from stream.runtime.node_file import with_node_records
from stream.runtime.reading import Files
from stream.runtime.setup import build_pipeline, detector_options
from stream.settings import Settings

_log = logging.getLogger(__name__)


def train(settings: Settings, files: Files, out: Path) -> None:
    """Pass over a history, and save the state that it leaves.

    Labels are taught where they arrived. Those with no time come after the history.
    """
    files.require_apart(out, settings.labels, settings.nodes)
    detector_options(settings)
    require_labels(settings)
    tell_of_nodes(settings, "nodes")
    if settings.device != "cpu" and settings.detector != DEFAULT:
        raise SettingsError(f"only {DEFAULT} can train on --device {settings.device}")
    schedule = Schedule.of(settings, timed=False)
    with replacing(out) as draft, files.read(settings) as history:
        settings, learned = history.settings, 0
        pipeline = build_pipeline(settings, device=settings.device)
        rows = with_node_records(history.edges("Learning"), settings)
        for run in schedule.among(rows, teacher(pipeline)):
            pipeline.process(batch(run, directed=not settings.undirected), nodes=node_batch(run))
            learned += len(only_edges(run))
        pipeline.finish()
        if settings.labels:
            _teach_the_rest(pipeline, schedule, settings)
        models.save(pipeline, settings, draft)
    _log.info(
        "Learned from %s edges; warm-up is %d%% done. Start from it with %s--model %s",
        f"{learned:,}",
        100 * pipeline.status().warmup,
        f"--detector {settings.detector} " * (settings.detector != DEFAULT),
        out,
    )


def _teach_the_rest(pipeline: Pipeline, schedule: Schedule, settings: Settings) -> None:
    times = schedule.waiting["time"]
    if len(times := times.filter(times.is_between(pipeline.event_time_s or 0, math.inf, "none"))):
        _log.warning(
            "Labels that arrived after the last event are learned too, so this model has "
            "hindsight of any event before %s",
            utc(times[-1]),
        )
    schedule.finish(teacher(pipeline))
    pipeline.finish()  # which learns from them, with no further edge to wait for
    report(schedule.outcomes, settings)
    if (names := supervised(settings)) and not (schedule.outcomes["used"] or settings.model):
        raise InputError(f"no label in {settings.labels} was of use, so {names[0]} learned nothing")


def pretrain(settings: Settings, out: Path) -> None:
    """Make the default detector's shipped weights from nothing."""
    import safetensors.torch

    from detectors.learning import pretraining

    with replacing(out) as draft:
        network = pretraining.pretrain(pretraining.Effort(), settings.seed, _log.info)
        draft.write_bytes(safetensors.torch.save(network.state_dict()))
    _log.info("Wrote the weights %s to %s", network.fingerprint(), out)
