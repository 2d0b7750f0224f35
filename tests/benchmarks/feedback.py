"""What 50 labels add to the default detector, and what feedback costs.

    python -m tests.benchmarks.feedback FOLDER [STREAM ...]
    python -m tests.benchmarks.feedback speed

FOLDER holds the Parquet files that ``STREAMS`` names. At each cut, a pipeline gets 50 labels on
earlier edges, and scores the rest. It is compared with the same pipeline given none.
``rare`` and ``false`` are the percentages of normal edges with p < .01, and flagged. ``caught``
is the share of odd edges flagged, and ``unseen`` that of the kinds that had no label.
"""

import sys
import time
from pathlib import Path
from unittest import mock

import numpy as np
import polars as pl
from sklearn.metrics import average_precision_score

from detectors import EdgeBatch, Labels, Options, Pipeline, Results
from detectors.labels.feedback.feedback import Feedback
from detectors.methods.oddgraph import OddGraph
from stream.evaluate import truth
from tests.benchmarks import streams

LABELS, WRONG = 50, 10
FLOW = ["proto", "duration", "src_packets", "dst_packets", "src_bytes", "dst_bytes"]
# The edges to read, the seeds and the cuts. A stream without labels gets planted incidents.
STREAMS = {
    "bitcoin_alpha": (None, range(5, 11), (0.3, 0.5, 0.7)),
    "westermo": (None, range(5, 8), (0.3, 0.5, 0.7)),
    "amlsim_synthetic": (None, range(2), (0.3, 0.6)),
    "darpa": (1_100_000, range(1), (0.35, 0.6, 0.8)),
    "wikipedia": (60_000, range(2), (0.45, 0.7)),
    "email_eu_core": (60_000, range(2), (0.45, 0.7)),
}


def choices(pipeline, edges, scores, rng):
    """For each way to come by labels: the edges, and which of their verdicts are wrong."""
    ranked = edges[: len(scores)].with_columns(score=scores).sort("score", descending=True)
    top, right = ranked["id"][:LABELS].to_numpy(), np.zeros(LABELS, bool)
    odd = ranked.filter("label")["id"].to_numpy()
    return {
        "top scores": (top, right),
        "top scores, a fifth wrong": (top, rng.permutation(LABELS) < WRONG),
        "top sources": (ranked.unique("src", keep="first", maintain_order=True)["id"], right),
        "selector": ([query.tags["id"] for query in pipeline.queries(LABELS)], right),
        "any true edges": (rng.permutation(odd), right),
    }


def graded(edges, results, taught):
    unseen = edges["label"] & ~edges["kind"].is_in(taught["kind"].implode()).fill_null(True)
    normal = ~edges["label"].to_numpy()
    return {
        "ap": average_precision_score(edges["label"], results.score),
        "rare": 100 * (results.p_value[normal] < 0.01).mean(),
        "false": 100 * results.flagged[normal].mean(),
        "caught": results.flagged[~normal].mean(),
        "incidents": sum(alert.status == "opened" for alert in results.alerts),
        "unseen": results.flagged[unseen].mean() if unseen.any() else None,
    }


def trials(edges, seed, cuts):
    attrs = {name: edges[name] for name in FLOW if name in edges.columns}
    batch = EdgeBatch.of(*edges["src", "dst", "time"], attrs=attrs, tags={"id": edges["id"]})
    pipeline, parts, states = Pipeline(OddGraph(Options(seed=seed))), [], {}
    stops = [round(cut * len(edges)) for cut in cuts]
    for start, stop in zip([0, *stops], [*stops, len(edges)], strict=True):
        parts.append(pipeline.process(batch[start:stop]))
        states[stop] = pipeline.state_dict()
    for number, stop in enumerate(stops, 1):
        pipeline.load_state_dict(states[stop])
        scores, untaught = Results.joined(parts[:number]).score, Results.joined(parts[number:])
        rng = np.random.default_rng([seed, stop])
        for way, (ids, wrong) in choices(pipeline, edges, scores, rng).items():
            taught = edges[np.asarray(ids[:LABELS])]
            odd = taught["label"].to_numpy() ^ wrong[: len(taught)]
            pipeline.load_state_dict(states[stop])
            known = pipeline.teach(Labels.of("edges", taught["id"], odd))
            before = graded(edges[stop:], untaught, taught)
            after = graded(edges[stop:], pipeline.process(batch[stop:]), taught)
            own = {"way": way, "true": taught["label"].sum(), "known": known.sum()}
            yield own | before | {f"{name}_after": value for name, value in after.items()}


def accuracy(folder, name):
    count, seeds, cuts = STREAMS[name]
    read, rows = pl.read_parquet(folder / f"{name}.parquet", n_rows=count), []
    for seed in seeds:
        edges = read
        if "label" not in read.columns:
            edges = truth.planted(read, seed).with_columns(label=pl.col("kind").is_not_null())
        edges = edges.with_columns(
            pl.col("label").cast(pl.Boolean),
            id=pl.int_range(pl.len()),
            kind=pl.col("kind").cast(pl.String) if "kind" in edges.columns else pl.lit(None, str),
        )
        rows += trials(edges, seed, cuts)
    gain = pl.col("ap_after") / pl.col("ap")
    table = pl.DataFrame(rows, infer_schema_length=None).group_by("way", maintain_order=True)
    summary = table.agg(
        pl.col("true", "known", "^(ap|rare|false|caught|incidents|unseen).*$").mean(),
        gain=gain.mean(),
        least=gain.min(),
        most=gain.max(),
    )
    print(name, summary.write_csv(separator="\t", float_precision=3), sep="\n", flush=True)


def speed(count=3_000_000, size=10_000):
    """The pipelines take each batch in turn, so that a busy machine slows them alike."""
    edges, rng = streams.usual(count), np.random.default_rng(0)
    batch = EdgeBatch.of(*edges, tags={"id": pl.int_range(count, eager=True).cast(str)})
    warm = Pipeline()  # compiles the kernels
    warm.teach(Labels.of("edges", np.argsort(warm.process(batch[:size]).score)[-9:], [0, 1, 1] * 3))
    warm.process(batch[size : 2 * size])
    every = {"no store": 0, "no labels": 0, "tenth batch": 10, "every batch": 1}
    pipelines = {way: Pipeline() for way in every}
    bare = mock.Mock(Feedback, wraps=Feedback(0), adopted=0)
    bare.revise = lambda _, evidence, __: evidence.odds().ravel()
    pipelines["no store"]._detector._all[0]._feedback = bare
    spent = dict.fromkeys(pipelines, 0.0)
    for number, piece in enumerate(batch.chunks(size)):
        for way, pipeline in pipelines.items():
            start = time.process_time()
            scores = pipeline.process(piece).score
            if every[way] and not number % every[way]:  # the five oddest edges, and five others
                rows = np.append(np.argpartition(scores, -5)[-5:], rng.integers(size, size=5))
                pipeline.teach(Labels.of("edges", number * size + rows, np.arange(10) < 4))
            spent[way] += time.process_time() - start
    for way, seconds in spent.items():
        print(f"{way:12} {count / seconds:9,.0f} edges/s {spent['no store'] / seconds:.3f}")
    print(pipelines["no labels"].status(), pipelines["every batch"].status(), sep="\n")


if __name__ == "__main__":
    if sys.argv[1:] == ["speed"]:
        speed()
    else:
        for name in sys.argv[2:] or STREAMS:
            accuracy(Path(sys.argv[1]), name)
