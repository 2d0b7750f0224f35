"""How fast each kind of file is read, beside how fast its edges are scored.

python -m tests.benchmarks.formats [--rows N] [FORMAT ...]

Both are in CPU time. Reading is all that comes before the detector: decoding, checks, the sort and
the hashing of ids. Scoring is timed on the first million edges.
"""

import argparse
import logging
import resource
import tempfile
import time
from contextlib import closing
from pathlib import Path

import numpy as np
import polars as pl

from detectors import Pipeline
from stream.ingest.edges import batch
from stream.ingest.files.history import History
from stream.settings import Settings
from tests.support import logs

PART = 500_000


def write(path, name, rows, shuffled=False):
    parts = (logs.flows(min(PART, rows - first), first) for first in range(0, rows, PART))
    if shuffled:
        rng = np.random.default_rng(0)
        parts = (
            part.with_columns(time=logs.START + rng.random(len(part)) * rows) for part in parts
        )
    if name == "parquet":
        pl.concat(parts).write_parquet(path)
        return
    with path.open("wb") as file:
        for part in parts:
            file.write(logs.WRITERS[name](part))


def spoil(path):
    """Cut one line in a thousand short."""
    lines = path.read_bytes().split(b"\n")
    lines[500::1000] = [line[:9] for line in lines[500::1000]]
    path.write_bytes(b"\n".join(lines))


def reading_s(path, first=None):
    began, kept = time.process_time(), 0
    with closing(History([path], Settings(), id_bytes=0)) as history:
        for edges in history.edges(""):
            ready = batch(edges, directed=True)
            if first is not None and kept < 10**6:
                first.append(ready)
                kept += len(ready)
    return time.process_time() - began


def scoring_rate(batches):
    Pipeline().process(batches[0][:5000])
    pipeline, began = Pipeline(), time.process_time()
    for each in batches:
        pipeline.process(each)
    return sum(map(len, batches)) / (time.process_time() - began)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("formats", nargs="*", default=[*logs.WRITERS, "csv-shuffled"])
    parser.add_argument("--rows", type=int, default=10**6)
    parser.add_argument("--spoiled", action="store_true", help="also with one bad row in 1,000")
    parser.add_argument("--no-scoring", action="store_true", help="time only the reading")
    options = parser.parse_args()
    logging.disable()
    for name in options.formats:
        with tempfile.TemporaryDirectory() as folder:
            path, first = Path(folder, "events"), []
            write(path, name.removesuffix("-shuffled"), options.rows, name.endswith("-shuffled"))
            rate = options.rows / reading_s(path, first)
            line = (
                f"{name:14}{path.stat().st_size / options.rows:5.0f} B a row {rate:11,.0f} rows/s"
            )
            if not options.no_scoring:
                line += f", {rate / scoring_rate(first):5.1f} times the scoring"
            if options.spoiled and name not in ("parquet", "csv-gzip"):
                spoil(path)
                line += f"; spoiled {options.rows / reading_s(path) / rate:.2f} of that"
            print(line, flush=True)
    print(f"Peak memory: {resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6:.1f} GB")


if __name__ == "__main__":
    main()
