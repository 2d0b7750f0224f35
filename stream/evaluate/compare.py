"""``oddedge evaluate``: run detectors on a history, and grade them side by side."""

import logging
from contextlib import nullcontext
from pathlib import Path
from textwrap import fill

from detectors.registry import CATALOGUE
from stream.evaluate import report, truth
from stream.evaluate.grades import baselines, grade
from stream.ingest.fields import Fields
from stream.runtime.drafts import replacing, require_distinct
from stream.runtime.score_file import read_in_time_order, score_edges
from stream.runtime.setup import build_pipeline
from stream.settings import Settings

_log = logging.getLogger(__name__)


def compare(settings: Settings, source: Path, page: Path | None) -> str:
    """Grade the chosen detector, or else all of them. Gives the table, and writes the report."""
    require_distinct(source, page)
    names = [settings.detector] if "detector" in settings.model_fields_set else list(CATALOGUE)
    blind = settings.model_copy(update={"keep": (), "id": None, "model": None})
    blind = blind.model_copy(
        update={"attrs": tuple(a for a in settings.attrs if a != settings.label)}
    )
    with replacing(page) if page else nullcontext() as draft:
        labels = (settings.label,) if settings.label else ()
        edges = read_in_time_order(source, blind.model_copy(update={"keep": labels}))
        if settings.order == "arrival":
            edges = edges.sort("row")
        if settings.label:
            edges, against = truth.labelled(edges, settings.label), f"the label {settings.label!r}"
        else:
            edges = truth.planted(edges, settings.seed)
            against = "planted incidents, which are of the kinds that oddgraph was trained on"
        grades = []
        for name in names:
            _log.info("Running %s", name)
            pipeline = build_pipeline(blind.model_copy(update={"detector": name}))
            grades.append(grade(name, edges, *score_edges(pipeline, Fields.of(blind), edges)))
        grades += baselines(edges)
        odd = edges["incident"].count()
        note = f"{len(edges):,} edges in {settings.order} order, {odd:,} of them odd, by {against}."
        if draft:
            draft.write_text(report.as_html(grades, f"oddedge on {source.name}", note), "utf-8")
    return f"{fill(note, 100)}\n\n{report.as_text(grades)}\n\n{fill(report.KEY, 100)}"
