"""What 50 labels add to the default detector, and what feedback costs.

    python -m tests.benchmarks.feedback FOLDER [STREAM ...]
    python -m tests.benchmarks.feedback horizon | speed | files | service

FOLDER holds the Parquet files that ``STREAMS`` names. At each cut, a pipeline gets 50 labels on
earlier edges, and scores the rest. It is compared with the same pipeline given none.
``rare`` and ``false`` are the percentages of normal edges with p < .01, and flagged. ``caught``
is the share of odd edges flagged, and ``unseen`` that of the kinds that had no label.
"""

import sys
import tempfile
import time
from pathlib import Path
from unittest import mock

import numpy as np
import polars as pl
from sklearn.metrics import average_precision_score

from detectors import EdgeBatch, Labels, Options, Pipeline, Results
from detectors.alerts.suspects import ODD_P
from detectors.labels.feedback.feedback import Feedback
from detectors.methods.oddgraph import OddGraph
from stream.evaluate import truth
from stream.labels.topic import given, send
from stream.runtime.outputs import json_records
from stream.runtime.reading import Files
from stream.runtime.score_file import score_files
from stream.runtime.setup import limits
from stream.settings import Settings
from tests.benchmarks import streams
from tests.benchmarks.service import CPU, filled, worker
from tests.support.broker import serving

LABELS, WRONG, DAY_S = 50, 10, 86_400
FLOW = ["proto", "duration", "src_packets", "dst_packets", "src_bytes", "dst_bytes"]
# The edges to read, the seeds and the cuts. A stream without labels gets planted incidents.
STREAMS = {
    "bitcoin_alpha": (None, range(5, 11), (0.3, 0.5, 0.7)),
    "westermo": (None, range(5, 8), (0.3, 0.5, 0.7)),
    "amlsim_synthetic": (None, range(2), (0.3, 0.6)),
    "darpa": (1_100_000, range(1), (0.35, 0.6, 0.8)),
    "wikipedia": (60_000, range(2), (0.45, 0.7)),
    "email_eu_core": (60_000, range(2), (0.45, 0.7)),
    "uci_messages": (None, range(2), (0.45, 0.7)),
    "digg": (60_000, range(2), (0.45, 0.7)),
}


