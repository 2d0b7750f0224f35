"""What the tests of window methods share."""

from pkgutil import resolve_name

import numpy as np
import torch
from sklearn.metrics import roc_auc_score

from detectors import EdgeBatch, Labels, NodeBatch, Options
from detectors.windows.contract import Findings, Shape
from detectors.windows.method import Method, Trainer

TYPES = np.array(["item", "device"])


def rich(count=1500, seed=0, users=60):
    """Edges with all that any method needs: types, attributes, vectors, groups and ids."""
    rng, row = np.random.default_rng(seed), np.arange(count)
    src = rng.integers(users, size=count)
    return EdgeBatch.of(
        src,
        src % 7 * 3 + rng.integers(4, size=count),
        row / 10,
        attrs={"rating": rng.integers(1, 6, count), "via": rng.choice(["app", "web"], count)},
        tags={"id": row},
        types=("user", TYPES[rng.integers(2, size=count)]),
        group=row // 120 * 6 + rng.integers(6, size=count),
        vector=rng.normal(size=(count, 3)),
    )


def node_records(count, rows):
    """Records of the first users, one before each of some rows."""
    ids = np.arange(count)
    return NodeBatch.of(ids, attrs={"age": ids * 3.0}, types="user", places=rows)


def labels(stop):
    """Labels of each kind, for items among the first so many of the rich edges."""
    ids = np.arange(12)
    return Labels.joined(
        [
            Labels.of("edges", ids * (stop // 12), ids % 3 == 0),
            Labels.of("nodes", ids, ids % 3 == 0, types="user"),
            Labels.of("groups", ids, ids % 3 == 0),
        ]
    )


def fitted(kind, windows, steps=None, seed=0, **options):
    """A method's driver after so many steps, on some windows in turn. With 0 it is untrained."""
    kind = resolve_name(kind) if isinstance(kind, str) else kind
    trainer, first = Trainer(kind, Options(seed=seed, **options)), windows[0]
    edge_width = first.edge_x.shape[1]
    trainer.prepare(Shape(first.x.shape[1], edge_width, edge_width - 1))
    steps = kind.first_steps if steps is None else steps
    trainer.learn([windows[n % len(windows)] for n in range(steps)], np.random.default_rng(seed))
    return trainer


def auc(trainer, window, odd):
    """How well a driver's scores rank a window's odd items."""
    return roc_auc_score(odd, trainer.score(window, np.random.default_rng(0)).score)


class Loud(Method):
    """The smallest method: a node is as odd as it has distinct targets, less a learned level."""

    first_steps = 2

    def __init__(self, shape, options):

        super().__init__(shape, options)
        self.level = torch.nn.Parameter(torch.zeros(1))

    def loss(self, window, rng):
        return (window.x[:, 2] - self.level).square().mean()

    def score(self, window, rng):
        score = (window.x[:, 2] - self.level).double().numpy()
        return Findings(score + rng.normal(size=len(score)) / 10, {"targets": score})
