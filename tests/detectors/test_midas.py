from collections import Counter

import numpy as np
import pytest

from detectors import EdgeBatch, Options, create


def by_the_papers(name, edges):
    """Exact counts, and a sweep of all of them at every tick."""
    current, total, last_score = Counter(), Counter(), Counter()
    now = 1
    for src, dst, tick in edges:
        if tick > now:
            for key in current:
                if name == "midas-f":
                    total[key] += current[key] if last_score[key] < 1000 else total[key] / (now - 1)
                current[key] *= 0 if name == "midas" else 0.5
            now = tick
        keys = [(src, dst)] if name == "midas" else [(src, dst), (src, None), (None, dst)]
        for key in keys:
            current[key] += 1
            total[key] += name != "midas-f"
            a, s, t = current[key], total[key], now
            if t == 1 or not s:
                last_score[key] = 0
            elif name == "midas-f":
                last_score[key] = (a + s - a * t) ** 2 / (s * (t - 1))
            else:
                last_score[key] = (a - s / t) ** 2 * t**2 / (s * (t - 1))
        yield max(last_score[key] for key in keys)


@pytest.mark.parametrize("name", ["midas", "midas-r", "midas-f"])
def test_lazy_sketches_give_the_papers_scores(name):
    rng = np.random.default_rng(0)
    edges = []
    for tick in range(1, 200):
        edges += [(*rng.integers(4, size=2), tick) for _ in range(rng.integers(1, 4))]
        edges += [(0, 1, tick)] * 150 * (tick in (80, 81, 120))
    expected = list(by_the_papers(name, edges))
    scores = create(name, Options(snapshot_s=1)).score_and_learn(EdgeBatch.of(*np.array(edges).T))
    assert max(expected) > 1000
    assert scores == pytest.approx(expected, rel=1e-6, abs=1e-6)