def choices(pipeline, edges, results, rng):
    """For each way to come by labels: the edges, and which of their verdicts are wrong."""
    scores = results.score
    ranked = edges[: len(scores)].with_columns(score=scores).sort("score", descending=True)
    top, right = ranked["id"][:LABELS].to_numpy(), np.zeros(LABELS, bool)
    odd = ranked.filter("label")["id"].to_numpy()
    old = ranked.filter(pl.col("time") <= edges["time"][len(scores) - 1] - 90 * DAY_S)["id"]
    return {
        "top scores": (top, right),
        "top scores, a fifth wrong": (top, rng.permutation(LABELS) < WRONG),
        **({"top scores, 90 days late": (old, right)} if len(old) >= LABELS else {}),
        "top sources": (ranked.unique("src", keep="first", maintain_order=True)["id"], right),
        "selector": ([query.tags["id"] for query in pipeline.queries(LABELS)], right),
        "random edges": (rng.permutation(len(scores)), right),
        "random odd edges": (rng.permutation(np.flatnonzero(results.p_value < ODD_P)), right),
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
        earlier, untaught = Results.joined(parts[:number]), Results.joined(parts[number:])
        rng = np.random.default_rng([seed, stop])
        for way, (ids, wrong) in choices(pipeline, edges, earlier, rng).items():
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


def speed(count=6_000_000, size=10_000):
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
    spent = {way: [] for way in pipelines}
    for number, piece in enumerate(batch.chunks(size)):
        for way, pipeline in pipelines.items():
            start = time.process_time()
            scores = pipeline.process(piece).score
            if every[way] and not number % every[way]:  # the five oddest edges, and five others
                rows = np.append(np.argpartition(scores, -5)[-5:], rng.integers(size, size=5))
                pipeline.teach(Labels.of("edges", number * size + rows, np.arange(10) < 4))
            spent[way].append(time.process_time() - start)
    halves = {way: np.reshape(seconds, (2, -1)).sum(axis=1) for way, seconds in spent.items()}
    for way, seconds in halves.items():
        shares = (halves["no labels"] / seconds).round(3)
        print(f"{way:12} {count / seconds.sum():9,.0f} edges/s; in each half, {shares}")
    print(pipelines["no labels"].status(), pipelines["every batch"].status(), sep="\n")


def horizon(per_day=10_000):
    """The fewest edges that a first label can reach back over, once the store has filled."""
    for memory, count in {"100MB": 400_000, "500MB": 1_500_000, "2GB": 5_000_000}.items():
        edges, pipeline = (
            streams.usual(count, 1000),
            Pipeline(limits=limits(Settings(memory=memory))),
        )
        ids, spans = np.arange(count), []
        batch = EdgeBatch.of(*edges["src", "dst"], ids * DAY_S / per_day, tags={"id": ids})
        for piece in batch.chunks(10_000):
            pipeline.process(piece)
            spans.append(pipeline.status().horizon_s / DAY_S * per_day)
        least, known = (
            min(spans[len(spans) // 2 :]),
            pipeline.teach(Labels.of("edges", ids, ids < 0)),
        )
        beyond = known[: -round(spans[-1])].mean()
        print(
            f"{memory:6}{least:12,.0f} to {max(spans):,.0f} edges, and {beyond:.1%} of earlier ones"
        )


def late_labels(edges, count):
    """Each comes at a random time, and is of any earlier edge. Those to a busy target are odd."""
    rng = np.random.default_rng(0)
    at = np.sort(rng.integers(len(edges) // 20, len(edges), count))
    event = at - (np.minimum(at, 100_000) * rng.random(count)).astype(int) - 1
    odd = edges["dst"].str.len_bytes().gather(event) < len("host-100")
    return pl.DataFrame({"event": event, "odd": odd, "time": edges["time"].gather(at)})


def files():
    """CPU seconds of `oddedge score` after its start-up, as the least of three runs in turn."""
    for count, amounts in ((50_000, (0, 10, 500)), (2_000_000, (0, 500, 20_000))):
        edges, spent = streams.usual(count).with_row_index("id"), {}
        with tempfile.TemporaryDirectory() as folder:
            edges.write_csv(source := Path(folder, "edges.csv"))
            for amount in amounts * 3:
                late_labels(edges, amount).write_csv(labels := f"{folder}/labels.csv")
                settings, began = (
                    Settings(id="id", labels=(amount and labels) or None),
                    time.process_time(),
                )
                score_files(settings, Files([source]), Path(folder, "scores.parquet"), None)
                spent[amount] = min(spent.get(amount, np.inf), time.process_time() - began)
        print(
            f"{count:9,} edges", *(f"{s:6.2f} s with {n:,}" for n, s in spent.items()), flush=True
        )


def service(count=3_000_000, steps=15):
    """Events for each CPU-second of a worker, with labels sent after each fifteenth of them."""
    edges = streams.usual(count).with_row_index("id")
    parts, step = [*map(json_records, edges.iter_slices(count // steps))], count // steps
    with tempfile.TemporaryDirectory() as folder, serving(folder) as bootstrap:
        for amount in (0, 500, 20_000) * 2:
            labels = late_labels(edges, amount)
            with (
                filled(bootstrap, edges[:0]) as kafka,
                worker(kafka, "confluent", "--id", "id") as own,
            ):
                (running, name), began = own, own[0].metric(CPU)
                for number, part in enumerate(parts):
                    kafka.send(part)
                    due = labels.filter(pl.col("event") // step == number)
                    send(kafka.client, Settings(name=name), given(due.to_dicts(), Settings()))
                    running.wait_for((number + 1) * step)
                rate = count / (running.metric(CPU) - began)
                used = running.metric("oddedge_labels_total", outcome="used")
            print(f"{rate:9,.0f} events a CPU-second, with {used:,.0f} labels used", flush=True)


if __name__ == "__main__":
    if part := {each.__name__: each for each in (horizon, speed, files, service)}.get(sys.argv[1]):
        part()
    else:
        for name in sys.argv[2:] or STREAMS:
            accuracy(Path(sys.argv[1]), name)
