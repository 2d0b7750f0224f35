"""GCNSI on spreads simulated over real graphs, beside LPSI alone, degree and chance.

    python -m tests.benchmarks.methods.origins DATA

DATA holds streams/uci_messages.parquet and streams/bitcoin_alpha.parquet. A spread has one source,
drawn evenly, and stops at 10, 30 or 100 nodes. Neither kind comes from GCNSI's own simulator. Only
who is infected is shown. Ties are broken at random.
"""

import argparse
from pathlib import Path

import numpy as np
import polars as pl
import torch

from detectors.methods.origins.gcnsi import Gcnsi, lpsi
from detectors.parts.relations.links import degrees, links
from detectors.windows.window import Window
from tests.support.threads import cascade, infected_window
from tests.support.windows import fitted


def ranks(graph, trainer, kind, count, rng):
    ends, degree = links(graph).numpy(), degrees(graph).numpy()
    spreads = (cascade(rng, ends, (10, 30, 100)[number % 3], kind) for number in range(count))
    for source, infected in filter(None, spreads):
        scores = {
            "gcnsi": trainer.score(infected_window(graph, infected), rng).score,
            "LPSI": lpsi(graph, torch.tensor(infected[:, None] * 2.0 - 1).float())[:, 0].numpy(),
            "high degree": degree,
            "low degree": -degree,
            "chance": degree * 0,
        }
        noise = rng.random(len(degree)) * 1e-9
        for name, score in scores.items():
            yield name, ((score + noise)[infected] >= (score + noise)[source]).sum()


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data", type=Path)
    parser.add_argument("--spreads", type=int, default=300)
    given, rank = parser.parse_args(), pl.col("rank")
    print("| graph | spread | method | spreads | first | in three | mean reciprocal rank |")
    print("|---" * 7 + "|")
    for data in ("uci_messages", "bitcoin_alpha"):
        edges = pl.read_parquet(given.data / "streams" / f"{data}.parquet")["src", "dst"]
        graph = Window.of(np.unique(edges.to_numpy(), return_inverse=True)[1].reshape(-1, 2).T)
        graph = Window.of(links(graph))
        trainer = fitted(Gcnsi, [graph])
        for kind in ("exact", "stepped"):
            rows = ranks(graph, trainer, kind, given.spreads, np.random.default_rng(1))
            found = pl.DataFrame(list(rows), ["name", "rank"], orient="row")
            grades = {"first": rank == 1, "three": rank <= 3, "reciprocal": 1 / rank}
            means = (each.mean().round(3).alias(name) for name, each in grades.items())
            for row in found.group_by("name", maintain_order=True).agg(pl.len(), *means).rows():
                print("|", " | ".join(map(str, (data, kind, *row))), "|", flush=True)


if __name__ == "__main__":
    main()
