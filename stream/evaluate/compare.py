"""``oddedge evaluate``: run detectors on a history, and grade them side by side."""

import logging
from collections.abc import Iterator
from contextlib import nullcontext
from pathlib import Path

import polars as pl

from detectors.pipeline import Results
from detectors.registry import EDGE_ENTRIES, entry_of
from stream.errors import SettingsError
from stream.evaluate import fairness, report, truth
from stream.evaluate.grades import HEADINGS, NUMBER, Grade, baselines, grade
from stream.ingest.edges import ATTR, KEEP, batch, node_batch
from stream.ingest.files.history import History
from stream.ingest.files.progress import Progress
from stream.labels import outcomes
from stream.labels.schedule import Schedule, teacher
from stream.runtime.drafts import replacing
from stream.runtime.needs import has_findings, require_labels, supervised, tell_of_nodes
from stream.runtime.node_file import with_node_records
from stream.runtime.reading import Files
from stream.runtime.setup import build_pipeline, detector_options
from stream.settings import Settings
from stream.settings.events import condition
from stream.settings.values import size_bytes

_log = logging.getLogger(__name__)
_CHUNK_EDGES, _BYTES_PER_EDGE = 200_000, 250


def compare(settings: Settings, files: Files, page: Path | None) -> str:
    """Grade each chosen detector, or else the edge detectors. Gives tables, and writes a report."""
    files.require_apart(page, settings.labels, settings.nodes)
    settings = _chosen(settings)
    schedule = Schedule.of(settings)
    label = condition(settings.label) if settings.label else None
    kept = {label and label.field, None if fairness.is_in_records(settings) else settings.by}
    reading = settings.model_copy(update={"keep": tuple(filter(None, kept))})
    with replacing(page) if page else nullcontext() as draft:
        with files.read(reading, in_time_order=settings.order == "time") as history:
            edges, is_cut = _first_edges(history)
        settings = history.settings
        if label:
            edges = truth.labelled(edges, label).drop(ATTR + label.field, strict=False)
            against = f"the label {settings.label!r}"
        elif settings.labels:
            edges = truth.from_labels(edges, schedule.labels, settings.labels)
            against = f"the labels in {settings.labels}"
        else:
            edges = truth.planted(edges, settings.seed)
            against = "planted incidents, which are of the kinds that oddgraph was trained on"
        members = fairness.members(edges, settings) if settings.by else None
        edges = edges.drop((KEEP + name for name in reading.keep), strict=False)
        tried = [*_grades(settings, edges, schedule)]
        grades = tried + baselines(edges)
        tables = [report.Table("", [HEADINGS, *(each.cells for each in grades)], report.KEY)]
        if members is not None:
            tables += (
                report.Table(
                    f"{each.name}, by {settings.by}",
                    [(str(settings.by), *fairness.HEADINGS), *fairness.rows(each, edges, members)],
                    fairness.KEY * (each is tried[-1]),
                )
                for each in tried
            )
        odd = edges["incident"].count()
        note = f"{len(edges):,} edges in {settings.order} order, {odd:,} of them odd, by {against}."
        note += " They are the first, and as many as --memory holds." * is_cut
        if draft:
            title = f"oddedge on {files.paths[0].name}{' and more' * (len(files.paths) > 1)}"
            curves = [each.curve for each in grades]
            draft.write_text(report.as_html(tables, curves, title, note), "utf-8")
    return report.as_text(tables, note)


def _chosen(settings: Settings) -> Settings:
    """Name the detectors, and check that each can run alone, before any does."""
    names = settings.detector
    if "detector" not in settings.model_fields_set:
        names = ",".join(entry.name for entry in EDGE_ENTRIES)
    settings = settings.model_copy(update={"detector": names, "model": None})
    if needy := [name for name in names.split(",") if "incidents" in entry_of(name).needs]:
        raise SettingsError(f"{needy[0]} adds to other detectors' incidents, so it has no grade")
    if settings.nodes and settings.order != "time" and has_findings(settings):
        raise SettingsError("--nodes are put among the edges by time, so --order must be time")
    detector_options(settings)
    require_labels(settings)
    tell_of_nodes(settings, "nodes")
    return settings


def _first_edges(history: History) -> tuple[pl.DataFrame, bool]:
    """Ranking takes all of its edges at once. Also says whether there were more."""
    room, parts = size_bytes(history.settings.memory) // _BYTES_PER_EDGE, []
    for edges in history.edges("Sorting"):
        parts.append(edges.head(room))
        if (room := room - len(edges)) < 0:
            break
    return pl.concat(parts).with_row_index(NUMBER).cast({NUMBER: pl.Int64}), room < 0


def _grades(settings: Settings, edges: pl.DataFrame, schedule: Schedule) -> Iterator[Grade]:
    """A detector that can do with labels or without is tried both ways."""
    for name in settings.detector.split(","):
        own = settings.model_copy(update={"detector": name})
        if not supervised(own):
            yield _try(name, own, edges, Schedule.none())
        if settings.labels and not outcomes.why_unlearned(own):
            fresh = Schedule(schedule.labels, schedule.outcomes["rejected"])
            yield _try(f"{name} with labels", own, edges, fresh)
            outcomes.report(fresh.outcomes, own)


def _try(name: str, settings: Settings, edges: pl.DataFrame, schedule: Schedule) -> Grade:
    pipeline, parts, done = build_pipeline(settings), [], 0
    _log.info("Running %s", name)
    progress, chunks = Progress(f"Running {name}"), edges.iter_slices(_CHUNK_EDGES)
    if has_findings(settings) and (settings.node_attrs or settings.node_vector):
        chunks = with_node_records(chunks, settings)
    for run in schedule.among(chunks, teacher(pipeline)):
        progress.show(done, done / len(edges))
        own = batch(run, directed=not settings.undirected)
        parts.append(pipeline.process(own, nodes=node_batch(run)))
        parts[-1].findings.clear()
        done += len(own)
    return grade(name, edges, Results.joined([*parts, pipeline.finish()]))
