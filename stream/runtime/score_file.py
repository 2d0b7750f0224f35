"""``oddedge score``: the pipeline on files."""

import logging
import os
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, closing
from pathlib import Path
from typing import BinaryIO

import msgspec
import numpy as np
import polars as pl

from detectors.alerts.alert import Alert
from stream.ingest.files.history import History, run_bytes
from stream.ingest.files.sorting import Sorter
from stream.ingest.records.table import ROW
from stream.runtime.drafts import replacing
from stream.runtime.graphs import Graphs, slots_of
from stream.runtime.outputs import scored, writer_for
from stream.runtime.reading import Files
from stream.runtime.setup import detector_options, limits
from stream.settings import Settings
from stream.triage.scopes import known_mute

_log = logging.getLogger(__name__)


def score_files(settings: Settings, files: Files, out: Path, alerts_out: Path | None) -> None:
    """Score edges in time order, and write the results in the files' order."""
    write = writer_for(out)
    files.require_apart(out, alerts_out, settings.model)
    for check in (detector_options, limits):
        check(settings)
    counts: Counter[str] = Counter()

    def results(history: History, listing: BinaryIO) -> Iterator[pl.DataFrame]:
        for rows, alerts in _scored(history):
            listing.write(msgspec.json.Encoder().encode_lines(alerts))
            opened = sum(alert.status == "opened" for alert in alerts)
            counts.update(edges=len(rows), flagged=int(rows["flagged"].sum()), incidents=opened)
            yield rows

    with ExitStack() as stack:
        draft = stack.enter_context(replacing(out))
        listing = stack.enter_context(replacing(alerts_out)) if alerts_out else Path(os.devnull)
        history = stack.enter_context(files.read(settings))
        parts: Iterable[pl.DataFrame] = results(history, stack.enter_context(listing.open("wb")))
        if settings.graph or not history.keeps_order:
            sorter = stack.enter_context(closing(Sorter(ROW, run_bytes(settings))))
            for rows in parts:
                sorter.add(rows)
            history.close()
            parts = sorter
        write((rows.drop(ROW) for rows in parts), draft)
    edges, flagged, incidents = (f"{counts[each]:,}" for each in ("edges", "flagged", "incidents"))
    _log.info(
        "Scored %s edges with %s into %s. Flagged: %s. Incidents: %s",
        *(edges, settings.detector, out, flagged, incidents),
    )


def _scored(history: History) -> Iterator[tuple[pl.DataFrame, list[Alert]]]:
    """Score slot by slot, as the service's workers would, and close what is left open."""
    settings = history.settings
    count = settings.graph_slots if settings.graph else 1
    slots = [Graphs(settings, limits(settings), mute=known_mute(settings)) for _ in range(count)]
    for edges in history.edges("Scoring"):
        owners = slots_of(edges["graph"], settings) - 1 if count > 1 else np.zeros(len(edges))
        # All edges of an event are in one graph, so sorting by event restores their order.
        for slot, graphs in enumerate(slots):
            own = edges.filter(owners == slot)
            results = graphs.process(own)
            rows = scored(own, results).with_columns(own[ROW])
            yield rows, results.alerts
    for graphs in slots:
        yield rows.clear(), graphs.close_incidents()
    if (warmup := max(graphs.totals().warmup for graphs in slots)) < 1:
        _log.warning(
            "The events ended %d%% of the way through warm-up, so no edge could be flagged",
            100 * warmup,
        )
