"""``oddedge evaluate``: run detectors on a history, and grade them side by side."""

import logging
from contextlib import nullcontext
from pathlib import Path
from textwrap import fill

import numpy as np
import polars as pl

from detectors.registry import CATALOGUE
from stream.evaluate import report, truth
from stream.evaluate.grades import Grade, baselines, grade
from stream.ingest.edges import ATTR, KEEP, batch
from stream.ingest.files.history import History
from stream.ingest.files.progress import Progress
from stream.runtime.drafts import replacing
from stream.runtime.reading import Files
from stream.runtime.setup import build_pipeline
from stream.settings import Settings
from stream.settings.events import condition
from stream.settings.values import size_bytes

_log = logging.getLogger(__name__)
_CHUNK_EDGES, _BYTES_PER_EDGE = 200_000, 250


def compare(settings: Settings, files: Files, page: Path | None, by: str | None = None) -> str:
    """Grade the chosen detector, or else all of them. Gives the table, and writes the report."""
    files.require_apart(page)
    names = [settings.detector] if "detector" in settings.model_fields_set else list(CATALOGUE)
    label = condition(settings.label) if settings.label else None
    reading = settings.model_copy(update={"keep": (label.field,) if label else (), "model": None})
    with replacing(page) if page else nullcontext() as draft:
        with files.read(reading, in_time_order=settings.order == "time") as history:
            edges, is_cut = _first_edges(history)
        if label:
            edges = truth.labelled(edges, label)
            edges = edges.drop(KEEP + label.field, ATTR + label.field, strict=False)
            against = f"the label {settings.label!r}"
        else:
            edges = truth.planted(edges, settings.seed)
            against = "planted incidents, which are of the kinds that oddgraph was trained on"
        grades = [_try(history.settings.model_copy(update={"detector": n}), edges) for n in names]
        grades += baselines(edges)
        odd = edges["incident"].count()
        note = f"{len(edges):,} edges in {settings.order} order, {odd:,} of them odd, by {against}."
        note += " They are the first, and as many as --memory holds." * is_cut
        if draft:
            title = f"oddedge on {files.paths[0].name}{' and more' * (len(files.paths) > 1)}"
            draft.write_text(report.as_html(grades, title, note), "utf-8")
    return f"{fill(note, 100)}\n\n{report.as_text(grades)}\n\n{fill(report.KEY, 100)}"


def _first_edges(history: History) -> tuple[pl.DataFrame, bool]:
    """Ranking takes all of its edges at once. Also says whether there were more."""
    room, parts = size_bytes(history.settings.memory) // _BYTES_PER_EDGE, []
    for edges in history.edges("Sorting"):
        parts.append(edges.head(room).drop("id", strict=False))
        if (room := room - len(edges)) < 0:
            break
    return pl.concat(parts), room < 0


def _try(settings: Settings, edges: pl.DataFrame) -> Grade:
    name, pipeline, parts = settings.detector, build_pipeline(settings), []
    _log.info("Running %s", name)
    progress = Progress(f"Running {name}")
    for start in range(0, len(edges), _CHUNK_EDGES):
        progress.show(start, start / len(edges))
        chunk = edges.slice(start, _CHUNK_EDGES)
        parts.append(pipeline.process(batch(chunk, directed=not settings.undirected)))
    columns = {
        column: np.concatenate([getattr(part, column) for part in parts])
        for column in ("score", "flagged")
    }
    alerts = [alert for part in parts for alert in part.alerts] + pipeline.close_incidents()
    return grade(name, edges, pl.DataFrame(columns), alerts)
