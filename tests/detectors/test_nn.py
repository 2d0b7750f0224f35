"""A network on arrays is the network that torch trains."""

import numpy as np
import pytest
import torch
from torch.testing import assert_close

from detectors.features import counts, memory
from detectors.graph.snapshots import Snapshot
from detectors.methods.oddgraph import shipped_network
from detectors.nn.dense import EXP, NOTHING, RELU, SIGMOID, TANH, dense


def normal(*shape):
    return np.random.default_rng(shape).standard_normal(shape, np.float32)


@pytest.mark.parametrize("outputs", [8, 32])
@pytest.mark.parametrize("then", [NOTHING, RELU, SIGMOID, TANH, EXP])
def test_a_layer_matches_torchs_and_ignores_the_other_rows(outputs, then):
    rows, weight, bias = normal(15, 5), normal(5, outputs), normal(outputs)
    rows[0] *= 1 if then == EXP else 300
    found = dense(rows, weight, bias, then)
    expected = dense(*map(torch.from_numpy, (rows, weight, bias)), then)
    assert_close(torch.from_numpy(found), expected, rtol=1e-4, atol=1e-4)
    assert np.array_equal(found, np.vstack([dense(row[None], weight, bias, then) for row in rows]))


def test_node_states_match_those_through_torch_geometric():
    states = shipped_network().states
    snapshot = Snapshot.of(
        np.vstack([np.random.default_rng(0).integers(40, size=(200, 2)), [99, 99]])
    )
    nodes = len(snapshot.slots)
    given = normal(nodes, counts.NODE_COUNTS), normal(memory.WINDOW, nodes, memory.STATE_WIDTH)
    expected = states(*map(torch.from_numpy, (*given, snapshot.edge_index, snapshot.edge_weight)))
    found = states.advancer()(snapshot, *given)
    assert_close(torch.from_numpy(found), expected.detach(), rtol=1e-4, atol=1e-4)


def test_the_head_reads_as_it_is_trained():
    head = shipped_network().head
    features = head.centre + head.spread * torch.from_numpy(normal(50, memory.WIDTH))
    expected = head(features).detach()
    found = head.reader()(features.numpy())[:, : expected.shape[1]]
    assert_close(torch.from_numpy(found), expected, rtol=1e-3, atol=1e-3)
