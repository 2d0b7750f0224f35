import os
import shutil
from contextlib import closing
from typing import NamedTuple

import pytest

from stream.cli.main import main
from tests.support.broker import Broker, NoBrokerError
from tests.support.cluster import Kafka


def start_broker(folder):
    try:
        broker = Broker(folder, brief=True)
        broker.start()
    except NoBrokerError as error:
        pytest.skip(f"{error}; or name a running broker in TEST_KAFKA_BOOTSTRAP")
    return broker


@pytest.fixture(scope="session")
def bootstrap(tmp_path_factory):
    if named := os.environ.get("TEST_KAFKA_BOOTSTRAP"):
        yield named
        return
    broker = start_broker(tmp_path_factory.mktemp("kafka"))
    yield broker.address
    broker.stop()


@pytest.fixture
def own_broker(tmp_path):
    """A broker that the test may stop."""
    broker = start_broker(tmp_path)
    yield broker
    broker.stop()


@pytest.fixture(params=["kafka-python", "confluent"])
def client_name(request):
    return request.param


@pytest.fixture
def program():
    return lambda name: shutil.which(name) or pytest.skip(f"`{name}` is not installed")


@pytest.fixture
def kafka(bootstrap, client_name):
    with closing(Kafka(bootstrap, client_name)) as kafka:
        yield kafka


@pytest.fixture
def fast_kafka(bootstrap):
    """For what does not depend on the client."""
    with closing(Kafka(bootstrap, "confluent")) as kafka:
        yield kafka


class Done(NamedTuple):
    status: int
    out: str
    error: str


@pytest.fixture
def command(capsys, monkeypatch):
    """Runs a command in this process, which keeps its own signals and log."""
    monkeypatch.setattr("signal.signal", lambda *_: None)
    monkeypatch.setattr("stream.cli.main.start_logging", lambda _: None)
    return lambda *arguments: Done(main([*map(str, arguments)]), *capsys.readouterr())
