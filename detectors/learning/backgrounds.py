"""Generated ordinary traffic of many shapes, for pretraining.

One process makes them all. Its habits are drawn anew for each stream, so that it gives chat and
mail, ratings, edits, payments, flow logs, polling machines, and things in between.
"""

from typing import NamedTuple

import numpy as np

from detectors.compiled import Doubles, Ints, kernel

_REMEMBERED = 64


class Habits(NamedTuple):
    """How a stream's nodes behave. Most are probabilities."""

    sources: int  # in a two-sided graph, the nodes below this send and the others receive
    two_sided: bool
    reply: float  # an edge answers a recent one
    reply_lag: float
    session: float  # a recent source acts again
    session_lag: float
    same_target: float  # and does so towards the same target
    woken: float  # a recent target acts
    repeat: float  # the target is an earlier contact
    recency: float
    friend: float  # or else is found by a short walk
    trending: float  # or else is a recent target of anyone
    trend_lag: float
    local: float  # or else is in the source's community
    group: float  # one event has several targets
    group_tail: float
    burst: float  # a pair repeats at once
    burst_tail: float


def background(rng: np.random.Generator, edges: int) -> tuple[Ints, Doubles]:
    """Draw a stream of up to ``edges`` edges: their ``(edges, 2)`` nodes, and their times."""

    def between(low: float, high: float) -> float:
        return float(np.exp(rng.uniform(np.log(low), np.log(high))))

    def sometimes(chance: float, low: float, high: float) -> float:
        return between(low, high) * float(rng.random() < chance)

    nodes = int(between(40, 600) if rng.random() < 0.15 else between(600, max(edges / 1.5, 700)))
    two_sided = bool(rng.random() < 0.35)
    habits = Habits(
        sources=int(nodes * rng.uniform(0.3, 0.95)) if two_sided else nodes,
        two_sided=two_sided,
        reply=0.0 if two_sided else sometimes(0.8, 0.02, 0.45),
        reply_lag=between(1.5, 100),
        session=rng.uniform(0.1, 0.9) * float(rng.random() < 0.9),
        session_lag=between(2, 300),
        same_target=rng.uniform(0, 0.95) * float(rng.random() < 0.7),
        woken=0.0 if two_sided else sometimes(0.6, 0.02, 0.3),
        repeat=1 - between(0.005, 1),
        recency=between(2, _REMEMBERED),
        friend=rng.uniform(0, 0.8),
        trending=rng.uniform(0, 0.7) * float(rng.random() < 0.7),
        trend_lag=between(20, 3000),
        local=rng.uniform(0, 0.95),
        group=sometimes(0.45, 0.01, 0.3),
        group_tail=rng.uniform(1.2, 2.5),
        burst=sometimes(0.3, 0.02, 0.6),
        burst_tail=rng.uniform(1.3, 2.5),
    )
    born = (
        rng.uniform(-1, 1, nodes)
        if rng.random() < 0.3
        else rng.random(nodes) ** between(0.7, 3) - 0.03
    )
    life = np.exp(rng.normal(np.log(between(0.03, 10)), 1.2, nodes))
    activity = rng.lognormal(0, rng.uniform(0.6, 2.2), nodes)
    appeal = activity ** rng.uniform(0, 1) * rng.lognormal(0, rng.uniform(0.3, 1.8), nodes)
    community = rng.integers(max(int(nodes / between(8, 400)), 2), size=nodes)
    restless = rng.lognormal(0, rng.uniform(0.2, 1.3), (2, nodes))
    traits = born, life, activity, appeal, community, restless
    ends, together = _simulate(habits, traits, edges, int(rng.integers(2**31)))
    if rng.random() < 0.15 and nodes > 600:  # as with ratings: each pair only once
        pairs = np.sort(ends, axis=1) if rng.random() < 0.5 else ends
        first = np.sort(np.unique(pairs[:, 0] * nodes + pairs[:, 1], return_index=True)[1])
        ends, together = ends[first], together[first]

    gaps = rng.gamma(between(0.2, 1.5), size=len(ends)) * np.where(
        together, sometimes(0.3, 0.01, 0.5), 1
    )
    day, drift = between(100, 30_000), np.cumsum(rng.normal(0, between(1e-3, 1e-2), len(ends)))
    night = np.cos(np.pi * np.arange(len(ends)) / day) ** 200 * between(1, 100) * rng.integers(2)
    time = np.cumsum(gaps * (1 + night) * np.exp(drift.clip(-3, 3)))
    time *= len(ends) / time[-1]
    if rng.random() < 0.2:  # as with flow logs: written late, and so out of order
        order = np.argsort(time + rng.exponential(between(3, 300), len(time)))
        ends, time = ends[order], time[order]
    resolution = between(1, 200) if rng.random() < 0.35 else 1e-3
    return ends, np.floor(time / resolution) * resolution


