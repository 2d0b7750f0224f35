"""Each thread method finds what its mechanism is for, in threads that it has not seen."""

from dataclasses import replace

import numpy as np
import pytest
import torch

from detectors.methods.threads.bi_gcn import BiGcn
from detectors.methods.threads.gcan import Gcan
from detectors.methods.threads.tgbully import TgBully
from detectors.methods.threads.tpc_gcn import TpcGcn
from detectors.parts.relations.trees import posts
from detectors.windows.window import Window
from tests.support import threads
from tests.support.windows import auc, fitted


class Undirected(BiGcn):
    @staticmethod
    def directions(replies):
        return (torch.cat([replies, replies.flip(0)], dim=1),) * 2


class Unlinked(Gcan):
    def likeness(self, profiles):
        return torch.eye(profiles.shape[1]).expand(len(profiles), -1, -1)


class NoTopics(TpcGcn):
    @staticmethod
    def topics(window):
        return torch.arange(window.num_groups)


class Timeless(TgBully):
    def weights(self, comments, apart):
        return super().weights(comments, apart * 0)


CASES = [
    (BiGcn, Undirected, threads.denied, 80),
    (Gcan, Unlinked, threads.shared_by_lookalikes, 60),
    (TpcGcn, NoTopics, threads.off_topic, 80),
    (TgBully, Timeless, threads.piled_on, 150),
]


def graded(kind, generate, steps, seed):
    rng = np.random.default_rng(seed)
    taught, odd = rng.random((2, 300)) < 0.25
    lesson = replace(generate(rng, taught), y=torch.tensor(taught).float())
    return auc(fitted(kind, [lesson], steps, seed), generate(rng, odd), odd)


@pytest.mark.parametrize(("kind", "twin", "generate", "steps"), CASES)
def test_the_mechanism_matters(kind, twin, generate, steps):
    assert graded(kind, generate, steps, 0) > max(0.85, graded(twin, generate, steps, 0) + 0.1)


@pytest.mark.parametrize("way", [1, -1])
def test_a_reply_hangs_from_the_latest_post_of_its_own_thread_or_else_from_the_root(way):
    answered, author = [0, 0, 1, 1, 2, 1, 9, 0], [0, 1, 2, 3, 1, 4, 5, 1]
    tree = posts(Window.of([answered, author][::way], group=[0, 0, 0, 1, 0, 0, 0, -1]))
    assert tree.author.tolist() == [0, 1, 1, 2, 3, 1, 4, 5]
    assert tree.parent.tolist() == [0, 1, 0, 2, 1, 3, 5, 0]
