"""Generated traffic between hosts, with incidents planted in it."""

from dataclasses import dataclass
from itertools import cycle, islice

import numpy as np
import polars as pl

_TEAMS, _TEAM_HOSTS, _TEAM_SERVERS, _SHARED_SERVERS = 12, 50, 6, 8
_USUAL_PEERS = 5
_IDLE_HOSTS = 2500
_KINDS = ("scan", "flood", "ring")


@dataclass(frozen=True, slots=True)
class Planted:
    """An incident: what it is, and its edges in order."""

    story: str
    src: list[str]
    dst: list[str]


class Network:
    """Teams of hosts that mostly use their own servers, and a long tail of quiet devices.

    Examples
    --------
    >>> Network(seed=0).ordinary(3).columns
    ['src', 'dst']
    """

    def __init__(self, seed: int) -> None:
        self._rng = rng = np.random.default_rng(seed)
        team = np.arange(_TEAMS * _TEAM_HOSTS + _IDLE_HOSTS) % _TEAMS
        self._hosts = np.array(
            [f"10.{t + 1}.{n // 2400}.{n // _TEAMS % 200 + 1}" for n, t in enumerate(team)]
        )
        self._servers = np.array(
            [f"10.0.0.{n + 1}" for n in range(_TEAMS * _TEAM_SERVERS + _SHARED_SERVERS)]
        )
        activity = rng.lognormal(0, 0.8, len(team))
        activity[-_IDLE_HOSTS:] *= 0.02
        self._activity = activity / activity.sum()
        shape = len(team), _USUAL_PEERS
        own = team[:, None] * _TEAM_SERVERS + rng.integers(_TEAM_SERVERS, size=shape)
        shared = _TEAMS * _TEAM_SERVERS + rng.integers(_SHARED_SERVERS, size=shape)
        self._usual = np.where(rng.random(shape) < 0.25, shared, own)
        self._planted = 0
        busy = np.random.default_rng([seed, 1]).permutation(self._hosts[:-_IDLE_HOSTS])
        self._turns = cycle(busy.tolist())

    def ordinary(self, count: int) -> pl.DataFrame:
        """The next ordinary edges. One in 50 goes to any server at all."""
        rng = self._rng
        hosts = rng.choice(len(self._hosts), count, p=self._activity)
        servers = self._usual[hosts, rng.integers(_USUAL_PEERS, size=count)]
        servers = np.where(
            rng.random(count) < 0.02, rng.integers(len(self._servers), size=count), servers
        )
        return pl.DataFrame({"src": self._hosts[hosts], "dst": self._servers[servers]})

    def plant(self, *, apart: bool = False) -> Planted:
        """The next incident: a scan, a flood and a ring, in turn.

        Incidents that touch each other's main nodes merge. ``apart`` prevents that: the teams'
        hosts take turns as main nodes, and scans reach only quiet devices.
        """
        rng, kind = self._rng, _KINDS[self._planted % len(_KINDS)]
        self._planted += 1
        one, *others = rng.choice(self._hosts, 121, replace=False).tolist()
        if apart:
            one, *others = islice(self._turns, 12 if kind == "ring" else 1)
            others = others or rng.choice(self._hosts[-_IDLE_HOSTS:], 120, replace=False).tolist()
        if kind == "scan":
            return Planted(f"{one} scans 120 hosts", [one] * 120, others)
        if kind == "flood":
            bots = [f"198.18.{self._planted % 256}.{n}" for n in rng.integers(1, 61, 240)]
            return Planted(f"outsiders flood {one}", bots, [one] * 240)
        ring = [one, *others[:11]]
        pairs = rng.permutation([(a, b) for a in ring for b in ring if a != b])
        return Planted(f"{one} and 11 others form a ring", *pairs.T.tolist())

    def mix(self, count: int, planted: Planted | None, mark: str) -> pl.DataFrame:
        """Ordinary edges, and among them an incident's, which have ``mark`` as their id."""
        edges = self.ordinary(count).with_columns(id=pl.lit(None, pl.String))
        if not planted:
            return edges
        odd = pl.DataFrame({"src": planted.src, "dst": planted.dst, "id": mark})
        edges = pl.concat([edges, odd])
        return edges[self._rng.permutation(len(edges))]
