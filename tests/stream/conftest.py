import json
import os
import shutil
import uuid
from contextlib import closing

import pytest

from stream.kafka.client import Cluster, connect
from tests.support.broker import Broker, NoBrokerError
from tests.support.commands import until


def start_broker(folder):
    try:
        broker = Broker(folder)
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


class Kafka:
    """A test's own input topic and service name, and the flags that select them."""

    def __init__(self, bootstrap, client_name):
        self.bootstrap = bootstrap
        self.name = f"test-{uuid.uuid4().hex[:8]}"
        self.input = f"{self.name}-in"
        self.client = connect(client_name, Cluster(bootstrap, 30))
        self.flags = ["--bootstrap", bootstrap, "--client", client_name]
        self.run_flags = [*self.flags, "--input", self.input, "--name", self.name]

    def create(self, partitions=1):
        self.client.create_topic(self.input, {}, partitions)
        until(lambda: self.client.partitions(self.input))

    def send(self, values, keys=None):
        with closing(self.client.producer(self.input)) as producer:
            producer.send(self.input, values, keys)
            producer.flush()

    def polls(self, topic):
        partitions = self.client.partitions(topic)
        end = self.client.offsets(topic, partitions, end=True)
        with closing(self.client.consumer(topic, "reader")) as consumer:
            consumer.assign(dict.fromkeys(partitions, 0))
            while consumer.positions() != end:
                yield from consumer.poll(0.2)

    def output(self, suffix):
        polls = self.polls(f"{self.name}.{suffix}")
        return [json.loads(value) for records in polls for value in records.values]


@pytest.fixture
def kafka(bootstrap, client_name):
    kafka = Kafka(bootstrap, client_name)
    yield kafka
    kafka.client.close()


@pytest.fixture
def fragile_kafka(own_broker, client_name):
    kafka = Kafka(own_broker.address, client_name)
    yield kafka
    kafka.client.close()
