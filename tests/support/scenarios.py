"""Generated streams that each ask one hard question of the default detector.

Each gives edges with ``odd``, which marks those that the question is about.
"""

import numpy as np
import polars as pl

from stream.demo.traffic import Network

DAY = 86_400


def ordinary(days, per_day, seed):
    """Traffic with a daily peak, and quiet weekends."""
    rng = np.random.default_rng(seed)
    time = np.sort(rng.uniform(0, days * DAY, int(3 * days * per_day)))
    rate = (1.15 - np.cos(2 * np.pi * time / DAY)) / 2.15 * np.where(time // DAY % 7 >= 5, 0.3, 1)
    time = time[rng.random(len(time)) < rate * 0.78]
    return Network(seed).ordinary(len(time)).with_columns(time=time.round(3), odd=False)


def with_edges(base, src, dst, time):
    src, dst, time = np.broadcast_arrays(src, dst, time)
    extra = pl.DataFrame({"src": src, "dst": dst, "time": time.round(3), "odd": True})
    return pl.concat([base, extra]).sort("time", maintain_order=True)


def long_flood(seed, per_day=40_000):
    """One host floods a server for six hours, at three times all other traffic."""
    base = ordinary(3, per_day, seed)
    time = 2.3 * DAY + np.linspace(0, DAY / 4, per_day * 3 // 4)
    return with_edges(base, base["src"][0], "10.0.0.80", time)


def new_service(seed, per_day=40_000):
    """From the third day on, a tenth of all traffic goes to a server that is new."""
    base, rng = ordinary(6, per_day, seed), np.random.default_rng(seed)
    moved = pl.Series((rng.random(len(base)) < 0.1) & (base["time"].to_numpy() > 2 * DAY))
    return base.with_columns(odd=moved, dst=pl.when(moved).then(pl.lit("new")).otherwise("dst"))


def slow_ramp(seed, per_day=40_000):
    """A host scans, from one target an hour up to 200, over a day."""
    base, rng = ordinary(3, per_day, seed), np.random.default_rng(seed)
    time = 2 * DAY + DAY * np.log1p(np.arange(900) * np.log(200) / 24) / np.log(200)
    return with_edges(base, base["src"][0], rng.choice(base["src"].unique().sort(), 900), time)


def camouflaged(seed, per_day=40_000):
    """A host scans 60 others in four hours, among ten times as many of its usual contacts."""
    base, rng = ordinary(3, per_day, seed), np.random.default_rng(seed)
    host, times = base["src"][0], 2.4 * DAY + rng.uniform(0, DAY / 6, 660)
    cover = rng.choice(base.filter(src=host)["dst"], 600)
    covered = with_edges(base, host, cover, times[60:]).with_columns(odd=False)
    return with_edges(covered, host, rng.choice(base["src"].unique().sort(), 60), times[:60])


def during_warmup(seed, per_day=40_000):
    """A scan makes 2% of the traffic from the first edge on."""
    base, rng = ordinary(1, per_day, seed), np.random.default_rng(seed)
    time = base["time"].to_numpy()[::50]
    return with_edges(base, "scanner", rng.choice(base["src"].unique().sort(), len(time)), time)


def odd_attributes(seed, per_day=40_000):
    """Usual contacts, some with an amount 50 times their host's usual, or a port that is new."""
    base, rng = ordinary(1, per_day, seed), np.random.default_rng(seed)
    host, server = (base[end].rank("dense").to_numpy() for end in ("src", "dst"))
    amount = rng.lognormal(3, 1.2, host.max() + 1)[host] * rng.lognormal(0, 0.4, len(base))
    port = np.array([22, 53, 80, 443, 5432])[(server + (rng.random(len(base)) < 0.2)) % 5]
    odd = (rng.random(len(base)) < 0.005) & (np.arange(len(base)) > len(base) // 2)
    by_amount = rng.random(len(base)) < 0.5
    return base.with_columns(
        odd=odd,
        amount=np.where(odd & by_amount, 50 * amount, amount).round(2),
        port=np.where(odd & ~by_amount, rng.integers(1024, 65_536, len(base)), port),
    )
