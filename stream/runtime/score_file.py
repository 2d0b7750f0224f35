"""``oddedge score``: the pipeline on a file."""

import logging
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path

import msgspec
import polars as pl

from detectors.alerts.alert import Alert
from detectors.pipeline import Pipeline
from stream.errors import SettingsError
from stream.ingest import files
from stream.ingest.fields import Fields
from stream.runtime.drafts import replacing, require_distinct
from stream.runtime.graphs import Graphs, slots_of
from stream.runtime.outputs import scored
from stream.runtime.setup import build_pipeline, detector_options, limits
from stream.settings import Settings

_log = logging.getLogger(__name__)
_CHUNK_EDGES = 200_000
_REJECTIONS_SHOWN = 10


def score_file(settings: Settings, source: Path, out: Path, alerts_out: Path | None) -> None:
    """Score a file's edges in time order, and write the results in the file's order."""
    write = _WRITERS.get(out.suffix.lower())
    if not write:
        raise SettingsError(f"the output's name, {out}, must end in {', '.join(_WRITERS)}")
    require_distinct(source, out, alerts_out, settings.model)
    detector_options(settings)
    with ExitStack() as stack:
        draft = stack.enter_context(replacing(out))
        alerts_draft = stack.enter_context(replacing(alerts_out)) if alerts_out else None
        edges = read_in_time_order(source, settings)
        if settings.graph:
            rows, alerts, warmup = _score_graphs(settings, edges)
        else:
            pipeline = build_pipeline(settings)
            rows, alerts = score_edges(pipeline, Fields.of(settings), edges)
            warmup = pipeline.status().warmup
        write(rows if edges["row"].is_sorted() else rows[edges["row"].arg_sort()], draft)
        if alerts_draft:
            alerts_draft.write_bytes(msgspec.json.Encoder().encode_lines(alerts))
    _log.info(
        "Scored %s edges with %s into %s. Flagged: %s. Incidents: %s",
        f"{len(rows):,}",
        settings.detector,
        out,
        f"{rows['flagged'].sum():,}",
        f"{sum(alert.status == 'opened' for alert in alerts):,}",
    )
    if warmup < 1:
        _log.warning(
            "The file ended %d%% of the way through warm-up, so no edge could be flagged",
            100 * warmup,
        )


def score_edges(
    pipeline: Pipeline, fields: Fields, edges: pl.DataFrame
) -> tuple[pl.DataFrame, list[Alert]]:
    """Score a whole history in the order given, and close the incidents that it leaves open."""
    parts: list[pl.DataFrame] = []
    alerts: list[Alert] = []
    for start in range(0, len(edges) or 1, _CHUNK_EDGES):
        chunk = edges.slice(start, _CHUNK_EDGES)
        results = pipeline.process(fields.batch(chunk))
        parts.append(scored(fields, chunk, results))
        alerts += results.alerts
    return pl.concat(parts), alerts + pipeline.close_incidents()


def _score_graphs(
    settings: Settings, edges: pl.DataFrame
) -> tuple[pl.DataFrame, list[Alert], float]:
    """Score slot by slot, as the service's workers would. Also gives the furthest warm-up."""
    parts: list[pl.DataFrame] = []
    alerts: list[Alert] = []
    warmup, slots = 0.0, slots_of(edges["graph"], settings)
    for slot in range(1, 1 + settings.graph_slots):
        graphs, own = Graphs(settings, limits(settings)), edges.filter(slots == slot)
        results = graphs.process(own)
        parts.append(scored(Fields.of(settings), own, results))
        alerts += results.alerts + graphs.close_incidents()
        warmup = max(warmup, graphs.totals().warmup)
    return pl.concat(parts)[slots.argsort(kind="stable").argsort()], alerts, warmup


def read_in_time_order(source: Path, settings: Settings) -> pl.DataFrame:
    """Read a file's edges, and report the rows that are not edges. Ties keep their order."""
    decoded = files.read(source, settings)
    for row, reason in decoded.rejected[:_REJECTIONS_SHOWN]:
        _log.warning("Rejected row %d of %s: %s", row, source, reason)
    if decoded.rejected or decoded.skipped:
        _log.warning(
            "Rows rejected: %d. Blank rows skipped: %d", len(decoded.rejected), decoded.skipped
        )
    edges = decoded.edges
    return edges if edges["time"].is_sorted() else edges.sort("time", maintain_order=True)


def _write_csv(rows: pl.DataFrame, path: Path) -> None:
    """Put an apostrophe before text that a spreadsheet would run as a formula."""
    text = pl.col(pl.String)
    is_formula = text.str.contains(r"^[=+\-@\t\r]") & ~text.str.contains(r"^-\d+$")
    rows.with_columns(pl.when(is_formula).then("'" + text).otherwise(text).name.keep()).write_csv(
        path
    )


_WRITERS: dict[str, Callable[[pl.DataFrame, Path], None]] = {
    ".parquet": pl.DataFrame.write_parquet,
    ".csv": _write_csv,
    ".jsonl": pl.DataFrame.write_ndjson,
    ".ndjson": pl.DataFrame.write_ndjson,
}
