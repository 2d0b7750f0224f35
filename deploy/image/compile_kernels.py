"""Run each detector on every kind of work, so that numba caches the kernels that a worker calls."""

import numpy as np

from detectors import EdgeBatch, Labels, Limits, Pipeline
from detectors.registry import EDGE_ENTRIES

_EDGES = 8000
_WINDOW_METHODS = "aane", "hmgnn"  # between them, they call every kernel that the rest do

rng = np.random.default_rng(0)
src, dst = rng.integers(200, size=_EDGES), rng.integers(20, size=_EDGES)
src[-2000:], dst[-2000:] = 0, np.arange(1000, 3000)  # a scan, which alerts and fills the memory
attrs = {"amount": rng.random(_EDGES), "kind": rng.choice(["a", "b"], _EDGES)}
rows = np.arange(_EDGES)
edges = EdgeBatch.of(src, dst, rows, attrs=attrs, tags={"id": rows}, types=("a", "b"))
labels = Labels.of("edges", rows[5900:7000:20], src[5900:7000:20] == 0)
for name in (*(entry.name for entry in EDGE_ENTRIES), *_WINDOW_METHODS):
    pipeline = Pipeline(name, limits=Limits(memory_bytes=2_000_000, max_age_s=3000))
    pipeline.process(edges[:-1000])
    pipeline.teach(labels)
    pipeline.process(edges[-1000:])
    pipeline.queries(1)
    pipeline.profile("0")
    pipeline.pass_time(3000)
    pipeline.close_incidents()
    Pipeline(name).load_state_dict(pipeline.state_dict())
