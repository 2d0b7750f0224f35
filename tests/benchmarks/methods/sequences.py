"""The label-free methods for edges, ratings, series, snapshots and groups, on public data.

    python -m tests.benchmarks.methods.sequences FOLDER [CASE ...]

The folder has ``streams/NAME.parquet`` and ``static/NAME.npz``. Each line gives a ROC-AUC, or for
``ordinary`` the incidents opened on a stream with nothing planted.
"""

import sys
from pathlib import Path

import numpy as np
import polars as pl
from sklearn.metrics import roc_auc_score

from detectors import EdgeBatch, Options, Pipeline, Results, create
from tests.support.oddities import driven, readings


def run(name, edges, **options):
    """The results of a stream's edges, and all the findings as one table."""
    given = {"group": edges["group"]} if "group" in edges.columns else {}
    given |= {"attrs": {"rating": edges["rating"]}} if "rating" in edges.columns else {}
    pipeline = Pipeline(create(name, Options(**options)))
    batch = EdgeBatch.of(edges["src"], edges["dst"], edges["time"], **given)
    results = Results.joined([pipeline.process(batch), pipeline.finish()])
    return results, pl.concat(results.findings)


def show(case, name, odd, score):
    print(f"{case:22} {name:28} {roc_auc_score(odd, score):.3f}", flush=True)


