import gc
import os
import tempfile
from contextlib import ExitStack, suppress

import pytest
from hypothesis import settings

from tests.support.broker import Broker, NoBrokerError

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=40)
settings.load_profile("seeded")

for name in [name for name in os.environ if name.startswith("ODDEDGE_")]:
    del os.environ[name]


@pytest.fixture(autouse=True, scope="session")
def state_home(tmp_path_factory):
    """The default state folder, which must not be the real one."""
    os.environ["XDG_STATE_HOME"] = str(tmp_path_factory.mktemp("state"))


def pytest_configure(config):
    config.addinivalue_line("markers", "long: takes most of a minute, so a worker begins with it")
    config.add_cleanup(gc.unfreeze)  # or triton lists what our commands froze as leaks
    # Parallel workers share one broker. If it cannot start, each test that needs one says why.
    if config.getoption("numprocesses", None) and not os.environ.get("TEST_KAFKA_BOOTSTRAP"):
        config.add_cleanup((stack := ExitStack()).close)
        with suppress(NoBrokerError):
            folder = stack.enter_context(tempfile.TemporaryDirectory())
            broker = stack.enter_context(Broker(folder, brief=True))
            os.environ["TEST_KAFKA_BOOTSTRAP"] = broker.address


def pytest_collection_modifyitems(items):
    """Put the long tests at the heads of the workers' shares, so that none is left to the end."""
    workers = int(os.environ.get("PYTEST_XDIST_WORKER_COUNT", 0))
    long, start = [item for item in items if item.get_closest_marker("long")][:workers], 0
    total, items[:] = len(items), [item for item in items if item not in long]
    for number, item in enumerate(long):
        items.insert(start, item)
        start += (total - start) // (workers - number)


def pytest_addoption(parser):
    parser.addoption("--no-skips", action="store_true", help="fail a test that would be skipped")


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    report = yield
    if report.skipped and not hasattr(report, "wasxfail") and item.config.getoption("no_skips"):
        report.outcome = "failed"
    return report
