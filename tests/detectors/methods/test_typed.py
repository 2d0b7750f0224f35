"""Each typed method beats its twin that lacks the mechanism, on items that had no label."""

from dataclasses import replace

import numpy as np
import polars as pl
import pytest
import torch
from sklearn.metrics import roc_auc_score

from detectors import Labels, Options, Pipeline, Results, create
from detectors.methods.typed.aa_hgnn import AaHgnn
from detectors.methods.typed.care_gnn import CareGnn
from detectors.methods.typed.gas import Gas
from detectors.methods.typed.gcn_mrf import GcnMrf
from detectors.methods.typed.gem import Gem
from detectors.methods.typed.graphrfi import GraphRfi
from detectors.methods.typed.hacud import Hacud
from detectors.methods.typed.hmgnn import Hmgnn
from detectors.methods.typed.mahinder import Mahinder
from detectors.methods.typed.mhgnn import MHgnn
from detectors.methods.typed.semignn import SemiGnn
from tests.support import typed
from tests.support.windows import fitted, rich

STEPS = 60


def reconfigured(kind, **changes):
    class Twin(kind):
        def __init__(self, shape, options):
            super().__init__(shape, options)
            vars(self).update(changes)

    return Twin


class Timeless(Gem):
    def forward(self, window):
        return super().forward(window.derived(at_once))


def at_once(window):
    return replace(window, time=window.time * 0)


class NoHypernodes(Hmgnn):
    def from_hypernodes(self, window, h, layer):
        return h


class NoErrors(GraphRfi):
    def forest(self, z):
        return super().forest(torch.nn.functional.pad(z[:, :-2], (0, 2)))


class LabelsAlone(SemiGnn):
    def graph_loss(self, z, window, rng):
        return 0


class Unordered(Mahinder):
    def read(self, sequences):
        return self.elements.padded(sequences)


class Trusting(CareGnn):
    def closest(self, relation, distance, share):
        return super().closest(relation, distance, 1)


BOTH = ("user-device-user&user-card-user",)
# The method, its twin, the graph, how many items have a label, and the meta-paths.
CASES = {
    "gem spreads over devices": (Gem, reconfigured(Gem, hops=0), typed.night_shifts, 150, ()),
    "gem counts by time": (Gem, Timeless, typed.night_shifts, 150, ()),
    "gas links like texts": (Gas, reconfigured(Gas, text_width=0), typed.campaigns, 30, ()),
    "hmgnn has hypernodes": (Hmgnn, NoHypernodes, typed.invitations, 100, ()),
    "gcn-mrf has a field": (GcnMrf, reconfigured(GcnMrf, rounds=0), typed.follows, 100, ()),
    "graphrfi reads its errors": (GraphRfi, NoErrors, typed.contrary_ratings, 40, ()),
    "hacud follows meta-paths": (
        *(Hacud, reconfigured(Hacud, given=("user-device", "user-card"))),
        *(typed.shared_devices, 100, ()),
    ),
    "semignn learns from walks": (SemiGnn, LabelsAlone, typed.communities, 30, ()),
    "mahinder reads in order": (Mahinder, Unordered, typed.relays, 100, ("user-agent-shop",)),
    "mhgnn joins paths": (
        *(MHgnn, reconfigured(MHgnn, given=tuple(BOTH[0].split("&")))),
        *(typed.partners, 100, BOTH),
    ),
    "care-gnn filters peers": (CareGnn, Trusting, typed.camouflage, 100, ()),
}


def findings(kind, window, odd, taught, seed, **options):
    y = torch.full((len(window.item_keys(kind.flags)),), torch.nan)
    y[taught] = torch.from_numpy(odd[taught]).float()
    trainer = fitted(kind, [replace(window, y=y)], STEPS, seed, **options)
    return trainer.score(window, np.random.default_rng(0))


def graded(found, odd, taught):
    return roc_auc_score(np.delete(odd, taught), np.delete(found.score[: len(odd)], taught))


def some(odd, count, rng):
    """As many odd items as normal ones."""
    return np.concatenate(
        [rng.permutation(np.flatnonzero(each))[: count // 2] for each in (odd, ~odd)]
    )


def compared(case, seed):
    *kinds, graph, count, meta_paths = CASES[case]
    window, odd = graph(rng := np.random.default_rng(seed))
    taught = some(odd, count, rng)
    found = (findings(kind, window, odd, taught, seed, meta_paths=meta_paths) for kind in kinds)
    return [graded(each, odd, taught) for each in found]


@pytest.mark.parametrize("case", CASES)
def test_the_mechanism_matters(case):
    own, twin = compared(case, seed=0)
    assert own > max(0.75, twin + 0.07)


def queried(seed):
    """With labels of the common scheme only, the AUC after 3 more: the selector's, or any."""
    window, odd = typed.two_schemes(rng := np.random.default_rng(seed))
    taught = np.concatenate([typed.USER[:200:20], rng.choice(np.flatnonzero(~odd), 10, False)])
    query, rest = (
        findings(AaHgnn, window, odd, taught, seed).parts["query"],
        np.delete(typed.USER, taught),
    )
    asked = rest[np.argsort(-query[rest])], *(rng.permutation(rest) for _ in range(3))
    more = [np.append(taught, each[:3]) for each in asked]
    return [
        graded(findings(AaHgnn, window, odd, each, seed), odd, np.concatenate(more))
        for each in more
    ]


def test_the_selector_asks_about_a_scheme_that_has_no_label():
    chosen, *by_chance = queried(seed=0)
    assert chosen > max(0.95, np.mean(by_chance) + 0.1)


def test_positive_labels_alone_will_do():
    window, odd = typed.shared_devices(np.random.default_rng(0))
    taught = np.flatnonzero(odd)[:40]
    assert graded(findings(Hacud, window, odd, taught, 0), odd, taught) > 0.8


@pytest.mark.parametrize(("name", "part"), [("aa-hgnn", "query"), ("graphrfi", "rating_error")])
def test_parts_go_out_with_the_findings(name, part, monkeypatch):
    detector, edges = create(name, Options(snapshot_events=100)), rich(300)
    monkeypatch.setattr(detector.detector.kind, "first_steps", 2)
    (pipeline := Pipeline(detector)).process(edges[:150])
    pipeline.teach(Labels.of("nodes", [1, 2, 3], [1, 1, 0], types="user"))
    found = pl.concat(Results.joined([pipeline.process(edges[150:]), pipeline.finish()]).findings)
    assert found[part].is_finite().all()
    assert found[part].n_unique() > 10