def contacts(folder):
    """First contacts, with a twentieth as many random pairs planted in the second half."""
    for stream in ("uci_messages", "bitcoin_alpha"):
        real = pl.read_parquet(folder / f"streams/{stream}.parquet").filter(
            pl.col("src") != pl.col("dst")
        )
        pair = pl.struct(a=pl.min_horizontal("src", "dst"), b=pl.max_horizontal("src", "dst"))
        real = real.select("src", "dst", "time", odd=False).filter(pair.is_first_distinct())
        rng, half = np.random.default_rng(0), len(real) // 2
        nodes = pl.concat([real["src"], real["dst"]]).unique().sort()
        src, dst = (nodes[each] for each in rng.integers(len(nodes), size=(2, half // 20)))
        fakes = real[half + rng.integers(half, size=len(src))].with_columns(
            src=src, dst=dst, odd=True
        )
        edges = (
            pl.concat([real, fakes])
            .filter(pair.is_first_distinct())
            .sort("time", maintain_order=True)
        )
        ends = pl.DataFrame({"id": edges.select("src", "dst").to_numpy().ravel()})
        so_far = ends.select(pl.col("id").cum_count().over("id")).to_numpy().reshape(-1, 2)
        odd = edges["odd"][half:]
        show(stream, "low degrees so far", odd, -np.log(so_far).sum(1)[half:])
        for name in ("aane", "arga", "aehe"):
            results, findings = run(name, edges)
            if name != "aehe":
                show(stream, f"{name}, on arrival", odd, results.score[half:])
            show(stream, f"{name}, findings", odd, findings["score"][half - len(edges) :])


def ratings(folder):
    """A user is odd if any rating of them is labelled. The labels derive from the ratings."""
    edges = pl.read_parquet(folder / "streams/bitcoin_alpha.parquet").rename(
        {"src": "dst", "dst": "src"}
    )
    users = edges.group_by(id="dst").agg(odd=pl.max("label"), mean=pl.mean("rating"))
    users = users.join(edges.group_by(id="src").len(), on="id").drop_nulls()
    show("bitcoin_alpha", "ratings given", users["odd"], users["len"])
    show("bitcoin_alpha", "low mean rating received", users["odd"], -users["mean"])
    for name, part, sign in (("rev2", "goodness", -1), ("fraudeagle", "bad", 1)):
        last = users.join(run(name, edges)[1].unique("id", keep="last"), on="id")
        show("bitcoin_alpha", name, last["odd"], last["score"])
        show("bitcoin_alpha", f"{name}, by {part}", last["odd"], sign * last[part])


def sensors(folder):
    """A snapshot for each tick. The last 300 training ticks come first, and are not judged."""
    data = np.load(folder / "static/gdn_msl.npz")
    values, odd = np.concatenate([data["train"][-300:], data["test"]]), data["test_label"]
    low, middle, high = np.quantile(data["train"], [0.25, 0.5, 0.75], axis=0)
    for name, off in (("median", data["test"] - middle), ("last", np.diff(values, axis=0)[299:])):
        show(
            "gdn_msl", f"farthest from its {name}", odd, (np.abs(off) / (high - low + 0.01)).max(1)
        )
    windows = [readings(each, tick) for tick, each in enumerate(values)]
    for name in ("deepsphere", "gdn"):
        found = driven(create(name).detector, windows)[300:]
        show("gdn_msl", name, odd, [np.nanmax(each.score) for each in found])
    forecasts = {"gdn": [each.parts["forecast"] for each in found], "last value": data["test"]}
    for name, each in forecasts.items():
        error = np.abs(each[:-2] - data["test"][2:]).mean()
        print(f"gdn_msl: mean error two ticks ahead, {name}: {error:.3f}")


def attacks(folder):
    """A snapshot is odd if a tenth of it is attack, and a node if most of its edges there are."""
    for stream, size in (("westermo", 200), ("darpa", 1000)):
        edges = pl.read_parquet(folder / f"streams/{stream}.parquet").head(250_000)
        edges = edges.with_columns(snapshot=pl.int_range(pl.len()) // size)
        ends = pl.concat(
            edges.select("snapshot", "label", id=one, peer=other)
            for one, other in (("src", "dst"), ("dst", "src"))
        )
        nodes = ends.group_by("snapshot", "id").agg(
            odd=pl.mean("label") > 0.5, edges=pl.len(), peers=pl.n_unique("peer")
        )
        whole = edges.group_by("snapshot").agg(odd=pl.mean("label") > 0.1)
        whole = whole.join(nodes.group_by("snapshot").agg(pl.max("edges", "peers")), on="snapshot")
        for name, truth in (("deepsphere", whole), ("hagne", nodes), ("gdn", nodes)):
            findings = run(name, edges, snapshot_events=size)[1]
            judged = truth.join(findings, on=[each for each in ("snapshot", "id") if each in truth])
            for column in ("score", "edges", "peers"):
                show(stream, f"{name}: {column}", judged["odd"], judged[column])


def cascades(folder):
    """The first 50 posts of each cascade: all that are no rumour, and 20 rumours. Five draws."""
    data, rng = np.load(folder / "static/twitter16_trees.npz"), np.random.default_rng(0)
    sizes, is_rumour = np.diff(data["tree_ptr"]), data["label"] != "non-rumor"
    posts = {"src": data["parent_user"], "dst": data["child_user"], "time": data["delay_min"] * 60}
    posts = pl.DataFrame(posts | {"group": np.arange(len(sizes)).repeat(sizes)})
    posts = posts.filter(pl.col("src") >= 0, pl.int_range(pl.len()).over("group") <= 50)
    found = {}
    for _ in range(5):
        kept = [*np.flatnonzero(~is_rumour), *rng.choice(np.flatnonzero(is_rumour), 20, False)]
        edges = posts.filter(pl.col("group").is_in(kept)).sort("time", maintain_order=True)
        for name in ("ucd", "gepc"):
            findings = run(name, edges, snapshot_events=100_000)[1]
            groups = findings["id"].cast(int)
            found.setdefault(name, []).append((is_rumour[groups], findings["score"]))
        found.setdefault("small cascade", []).append((is_rumour[kept], -sizes[kept]))
    for name, draws in found.items():
        show("twitter16_trees", name, *np.concatenate(draws, axis=1))


def ordinary(folder):
    """Messages, with a sender's day as a group; and ratings."""
    messages = pl.read_parquet(folder / "streams/uci_messages.parquet")
    messages = messages.with_columns(group=pl.format("{} {}", "src", pl.col("time") // 86_400))
    rated = pl.read_parquet(folder / "streams/bitcoin_alpha.parquet").rename(
        {"src": "dst", "dst": "src"}
    )
    for edges, names in (
        (messages, "aane arga aehe deepsphere gdn hagne ucd gepc"),
        (rated, "rev2 fraudeagle"),
    ):
        for name in names.split():
            results, findings = run(name, edges, snapshot_events=500)
            opened = len({alert.id for alert in results.alerts})
            print(
                f"{name}: {opened} incidents; {findings['flagged'].mean():.2%} flagged",
                flush=True,
            )


if __name__ == "__main__":
    for case in (contacts, ratings, sensors, attacks, cascades, ordinary):
        if case.__name__ in (sys.argv[2:] or [case.__name__]):
            case(Path(sys.argv[1]))
