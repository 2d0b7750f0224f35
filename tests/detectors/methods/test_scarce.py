"""Each method for few or noisy labels gains by its mechanism, on items that had no label."""

from dataclasses import replace

import numpy as np
import pytest
import torch

from detectors.methods.scarce.gal import Gal
from detectors.methods.scarce.meta_gdn import MetaGdn
from detectors.methods.scarce.noise_cleaner import NoiseCleaner
from tests.support.threads import odd_in_part, shifted_nodes
from tests.support.windows import auc, fitted


class Unadapted(MetaGdn):
    inner_steps = 0


class NoMargin(Gal):
    def margin_loss(self, codes, is_odd, rng):
        return 0


class Uncleaned(NoiseCleaner):
    def cleaned(self, x, present, y, noisy):
        return y.expand_as(noisy), 0


def labelled(window, odd, count):
    """With labels on only the first few odd nodes."""
    return replace(
        window, y=torch.tensor(np.where(odd & (odd.cumsum() <= count), 1, np.nan)).float()
    )


def drifting(kind, seed):
    """What is odd differs from window to window, and the last one has five labels."""
    rng = np.random.default_rng(seed)
    shifts = 3 * np.eye(8)[np.arange(8) % 4] * np.where(np.arange(8) < 4, 1, -1)[:, None]
    windows = [labelled(*shifted_nodes(rng, each, number=n), 5) for n, each in enumerate(shifts)]
    # Here what was odd in earlier windows has become common.
    window, odd = shifted_nodes(rng, shifts[-1])
    window.x[~odd] += torch.tensor(shifts[rng.integers(7, size=(~odd).sum())]).float()
    return auc(fitted(kind, windows, 160, seed), window, odd)


def hinted(kind, seed):
    """Two odd nodes have labels, and an edge detector has flagged half, and some others."""
    rng, shift = np.random.default_rng(seed), np.full(32, 0.7)
    window, odd = shifted_nodes(rng, shift, 1000)
    flagged = (rng.random(len(odd)) < np.where(odd, 0.5, 0.02))[window.edge_index[0]]
    lesson = replace(labelled(window, odd, 2), flagged=torch.tensor(flagged))
    return auc(fitted(kind, [lesson], 100, seed), *shifted_nodes(rng, shift))


def sharpened(kind, seed):
    """The F1 of the events that are named in odd groups."""
    rng, odd = np.random.default_rng(seed), np.arange(100) % 2 == 0
    lesson = replace(odd_in_part(rng, odd)[0], y=torch.tensor(odd).float())
    window, inside = odd_in_part(rng, odd)
    related = fitted(kind, [lesson], None, seed).score(window, rng).related[odd]
    named = related[related >= 0]
    return 2 * inside[named].sum() / (len(named) + inside.sum())


CASES = [
    (MetaGdn, Unadapted, drifting),
    (Gal, NoMargin, hinted),
    (NoiseCleaner, Uncleaned, sharpened),
]


@pytest.mark.parametrize(("kind", "twin", "graded"), CASES)
def test_the_mechanism_matters(kind, twin, graded):
    assert graded(kind, 0) > max(0.7, graded(twin, 0) + 0.08)
