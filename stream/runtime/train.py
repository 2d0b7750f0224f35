"""``oddedge train`` and ``oddedge pretrain``."""

import logging
from pathlib import Path

from detectors.registry import DEFAULT
from stream.errors import SettingsError
from stream.ingest.edges import batch
from stream.runtime import models
from stream.runtime.drafts import replacing
from stream.runtime.reading import Files
from stream.runtime.setup import build_pipeline
from stream.settings import Settings

_log = logging.getLogger(__name__)


def train(settings: Settings, files: Files, out: Path) -> None:
    """Pass over a history, and save the state that it leaves."""
    files.require_apart(out)
    if settings.device != "cpu" and settings.detector != DEFAULT:
        raise SettingsError(f"only {DEFAULT} can train on --device {settings.device}")
    with replacing(out) as draft, files.read(settings) as history:
        settings, learned = history.settings, 0
        pipeline = build_pipeline(settings, device=settings.device)
        for edges in history.edges("Learning"):
            pipeline.process(batch(edges, directed=not settings.undirected))
            learned += len(edges)
        pipeline.close_incidents()
        models.save(pipeline, settings, draft)
    _log.info(
        "Learned from %s edges; warm-up is %d%% done. Start from it with --model %s",
        f"{learned:,}",
        100 * pipeline.status().warmup,
        out,
    )


def pretrain(settings: Settings, out: Path) -> None:
    """Make the default detector's shipped weights from nothing."""
    import safetensors.torch

    from detectors.learning import pretraining

    with replacing(out) as draft:
        network = pretraining.pretrain(pretraining.Effort(), settings.seed, _log.info)
        draft.write_bytes(safetensors.torch.save(network.state_dict()))
    _log.info("Wrote the weights %s to %s", network.fingerprint(), out)