@kernel
def _lately(count: int, lag: float) -> int:
    """One of the last ``count`` places, by a heavy-tailed distance back."""
    return count - 1 - int(lag * (np.random.random() ** -0.7 - 1)) % count


@kernel
def _draw(cumulative: Doubles, start: int, stop: int) -> int:
    low = cumulative[start - 1] if start else 0.0
    point = low + np.random.random() * (cumulative[stop - 1] - low)
    return min(max(np.searchsorted(cumulative, point), start), stop - 1)


@kernel
def _contact(contacts: Ints, met: Ints, node: int, recency: float) -> int:
    if not met[node]:
        return -1
    back = _lately(min(met[node], _REMEMBERED), recency) - min(met[node], _REMEMBERED)
    return int(contacts[node, (met[node] + back) % _REMEMBERED])


@kernel
def _simulate(
    habits: Habits,
    traits: tuple[Doubles, Doubles, Doubles, Doubles, Ints, Doubles],
    edges: int,
    seed: int,
) -> tuple[Ints, np.ndarray]:
    np.random.seed(seed)
    chance = np.random.random
    born, life, activity, appeal, community, (lingers, explores) = traits
    nodes = len(born)
    sends = np.arange(nodes) < habits.sources
    receives = ~sends if habits.two_sided else sends
    by_community = np.argsort(community)
    bounds = np.searchsorted(community[by_community], np.arange(community.max() + 2))
    contacts, met = np.zeros((nodes, _REMEMBERED), np.int64), np.zeros(nodes, np.int64)
    ends, together = np.zeros((edges, 2), np.int64), np.zeros(edges, np.bool_)
    count = refresh = 0
    senders = receivers = activity
    while count < edges:
        if count >= refresh:
            age, refresh = count / edges - born, count + edges // 200
            alive = (age >= 0) / (1 + (age / life) ** 2) + 1e-9
            senders = np.cumsum(activity * alive * sends)
            receivers = np.cumsum((appeal * alive * receives)[by_community])
        src, dst = _draw(senders, 0, nodes), -1
        if count and chance() < habits.reply:
            dst, src = ends[_lately(count, habits.reply_lag)]
        elif count and chance() < habits.woken:
            src = ends[_lately(count, 3 * habits.session_lag), 1]
        elif count:
            last, target = ends[_lately(count, habits.session_lag / lingers[src])]
            if chance() < habits.session ** (1 / lingers[last]):
                src, dst = last, target if chance() < habits.same_target ** explores[last] else -1
        targets = 1 + (chance() < habits.group) * min(
            int(chance() ** (-1 / habits.group_tail) * 1.5), 80
        )
        first = count
        for _ in range(targets):
            if dst < 0 and chance() < habits.repeat ** explores[src] * (1 - 0.6 / (1 + met[src])):
                dst = _contact(contacts, met, src, habits.recency * targets)
            if dst < 0 and chance() < habits.friend:
                dst = src
                for _ in range(3 if habits.two_sided else 2):
                    dst = _contact(contacts, met, dst, habits.recency) if dst >= 0 else -1
            if dst < 0 and count and chance() < habits.trending:
                side = 1 if habits.two_sided or chance() < 0.5 else 0
                dst = ends[_lately(count, habits.trend_lag), side]
            if dst < 0 and chance() < habits.local:
                dst = by_community[
                    _draw(receivers, bounds[community[src]], bounds[community[src] + 1])
                ]
            if dst < 0 or dst == src or not receives[dst]:
                dst = by_community[_draw(receivers, 0, nodes)]
            for node, other in ((src, dst), (dst, src)):
                contacts[node, met[node] % _REMEMBERED] = other
                met[node] += 1
            repeats = 1 + (chance() < habits.burst) * min(
                int(chance() ** (-1 / habits.burst_tail) * 3) - 2, 100
            )
            for _ in range(min(repeats, edges - count)):
                ends[count, 0], ends[count, 1], together[count] = src, dst, count > first
                count += 1
            dst = -1
    return ends, together
