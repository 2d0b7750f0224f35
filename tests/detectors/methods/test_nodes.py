"""The label-free node methods, and the parts that spare them a dense matrix."""

import numpy as np
import pytest
import torch
from sklearn.metrics import roc_auc_score

from detectors import CATALOGUE, EdgeBatch, Options, Pipeline, create
from detectors.parts.encoders.gcn import Convolution, GCNConv
from detectors.parts.encoders.mlp import mlp
from detectors.parts.objectives.adversarial import adversarial_loss
from detectors.parts.objectives.contrast import subgraphs
from detectors.parts.objectives.mixture import Mixture
from detectors.parts.objectives.residuals import Decoder, adjacency_errors
from detectors.parts.objectives.structure import non_links
from detectors.parts.relations.links import adjacency, averaging, degrees, links, propagate
from detectors.windows.window import Window
from tests.support.communities import OWN_KIND, planted
from tests.support.windows import auc, fitted

SMALL = planted("stray", nodes=60)[0]
DENSE = torch.zeros(60, 60).index_put(tuple(links(SMALL)), torch.tensor(1.0))


@pytest.mark.parametrize("name", OWN_KIND)
def test_planted_nodes_are_found_by_training_and_not_by_degree(name):
    (window, odd), target = planted(OWN_KIND[name]), CATALOGUE[name].target
    trained, untrained = (auc(fitted(target, [window], n), window, odd) for n in (None, 0))
    assert trained > max(0.8, untrained + 0.15, roc_auc_score(odd, degrees(window)) + 0.15)


@pytest.mark.parametrize("name", OWN_KIND)
def test_the_unit_of_the_features_does_not_matter(name):
    rescaled = Window.of(SMALL.edge_index, x=SMALL.x / 1024)
    trainer = fitted(CATALOGUE[name].target, [SMALL], 2)
    scores = [trainer.score(each, np.random.default_rng(0)).score for each in (SMALL, rescaled)]
    assert np.allclose(*scores, atol=1e-3)


def test_a_scanner_among_bare_edges_is_the_one_incident():
    src, dst = np.random.default_rng(0).integers(400, size=(2, 6000))
    src[5000::5] = -1
    pipeline = Pipeline(create("dominant", Options(snapshot_events=1000)))
    assert not pipeline.process(EdgeBatch.of(src, dst, np.arange(6000))).alerts
    assert {alert.nodes[0].id for alert in pipeline.finish().alerts} == {"-1"}


def test_errors_equal_those_of_the_dense_reconstruction():
    z, decoder = SMALL.x[:, :5], Decoder(5, 24)
    assert adjacency_errors(z, SMALL).allclose((DENSE - z @ z.T).square().sum(1), atol=1e-4)
    assert decoder(z, SMALL.x).allclose((SMALL.x - z @ decoder.basis.T).square().sum(1), atol=1e-4)


def test_propagation_has_the_gradient_of_a_dense_product():
    x, mean = SMALL.x.clone().requires_grad_(), averaging(SMALL)
    outputs = propagate(mean, x), DENSE / DENSE.sum(1, keepdim=True) @ x
    ours, dense = (torch.autograd.grad(each.square().sum(), x)[0] for each in outputs)
    assert ours.allclose(dense, atol=1e-5)


@pytest.mark.parametrize("width", [4, 40])
def test_the_convolution_is_torch_geometrics(width):
    ours, theirs = Convolution(24, width), GCNConv(24, width)
    theirs.load_state_dict(ours.state_dict())
    assert ours(SMALL.x, adjacency(SMALL)).allclose(theirs(SMALL.x, links(SMALL)), atol=1e-5)


def test_non_links_are_none_and_a_subgraph_hides_its_target():
    rng = np.random.default_rng(0)
    src, dst = non_links(SMALL, links(SMALL)[0], rng)
    assert len(src) > 300
    assert not (DENSE + torch.eye(60))[src, dst].any()
    nodes, weights = subgraphs(SMALL, rng)
    assert DENSE[nodes[:, 0], nodes[:, 1]].all()
    assert not weights.mT[nodes == nodes[:, :1]].any()


def test_one_components_energy_is_the_gaussians():
    z, mixture = SMALL.x[:, :3], Mixture(3, 1, pace=1)
    mixture.loss(z)
    gaussian = torch.distributions.MultivariateNormal(z.mean(0), z.T.cov(correction=0))
    assert (mixture(z) + gaussian.log_prob(z)).std() < 0.05


def test_each_side_of_the_game_learns_only_its_own_part():
    critic, real, fake = mlp(24, 1), SMALL.x[:30], SMALL.x[30:].clone().requires_grad_()
    weight = critic[0].weight
    both = torch.autograd.grad(adversarial_loss(critic, real, fake), (weight, fake))
    [alone] = torch.autograd.grad(adversarial_loss(critic, real, fake.detach()), weight)
    assert both[0].allclose(alone)
    assert (critic(fake - both[1]) > critic(fake)).all()
