"""A real worker in the test's own process, which saves the seconds that a command takes to load."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager
from threading import Event

from stream.runtime.setup import open_client
from stream.serve.endpoints import Endpoints
from stream.service.worker import Worker
from stream.settings import Settings
from tests.support.commands import until


def settings_of(kafka, **given):
    usual = {"detector": "midas-f", "snapshot_events": 100, "scores": True, "http": "127.0.0.1:0"}
    own = {"bootstrap": kafka.bootstrap, "client": kafka.flags[-1], "name": kafka.name}
    return Settings(**usual | own | {"input": kafka.input} | given)


class Working:
    def __init__(self, endpoints, job, stop):
        self.endpoints, self.job, self.stop = endpoints, job, stop

    def metric(self, name, **labels):
        return self.endpoints.registry.get_sample_value(f"oddedge_{name}", labels)

    def outcomes(self):
        """How many records were scored, skipped and rejected."""
        return [self.metric("events_total", outcome=o) for o in ("scored", "skipped", "rejected")]

    def until(self, condition):
        return until(lambda: condition() or (self.job.done() and self.job.result()))

    def wait_for(self, records):
        self.until(lambda: sum(self.outcomes()) >= records)


@contextmanager
def working(kafka, **given):
    settings = settings_of(kafka, **given)
    with ExitStack() as stack:
        endpoints = stack.enter_context(closing(Endpoints(settings)))
        worker = Worker(settings, stack.enter_context(open_client(settings)), endpoints)
        job = stack.enter_context(ThreadPoolExecutor()).submit(worker.run, stop := Event())
        stack.callback(stop.set)
        yield Working(endpoints, job, stop)
    job.result()


def work(kafka, **given):
    """Run to the input's end, and give the outcomes."""
    with working(kafka, until_end=True, **given) as worker:
        worker.job.result(timeout=120)
    return worker.outcomes()
