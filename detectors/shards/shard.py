"""The middle stage: some of the nodes, all of their edges, and the scores of those they send.

Every run takes three steps here, each as soon as the letters that it needs have come:

1. *Introduce*: count the edges at their pairs. Tell the other ends' shards of that, and of the
   pictures of the nodes that they are about to meet.
2. *Observe*: count them at their ends, those being guests. Send each target's half to the source.
3. *Score*: join the halves, read the head, and send the scores to the judge.

At the end of a snapshot, step 2 also moves the pictures and sends the GCN's messages. The states
move when those have come, along with the next snapshot's guests. So a snapshot costs one wait.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from detectors.compiled import Flags, Ints, Keys, Records, kernel
from detectors.contract import Options
from detectors.features.memory import STATE_WIDTH, WIDTH, GraphMemory, Seen, pair_keys, stateless
from detectors.features.pace import STAMP
from detectors.graph.table import Table, copy_rows, row_type
from detectors.lanes import LANES, load, store
from detectors.nn.convolution import convolved
from detectors.nn.network import Network
from detectors.shards import letters
from detectors.shards.letters import BOND, GUEST, HALF, SCORE, Addresses, Run, owners
from detectors.shards.mail import Kind
from detectors.shards.stage import Stage
from detectors.verdict import runs
from detectors.verdict.evidence import Evidence, read

_VISIT = row_type(node=(np.uint64, ()), host=(np.uint16, ()))
# The judge finds about 2% of edges odd, and may ask for the reasons of any of those.
_EXPLAINED_SHARE, _ALWAYS_EXPLAINED, _REMEMBERED_SCORES = 0.06, 2.0, 1000


class _Plan(NamedTuple):
    """A run, with what follows from its edges alone.

    For each edge: whether its source is here, whether its pair is, and its other end's shard.
    Then the rows whose source is here, the other shards with any end, and those with a target.
    """

    run: Run
    ends: Keys
    stamps: Records
    sends: Flags
    keeps: Flags
    peers: Addresses
    scored: Ints
    hosts: list[int]
    targets: list[int]


class Shard(Stage):
    """Owns the nodes whose keys fall to it, and half of the pairs that they are in.

    During a snapshot it works on copies of the rows that it touches, beside the guests. So what
    it tells of a node is as of the last snapshot, however far the present one has come.
    """

    saved = (
        *Stage.saved,
        *("_present", "_visits", "_before", "_tally", "_scores", "_bar"),
        *("_introduced", "_observed", "_scored", "_barrier", "_unsettled"),
    )

    def __init__(self, shards: int, address: int, options: Options | None = None) -> None:
        super().__init__(shards, address, options)
        self._present, self._visits, self._before = GraphMemory(), Table(_VISIT), GraphMemory()
        self._tally, self._scores, self._bar = np.zeros(LANES), np.zeros(0), -np.inf
        # The next run for each step, the first of the latest snapshot, and a close under way.
        self._introduced = self._observed = self._scored = self._barrier = 0
        self._unsettled = -1
        self._plans: dict[int, _Plan] = {}

    def work(self) -> None:
        while self._introduce() or self._score() or self._settle() or self._observe():
            pass

    def erase(self, age_us: int) -> None:
        """The router tells it when, in step with the edges."""

    def _adopt(self, network: Network) -> None:
        super()._adopt(network)
        self._say, self._hear = network.states.halves()

    def _plan(self, number: int) -> _Plan:
        if number not in self._plans:
            run, own = self._run(number), self._address
            ends = np.frombuffer(bytearray(run.ends), np.uint64).reshape(-1, 2)
            shards, stamps = owners(ends, self._shards), np.frombuffer(bytearray(run.stamps), STAMP)
            sends = shards[:, 0] == own
            peers, scored = np.where(sends, shards[:, 1], shards[:, 0]), sends.nonzero()[0]
            # Either end may keep a pair, so long as it is the same one in both directions.
            by_source = (ends[:, 0] > ends[:, 1]) == (ends[:, 0] + ends[:, 1]) % np.uint64(2)
            keeps = (by_source == sends) | (peers == own)
            others = self._others(peers), self._others(peers[scored])
            self._plans[number] = _Plan(run, ends, stamps, sends, keeps, peers, scored, *others)
        return self._plans[number]

    def _introduce(self) -> bool:
        number, visits = self._introduced, self._visits
        if self._observed < self._barrier or not self.mail.has(Kind.RUN, number):
            return False
        plan, known = self._plan(number), visits.size
        away = self._away(plan.peers)
        nodes, hosts = np.where(plan.sends, *plan.ends.T)[away], plan.peers[away]
        # A host hears of a node once in a snapshot. Both sides see the same edges between them in
        # the same order, so it can tell which node is meant.
        slots = visits.slots(nodes + hosts * np.uint64(0x9E3779B97F4A7C15))
        visits["node"][slots], visits["host"][slots] = nodes, hosts
        home, hosts = self._graph.nodes, visits["host"][known:]
        guests = np.zeros(len(hosts), GUEST)
        letters.pack_guests(home.rows, home.find(visits["node"][known:]), guests)
        self._scatter(Kind.GUESTS, number, guests, hosts, plan.hosts)
        self._bond(number, plan)
        self._introduced += 1
        self._barrier = self._introduced if plan.run.closes else self._barrier
        return True

    def _bond(self, number: int, plan: _Plan) -> None:
        """Observe the edges of the pairs that are kept here, for the shards of both their ends."""
        rows, pairs = plan.keeps.nonzero()[0], self._graph.pairs
        ends, peers = plan.ends.take(rows, axis=0), plan.peers[rows]
        keys, bonds = pair_keys(ends), np.empty(len(rows), BOND)
        if plan.run.recorded:
            self._before.pairs.borrow(pairs, keys)
        slots = pairs.slots(keys)
        letters.observe_bonds(pairs.rows, slots, ends, plan.stamps.take(rows), bonds)
        away = self._away(peers)
        self._scatter(Kind.BONDS, number, bonds.take(away), peers[away], plan.hosts)
        self.mail.keep(Kind.BONDS, number, bonds.view(np.uint8))
        self._lend(Kind.PAIRS, number, plan.run)

    def _observe(self) -> bool:
        number, present, home = self._observed, self._present, self._graph
        if number == self._introduced or self._unsettled >= 0:
            return False
        if not self.mail.has(Kind.BONDS, number, len((plan := self._plan(number)).hosts)):
            return False
        if plan.run.recorded:
            self._before.nodes.borrow(home.nodes, plan.ends)
        known = present.nodes.size
        present.nodes.borrow(home.nodes, plan.ends)
        guests = known + self._away(owners(present.nodes["key"][known:], self._shards))
        letters.seat_guests(present.nodes.rows, guests, self.mail.take(Kind.GUESTS, number, GUEST))
        self._halve(number, plan)
        self._lend(Kind.NODES, number, plan.run)
        if plan.run.closes:
            self._end_snapshot(number, plan.run)
        self._observed += 1
        return True

    def _halve(self, number: int, plan: _Plan) -> None:
        """Observe the edges at their ends, and send on the halves of those scored elsewhere."""
        slots, scored = self._present.meet(plan.ends), plan.scored
        (own,), others = self.mail.kept(Kind.BONDS, number), self.mail.take(Kind.BONDS, number)
        bonds = np.concatenate([own, others]).view(BOND)
        bond_at, out_at = np.empty((2, len(slots)), np.int64)
        told = self._away(np.where(plan.keeps, self._address, plan.peers))
        bond_at[np.append(plan.keeps.nonzero()[0], told)] = np.arange(len(slots))
        rows = self._away(np.where(plan.sends, self._address, plan.peers))
        out_at[scored], out_at[rows] = np.arange(len(scored)), np.arange(len(rows))
        seen = np.empty((len(scored), WIDTH), np.float32), np.empty((len(scored), 3, 3), np.float32)
        halves, nodes = np.empty(len(rows), HALF), self._present.nodes.rows
        places = bond_at, out_at, plan.sends
        letters.observe_halves(nodes, (slots, plan.stamps, bonds), places, (*seen, halves))
        self._scatter(Kind.HALVES, number, halves, plan.peers[rows], self._others(plan.peers[rows]))
        self.mail.keep(Kind.SEEN, number, *seen, slots.take(scored, axis=0))

    def _lend(self, kind: Kind, number: int, run: Run) -> None:
        """At the end of a stretch, send the judge the rows that it touches, as they were before."""
        name = kind.name.lower()
        before, home = getattr(self._before, name), getattr(self._graph, name)
        if run.lesson is not None:
            ends = np.frombuffer(bytearray(run.lesson), np.uint64).reshape(-1, 2)
            before.borrow(home, pair_keys(ends) if kind == Kind.PAIRS else ends)
            self.mail.post(
                self.judge, kind, number, before.state_views()["rows"][before["born"] > 0]
            )
        if before.size and (run.lesson is not None or not run.recorded):
            setattr(self._before, name, Table(home.rows.dtype))

    def _end_snapshot(self, number: int, run: Run) -> None:
        present, home, visits = self._present, self._graph, self._visits
        # The copies were made in order of appearance, which is how a snapshot numbers its nodes.
        is_own = owners(present.nodes["key"], self._shards) == self._address
        snapshot, own = present.paint(is_own), is_own.nonzero()[0]
        degrees = np.bincount(snapshot.edge_index[0], snapshot.edge_weight, len(is_own))
        roots = np.sqrt(1 + degrees, dtype=np.float32)[:, None]
        counts, windows = present.inputs(own)
        messages = np.zeros((len(is_own), STATE_WIDTH), np.float32)
        messages[own] = self._say(counts, windows) / roots[own]
        order = visits["host"].argsort(kind="stable")
        told = messages.take(present.nodes.find(visits["node"][order]), axis=0)
        hosts = visits["host"][order]
        self._scatter(Kind.MESSAGES, number, told, hosts, self._others(hosts))
        links = snapshot.edge_index, snapshot.edge_weight
        self.mail.keep(Kind.SNAPSHOT, number, own, messages, roots, windows, *links)
        visits.clear()
        slots = home.nodes.slots(present.nodes["key"][own])
        copy_rows(home.nodes.rows, slots, present.nodes.rows, own)
        if run.until_us >= 0:
            self._expired += home.erase(run.until_us, stateless)
        self._evicted += home.fit(run.limit_bytes, run.beat)
        self._unsettled = number

    def _settle(self) -> bool:
        """Move the states, once the snapshot's messages have come and its edges are scored."""
        number, present, home = self._unsettled, self._present, self._graph.nodes
        if not 0 <= number < self._scored:
            return False
        shards = owners(present.nodes["key"], self._shards)
        if not self.mail.has(Kind.MESSAGES, number, len(self._others(shards))):
            return False
        own, messages, roots, windows, *links = self.mail.kept(Kind.SNAPSHOT, number)
        heard = self.mail.take(Kind.MESSAGES, number, np.float32).reshape(-1, STATE_WIDTH)
        messages[self._away(shards)] = heard
        # A guest's degree here is only a part of its own. This undoes the scaling by it.
        heard = convolved(messages * roots, *links).take(own, axis=0)
        present.push(own, self._hear(heard, windows))
        _copy_late_columns(home.rows, home.find(present.nodes["key"][own]), present.nodes.rows, own)
        present.nodes.clear()
        self._unsettled = -1
        return True

    def _score(self) -> bool:
        number = self._scored
        if number == self._observed or not self._catch_up(number - 1):
            return False
        if not self.mail.has(Kind.HALVES, number, len((plan := self._plan(number)).targets)):
            return False
        seen = Seen._make([*self.mail.kept(Kind.SEEN, number), plan.stamps.take(plan.scored)])
        halves = self.mail.take(Kind.HALVES, number, HALF)
        if len(plan.scored):
            letters.join_halves(*seen[:2], self._away(plan.peers[plan.scored]), halves)
            self._graph.weather(seen, self._tally)
            self._report(number, plan, seen)
        if plan.run.closes:
            for stage in range(self._shards + 1):
                self.mail.post(stage, Kind.TALLY, number, self._tally)
            self._tally = np.zeros(LANES)
            if len(self._scores):
                self._bar = min(np.quantile(self._scores, 1 - _EXPLAINED_SHARE), _ALWAYS_EXPLAINED)
        self._scored, self._events = number + 1, self._events + plan.run.edges
        return True

    def _catch_up(self, number: int) -> bool:
        """Take the climate and the weights that the run before has left, if they have come."""
        if self.mail.has(Kind.RUN, number):
            run = self._plan(number).run
            is_taught = self.mail.has(Kind.WEIGHTS, number, run.lesson is not None)
            if not (is_taught and self.mail.has(Kind.TALLY, number, self._shards * run.closes)):
                return False
            self._take_climate(number, run)
            if run.lesson is not None:
                self._adaptation.weights = self.mail.take(Kind.WEIGHTS, number, np.float32)
            self.mail.discard(Kind.RUN, number)
            del self._plans[number]
        return True

    def _report(self, number: int, plan: _Plan, seen: Seen) -> None:
        head, rows = self._adaptation.head, np.frombuffer(plan.run.rows, np.int32)[plan.scored]
        logits, shape = read(head, seen), (len(rows), plan.run.attrs, 5)
        surprises = np.frombuffer(bytearray(plan.run.surprises), np.float32).reshape(shape)
        evidence = Evidence(head, seen, logits, runs.follow(self._present, seen, logits), surprises)
        scores = np.empty(len(rows), SCORE)
        scores["row"], scores["score"] = rows, evidence.odds().ravel()
        odd = letters.pack_evidence(evidence, rows, np.flatnonzero(scores["score"] >= self._bar))
        self.mail.post(self.judge, Kind.SCORES, number, scores)
        self.mail.post(self.judge, Kind.EVIDENCE, number, odd)
        fresh = scores["score"][seen.stamps["step"] > 0.5]  # as calibration, it sets repeats aside
        self._scores = np.concatenate([self._scores, fresh])[-_REMEMBERED_SCORES:]

    def _away(self, shards: Addresses) -> Ints:
        """The rows that have another shard, by that shard and then in order."""
        rows = np.flatnonzero(shards != self._address)
        return rows[shards[rows].argsort(kind="stable")]

    def _others(self, shards: Addresses) -> list[int]:
        return [each for each in np.bincount(shards).nonzero()[0].tolist() if each != self._address]

    def _scatter(
        self, kind: Kind, number: int, rows: NDArray[Any], shards: Addresses, to: list[int]
    ) -> None:
        """Send each of some shards its own rows, from rows that are in the shards' order."""
        bounds = shards.searchsorted(np.arange(self._shards + 1, dtype=np.uint16)).tolist()
        for shard in to:
            self.mail.post(shard, kind, number, rows[bounds[shard] : bounds[shard + 1]])


@kernel
def _copy_late_columns(home: Records, places: Ints, present: Records, slots: Ints) -> None:
    """A node may have been dropped since the rest of its row came home."""
    for i in range(len(slots)):
        if places[i] >= 0:
            node, copy = home[places[i]], present[slots[i]]
            node.run[0], node.run[1] = copy.run[0], copy.run[1]
            for at in range(0, copy.window.size, LANES):
                store(node.window, at, load(copy.window, at))
