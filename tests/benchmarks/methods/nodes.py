"""The label-free node methods on the BOND graphs (Liu et al., 2022), beside degree and PyGOD.

Features take the way of node records: books has separate attributes, and the others a vector.
Each fit has a process of its own, and `added MB` is how far it raises that process's peak.
"""

import argparse
import json
import multiprocessing
import resource
import subprocess
import time
from pathlib import Path
from pkgutil import resolve_name

import numpy as np
import torch
from sklearn.metrics import roc_auc_score

from detectors import CATALOGUE
from detectors.parts.relations.links import degrees
from detectors.windows.columns import Columns
from detectors.windows.window import Window
from tests.support.communities import OWN_KIND
from tests.support.windows import fitted

GRAPHS = "inj_cora", "inj_amazon", "books", "reddit"
IN_PYGOD = "dominant", "done", "adone", "ocgnn", "gaan", "cola"


def peak_mb():
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024


def as_records(graph, x):
    if graph != "books":
        return Columns(vector_width=x.shape[1]).scale(x)
    values = {str(at): (each, None) for at, each in enumerate(x.T)}
    columns = Columns(dict.fromkeys(values, True))
    return columns.scale(columns.encode(len(x), values, None))


def fit(name, window, odd, seed, steps):
    before_mb, began = peak_mb(), time.process_time()
    trainer = fitted(CATALOGUE[name].target, [window], steps, seed)
    score = trainer.score(window, np.random.default_rng(seed)).score
    cpu_s, after_mb = time.process_time() - began, peak_mb()
    auc = roc_auc_score(odd, np.nan_to_num(score))  # no finding ranks as the median
    return {"auc": auc, "cpu_s": cpu_s, "before_mb": before_mb, "after_mb": after_mb}


def apart(*arguments):
    """Fit in a fork, which inherits the window without a copy."""
    context = multiprocessing.get_context("fork")
    results = context.SimpleQueue()
    process = context.Process(target=lambda: results.put(fit(*arguments)))
    process.start()
    process.join()
    assert process.exitcode == 0
    return results.get()


def peer(given, name, path):
    if given.peer_lines:
        runs = map(json.loads, given.peer_lines.read_text().splitlines())
        return next((r for r in runs if (r["method"], r["data"]) == (name, path.stem)), None)
    if given.peer_python and name in IN_PYGOD:
        script = Path(__file__).parents[1] / "pygod_peer.py"
        command = given.peer_python, script, name, path, str(given.peer_epochs)
        return json.loads(subprocess.check_output(command).splitlines()[-1])
    return None


def described(run):
    cpu_s, added_mb = (
        run["cpu_s"] * 100 / run.get("epochs", 100),
        run["after_mb"] - run["before_mb"],
    )
    return f"AUC {run['auc']:.3f} {cpu_s:7.1f} CPU-s {added_mb:5.0f} added MB"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="holds pygod_NAME.npz")
    parser.add_argument("--methods", nargs="+", default=list(OWN_KIND))
    parser.add_argument("--graphs", nargs="+", default=GRAPHS)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--steps", type=int, help="training steps, if not each method's own")
    parser.add_argument("--peer-python", help="an interpreter that has PyGOD, to run it now")
    parser.add_argument("--peer-epochs", type=int, default=100, help="times are scaled to 100")
    parser.add_argument("--peer-lines", type=Path, help="the saved output of pygod_peer.py")
    given = parser.parse_args()
    torch.set_num_threads(1)  # a fork of a process with OpenMP threads hangs
    for name in given.methods:
        resolve_name(CATALOGUE[name].target)
    for graph in given.graphs:
        arrays = np.load(path := given.folder / f"pygod_{graph}.npz")
        window, odd = Window.of(arrays["edge_index"], x=as_records(graph, arrays["x"])), arrays["y"]
        # A copy of the window, so that no fit finds its links ready.
        by_degree = roc_auc_score(odd, degrees(Window.of(window.edge_index, x=window.x)))
        print(f"{graph:10} {'degree':8} AUC {by_degree:.3f}; the peak so far is {peak_mb():.0f} MB")
        for name in given.methods:
            line = described(apart(name, window, odd, given.seed, given.steps))
            if run := peer(given, name, path):
                line += f"   PyGOD, {run['epochs']} epochs: {described(run)}"
            print(f"{graph:10} {name:8} {line}", flush=True)


if __name__ == "__main__":
    main()
