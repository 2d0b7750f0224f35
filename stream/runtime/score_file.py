"""``oddedge score``: the pipeline on files."""

import logging
import os
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, closing
from pathlib import Path
from typing import BinaryIO

import msgspec
import polars as pl

from detectors.alerts.alert import Alert, some
from detectors.pipeline import Results
from detectors.windows.reports import PUBLISHED
from stream.errors import SettingsError
from stream.ingest.edges import only_edges
from stream.ingest.files.history import History, run_bytes
from stream.ingest.files.sorting import Sorter
from stream.ingest.records.table import ROW
from stream.labels.outcomes import report
from stream.labels.schedule import Schedule
from stream.runtime.drafts import replacing
from stream.runtime.graphs import Graphs, slots_of
from stream.runtime.needs import has_findings, require_labels, tell_of_nodes
from stream.runtime.node_file import with_node_records
from stream.runtime.outputs import scored, writer_for
from stream.runtime.reading import Files
from stream.runtime.setup import detector_options, limits
from stream.serve.metrics import furthest
from stream.settings import Settings
from stream.triage.scopes import known_mute

_log = logging.getLogger(__name__)


def score_files(
    settings: Settings,
    files: Files,
    out: Path,
    alerts_out: Path | None,
    findings_out: Path | None = None,
) -> None:
    """Score edges in time order, and write the results in the files' order."""
    write = writer_for(out)
    files.require_apart(
        out, alerts_out, findings_out, settings.model, settings.nodes, settings.labels
    )
    write_findings = findings_out and writer_for(findings_out)
    if findings_out and not has_findings(settings):
        raise SettingsError(
            f"--findings needs a window method, which --detector {settings.detector} is not"
        )
    for check in (detector_options, limits, require_labels):
        check(settings)
    tell_of_nodes(settings, "nodes")
    schedule = Schedule.of(settings)
    counts: Counter[str] = Counter()

    def keep(table: pl.DataFrame) -> None:
        counts.update(findings=int(table["flagged"].sum()))
        if findings_out:
            findings.add(table.with_columns(pl.lit(0).alias(ROW)))

    def results(history: History, listing: BinaryIO) -> Iterator[pl.DataFrame]:
        for rows, alerts in _scored(history, schedule, keep):
            listing.write(msgspec.json.Encoder().encode_lines(alerts))
            opened = sum(alert.status == "opened" for alert in alerts)
            counts.update(edges=len(rows), flagged=int(rows["flagged"].sum()), incidents=opened)
            yield rows

    with ExitStack() as stack:
        draft = stack.enter_context(replacing(out))
        listing = stack.enter_context(replacing(alerts_out)) if alerts_out else Path(os.devnull)
        findings_draft = findings_out and stack.enter_context(replacing(findings_out))
        findings = stack.enter_context(closing(Sorter(ROW, run_bytes(settings))))
        keep(pl.DataFrame(schema=PUBLISHED))
        history = stack.enter_context(files.read(settings))
        parts: Iterable[pl.DataFrame] = results(history, stack.enter_context(listing.open("wb")))
        if settings.graph or not history.keeps_order:
            sorter = stack.enter_context(closing(Sorter(ROW, run_bytes(settings))))
            for rows in parts:
                sorter.add(rows)
            history.close()
            parts = sorter
        write((rows.drop(ROW) for rows in parts), draft)
        if write_findings and findings_draft:
            write_findings((rows.drop(ROW) for rows in findings), findings_draft)
    if settings.labels:
        report(schedule.outcomes, settings)
    edges, flagged, incidents = (f"{counts[each]:,}" for each in ("edges", "flagged", "incidents"))
    if has_findings(settings):
        flagged = f"{some(counts['flagged'], 'edge')} and {some(counts['findings'], 'finding')}"
    _log.info(
        "Scored %s edges with %s into %s. Flagged: %s. Incidents: %s",
        *(edges, settings.detector, out, flagged, incidents),
    )


def _scored(
    history: History, schedule: Schedule, on_findings: Callable[[pl.DataFrame], None]
) -> Iterator[tuple[pl.DataFrame, list[Alert]]]:
    """Score slot by slot, as the service's workers would, and close what is left open."""
    settings = history.settings
    count = settings.graph_slots if settings.graph else 1
    slots = [Graphs(settings, limits(settings), mute=known_mute(settings)) for _ in range(count)]
    for graphs in slots:
        graphs.on_findings = on_findings

    def teach(labels: pl.DataFrame) -> int:
        return sum(graphs.teach(labels) for graphs in slots)  # each takes those of its own graphs

    def by_slot(edges: pl.DataFrame) -> list[pl.DataFrame]:
        if count == 1:
            return [edges]
        owners = slots_of(edges["graph"], settings) - 1
        return [edges.filter(owners == slot) for slot in range(count)]

    for edges in with_node_records(history.edges("Scoring"), settings):
        runs = [
            [*map(Graphs.process, slots, by_slot(run))] for run in schedule.among([edges], teach)
        ]
        # All edges of an event are in one graph, so sorting by event restores their order.
        for own, parts in zip(by_slot(only_edges(edges)), zip(*runs, strict=True), strict=True):
            results = Results.joined(list(parts))
            rows = scored(own, results).with_columns(own[ROW])
            yield rows, results.alerts
    for graphs in slots:
        yield rows.clear(), graphs.finish()
    warmups = furthest(graphs.totals().warmups for graphs in slots)
    for name, warmup in warmups.items():
        if warmup < 1:
            cost = f"{name} could flag nothing" if len(warmups) > 1 else "no edge could be flagged"
            _log.warning(
                "The events ended %d%% of the way through warm-up, so %s", 100 * warmup, cost
            )
