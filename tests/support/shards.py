"""Workers that share a graph, and all that may go wrong with them."""

import random
import signal
from contextlib import ExitStack, closing
from tempfile import TemporaryDirectory

from tests.support.cluster import TO_THE_END, Kafka
from tests.support.commands import oddedge, service, until
from tests.support.faults import feed
from tests.support.streams import records

_MODEL = {"shards": 8, "snapshot_events": 2000}
_FLAGS = ["--shards", 8, "--snapshot-events", 2000, "--scores", "--checkpoint-s", 10]
_PATIENCE_S = 300


def survive(broker, client, edges, *, kills, per_s, seed=0, tell=lambda _: None):
    """Take three workers with eight shards through kills, a freeze, a join and a broker restart.

    Each fault comes while edges are on their way. Gives the audit of the results.
    """
    rng, pending, workers = random.Random(seed), zip(*records(edges), strict=True), []
    with ExitStack() as stack:
        kafka = stack.enter_context(closing(Kafka(broker.address, client)))
        kafka.create(partitions=4)
        state = stack.enter_context(TemporaryDirectory())
        flags = [*kafka.run_flags, *_FLAGS, "--state-dir", state]

        def start():
            workers.append(stack.enter_context(service(*flags)))

        def is_shared(among):
            slots = [each.is_ready() and each.metric("oddedge_slots") for each in among]
            return all(each.log() for each in among) and all(slots) and sum(slots) == 10

        def recover(what, among=workers):
            feed(kafka, pending, 0.5, per_s)
            until(lambda: is_shared(among), _PATIENCE_S)
            scored = len(kafka.values("scores"))
            feed(kafka, pending, 0.5, per_s)
            until(lambda: len(kafka.values("scores")) > scored, _PATIENCE_S)
            tell(what)
            feed(kafka, pending, rng.uniform(0.5, 2), per_s)

        for _ in range(3):
            start()
        recover("the start")
        for turn in range(kills):
            workers.pop(0).kill()
            start()
            recover(f"kill {turn + 1}")
        workers[0].process.send_signal(signal.SIGSTOP)
        recover("a freeze", workers[1:])
        workers[0].process.send_signal(signal.SIGCONT)
        start()
        recover("the frozen worker woke, and a fourth joined")
        broker.kill()
        broker.start()
        recover("a restart of the broker")
        for each in workers:
            each.process.terminate()
        for each in workers:
            assert each.process.wait(_PATIENCE_S) == 0, each.log()
        oddedge("run", *flags, *TO_THE_END)
        return kafka.audit(**_MODEL)
