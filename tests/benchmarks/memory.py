"""The process's memory on a stream in which every source is new.

    python -m tests.benchmarks.memory [--events 100e6] [--memory-bytes 2e9]

Half the targets are new too, and the rest are a thousand regulars. It runs on Linux.
"""

import argparse
import resource
import time
from pathlib import Path

import numpy as np
import polars as pl

from detectors import EdgeBatch, Limits, Pipeline

BATCH, LINES, REGULARS = 20_000, 10, 1000


def resident_bytes():
    return int(Path("/proc/self/statm").read_text().split()[1]) * resource.getpagesize()


def edges(start):
    ids = np.arange(start, start + BATCH)
    regular = np.random.default_rng(start).integers(REGULARS, size=BATCH)
    src, dst = pl.Series(ids).cast(str), pl.Series(np.where(ids % 2, ids, regular)).cast(str)
    return EdgeBatch.of("src-" + src, "dst-" + dst, ids / 1000)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--events", type=float, default=100e6)
    parser.add_argument("--memory-bytes", type=float, default=Limits().memory_bytes)
    arguments = parser.parse_args()
    Pipeline().process(edges(0))  # loads torch and the kernels
    pipeline = Pipeline(limits=Limits(memory_bytes=int(arguments.memory_bytes)))
    empty, started = resident_bytes(), time.perf_counter()
    print(f"{empty / 1e9:.2f} GB before the first edge; the figures below are above that")
    for starts in np.array_split(np.arange(0, int(arguments.events), BATCH), LINES):
        for start in starts.tolist():
            pipeline.process(edges(start))
        status, peak = pipeline.status(), resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024
        print(
            f"{start + BATCH:12,} edges{status.nodes:12,} nodes{status.evicted:13,} evicted"
            f"{(resident_bytes() - empty) / 1e9:6.2f} GB{(peak - empty) / 1e9:6.2f} GB at peak"
            f"{time.perf_counter() - started:6.0f} s",
            flush=True,
        )


if __name__ == "__main__":
    main()
