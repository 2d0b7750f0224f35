"""The graphs that typed methods pass messages on."""

import numpy as np
import pytest
import torch

from detectors import Options
from detectors.errors import InvalidOptionError
from detectors.graph.batch import type_keys
from detectors.parts.relations.meta_paths import meta_paths, metagraphs
from detectors.parts.relations.nearest import nearest
from detectors.parts.relations.typed import relations
from detectors.windows.window import Window

BOTH = ("user-device-user&user-card-user",)


def accounts(devices, cards):
    """Each user has the device and the card of these numbers."""
    users = np.arange(count := len(devices))
    return Window.of(
        [np.tile(users, 2), np.concatenate([np.add(devices, count), np.add(cards, 2 * count)])],
        x=np.ones((3 * count, 1)),
        node_type=np.repeat([0, 1, 2], count),
        edge_type=np.repeat([0, 1], count),
        type_keys=type_keys(["user", "device", "card"], 3),
    )


def pairs(found):
    return [
        set(zip(each.node.tolist(), each.peer.tolist(), strict=True)) for each in found.values()
    ]


@pytest.mark.parametrize(
    ("given", "message"),
    [
        (("user",), "2 to 5 node types joined by hyphens.*'user'"),
        (("user--user",), "joined by hyphens"),
        (("a-b&",), "joined by hyphens"),
        (("a-b-a-b-a-b",), "2 to 5"),
        ((-1.5e-9,), "joined by hyphens"),
        (("a-b-a&a-b",), "must share their first type and their last"),
        ("a-b", "must be a list"),
        (("a-b",) * 17, "may hold 16 paths, but holds 17"),
    ],
)
def test_malformed_meta_paths_are_refused_with_the_options(given, message):
    with pytest.raises(InvalidOptionError, match=message):
        Options(meta_paths=given)


def test_a_metagraph_holds_where_all_its_paths_do():
    window = accounts([0, 0, 1, 1], [0, 0, 0, 1])
    by_device, by_card = pairs(meta_paths(window, BOTH))
    assert by_device == {(0, 1), (1, 0), (2, 3), (3, 2)}
    assert by_card == {(a, b) for a in range(3) for b in range(3) if a != b}
    assert pairs(metagraphs(window, BOTH)) == [by_device & by_card]
    assert by_device & by_card in pairs(metagraphs(window, ()))


def test_a_hub_gives_few_neighbours_yet_hides_no_metagraph():
    window = accounts(np.zeros(2000, int), np.arange(2000) // 2)
    assert meta_paths(window, BOTH)[0].sizes.max() == 8
    assert relations(window)[1].peer.tolist() == list(range(1968, 2000))
    assert pairs(metagraphs(window, BOTH)) == [{(user, user ^ 1) for user in range(2000)}]


def test_a_graph_without_types_has_paths_by_direction():
    window = Window.of([[0, 1, 1], [2, 2, 1]], type_keys=[0])
    assert pairs(meta_paths(window, BOTH)) == [{(0, 2), (1, 2)}, {(2, 0), (2, 1)}, {(0, 1), (1, 0)}]


def test_a_path_through_an_unknown_type_is_left_out_with_a_warning(caplog):
    for _ in range(2):
        assert list(meta_paths(accounts([0], [0]), ("user-devcie", "user-card"))) == [1]
    assert caplog.text.count("through devcie are left out") == 1


def test_nearest_rows_are_mostly_the_true_ones():
    rows = torch.from_numpy(np.random.default_rng(0).normal(size=(1501, 3)))
    found = nearest(rows, 3)
    true = torch.cdist(rows, rows).topk(4, largest=False).indices[:, 1:]
    assert found.sizes.min() >= 2
    assert (true[found.node] == found.peer[:, None]).any(1).float().mean() > 0.8
