"""The peer of the node methods: PyGOD 1.1 at its defaults, seeded, on one thread.

It runs in an environment of its own, with `pygod` and `torch-sparse`. It fits one method to a
graph and prints a line of JSON. Memory is the process's peak, before and after fitting.
"""

import argparse
import json
import resource
import time
from pathlib import Path

import numpy as np
import torch
from pygod.detector import DOMINANT, DONE, GAAN, OCGNN, AdONE, CoLA
from sklearn.metrics import roc_auc_score
from torch_geometric import seed_everything
from torch_geometric.data import Data

METHODS = {kind.__name__.lower(): kind for kind in (DOMINANT, CoLA, GAAN, DONE, AdONE, OCGNN)}


def peak_mb():
    return round(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024)


parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("method", choices=METHODS)
parser.add_argument("data", type=Path, help="an .npz file of x, edge_index and y")
parser.add_argument("epochs", type=int, nargs="?", default=100)
parser.add_argument("--seed", type=int, default=0)
given = parser.parse_args()

torch.set_num_threads(1)
seed_everything(given.seed)
arrays = np.load(given.data)
graph = Data(torch.from_numpy(arrays["x"]), torch.from_numpy(arrays["edge_index"]).long())
if given.method == "gaan":  # it fails on a repeated edge
    graph = graph.coalesce()
detector = METHODS[given.method](epoch=given.epochs)
before_mb, began = peak_mb(), time.process_time()
detector.fit(graph)
cpu_s, after_mb = time.process_time() - began, peak_mb()
result = {"method": given.method, "data": given.data.stem, "epochs": given.epochs}
result |= {
    "seed": given.seed,
    "auc": round(roc_auc_score(arrays["y"], detector.decision_score_), 4),
}
print(json.dumps(result | {"cpu_s": round(cpu_s, 2), "before_mb": before_mb, "after_mb": after_mb}))
