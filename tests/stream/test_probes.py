"""The chart's probes, asked of real workers that the Compose stack's traffic source feeds."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager
from threading import Event

from stream.checkpoint.keeper import Keeper
from stream.demo.feed import feed
from stream.runtime.setup import open_client
from stream.serve.endpoints import Endpoints
from stream.service.worker import Worker
from stream.settings.sources import load
from tests.support.commands import get, until
from tests.support.tools import pod, render


@contextmanager
def in_a_thread(work):
    stop = Event()
    with ThreadPoolExecutor(1) as pool:
        job = pool.submit(work, stop)
        try:
            yield
        finally:
            stop.set()
            job.result()


def test_a_restore_is_live_but_unready_and_a_standby_is_ready(fast_kafka, monkeypatch):
    (container,) = pod(render({}))["containers"]
    kinds = "startupProbe", "livenessProbe", "readinessProbe"
    own = {"bootstrap": fast_kafka.bootstrap, "input": fast_kafka.input, "name": fast_kafka.name}
    own |= {"client": "confluent", "detector": "midas-f", "http": "127.0.0.1:0"}
    settings = load(own, {}, None)
    fast_kafka.create()
    restoring, restored, restore = Event(), Event(), Keeper.restore

    def slow_restore(keeper):
        restoring.set()
        assert restored.wait(120)
        return restore(keeper)

    def probes(endpoints):
        return [get(endpoints.url + container[kind]["httpGet"]["path"])[0] for kind in kinds]

    def start(endpoints):
        client = stack.enter_context(open_client(settings))
        stack.enter_context(in_a_thread(Worker(settings, client, endpoints).run))

    def both(metric, **labels):
        return sorted(each.registry.get_sample_value(metric, labels) for each in (first, second))

    monkeypatch.setattr(Keeper, "restore", slow_restore)
    with ExitStack() as stack:
        first, second = (stack.enter_context(closing(Endpoints(settings))) for _ in range(2))
        assert probes(first) == [200, 200, 503]
        stack.enter_context(in_a_thread(lambda stop: feed(settings, stop)))
        start(first)
        try:
            until(lambda: restoring.is_set() and first.unready == "restoring state")
            assert probes(first) == [200, 200, 503]
        finally:
            restored.set()
        until(lambda: probes(first) == [200, 200, 200])
        start(second)
        until(lambda: probes(first) == probes(second) == [200] * 3 and sum(both("oddedge_slots")))
        assert both("oddedge_slots") == [0, 1]
        until(lambda: sum(both("oddedge_events_total", outcome="scored")) >= 500)
        assert both("oddedge_events_total", outcome="rejected") == [0, 0]
