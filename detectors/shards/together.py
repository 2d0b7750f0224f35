"""Every stage in one process, as one detector."""

from dataclasses import replace

from detectors.compiled import Doubles
from detectors.contract import Options, Status
from detectors.graph.batch import EdgeBatch
from detectors.graph.snapshots import MAX_EVENTS
from detectors.shards.judge import Judge
from detectors.shards.router import Router
from detectors.shards.shard import Shard
from detectors.state import State, nested, part


class ShardedGraph(Judge):
    """Gives the scores that workers with so many shards would, for the same order of edges.

    It is for trying a shard count on a history. It saves neither time nor memory.

    Examples
    --------
    >>> edges = EdgeBatch.of(["a", "b", "a"], ["b", "c", "c"], [0.0, 1.0, 2.0])
    >>> ShardedGraph(4).score_and_learn(edges).shape
    (3,)
    """

    saved = (*Judge.saved, "_router")

    def __init__(self, shards: int, options: Options | None = None) -> None:
        super().__init__(shards, options)
        self._router = Router(shards, options)
        self.parts = [Shard(shards, address, options) for address in range(shards)]

    @property
    def nbytes(self) -> int:
        return super().nbytes + sum(each.nbytes for each in self.parts)

    def score_and_learn(self, batch: EdgeBatch) -> Doubles:
        self._router.limits = self.limits
        for edges in batch.chunks(MAX_EVENTS):
            self._router.score_and_learn(edges)
            self._carry()
        return super().score_and_learn(batch)

    def erase(self, age_us: int) -> None:
        self._router.limits = self.limits
        self._router.erase(age_us)
        self._carry()
        super().erase(age_us)

    def status(self) -> Status:
        parts = [each.status() for each in self.parts]
        names = "nodes", "evicted", "expired"
        sums = {name: sum(getattr(each, name) for each in parts) for name in names}
        return replace(super().status(), **sums)

    def state_views(self) -> State:
        state = super().state_views()
        for address, shard in enumerate(self.parts):
            state |= nested(f"parts.{address}", shard.state_views())
        return state

    def load_state_dict(self, state: State) -> None:
        super().load_state_dict(state)
        for address, shard in enumerate(self.parts):
            shard.load_state_dict(part(f"parts.{address}", state))

    def _carry(self) -> None:
        stages = [*self.parts, self]
        while any(each.mail.outbox for each in (self._router, *stages)):
            for sender in (self._router, *stages):
                for to, parcel in sender.mail.collect():
                    stages[to].mail.receive(parcel)
            for stage in stages:
                stage.work()
        self._router.sent.clear()
        self.gathered.clear()
