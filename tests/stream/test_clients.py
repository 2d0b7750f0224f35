"""One contract for both Kafka clients."""

from contextlib import closing

import pytest
from confluent_kafka.admin import AdminClient, ConfigResource
from kafka.partitioner.default import murmur2

from stream.errors import ClusterError, UnreachableError
from stream.kafka.client import Cluster, connect
from stream.kafka.topics import Topic
from tests.support.commands import until


def test_asking_about_a_topic_does_not_create_it(kafka):
    assert kafka.client.partitions(kafka.input) == []
    kafka.create(partitions=3)
    kafka.create(partitions=5)
    assert kafka.client.partitions(kafka.input) == [0, 1, 2]


def test_a_created_topic_has_its_retention(kafka):
    Topic(kafka.input, 30).ensure(kafka.client)
    admin = AdminClient({"bootstrap.servers": kafka.bootstrap})
    (answer,) = admin.describe_configs([ConfigResource("topic", kafka.input)]).values()
    assert answer.result()["retention.ms"].value == str(30 * 86_400_000)


def test_keys_go_where_the_java_client_sends_them(kafka):
    kafka.create(partitions=5)
    keys = [b"key%d" % number for number in range(50)]
    kafka.send(keys, keys)
    found = {
        key: records.partition for records in kafka.polls(kafka.input) for key in records.values
    }
    assert found == {key: (murmur2(key) & 0x7FFFFFFF) % 5 for key in keys}


def test_pausing_seeking_and_committing(kafka):
    kafka.create()
    kafka.send([b"0", b"1", b"2"])
    with closing(kafka.client.consumer(kafka.input, kafka.name)) as consumer:
        assert consumer.committed([0]) == {}
        consumer.assign({0: 1})
        consumer.pause([0])
        assert consumer.poll(0.5) == []
        consumer.pause([])
        (records,) = until(lambda: consumer.poll(1))
        assert (records.values, records.offsets.tolist()) == ([b"1", b"2"], [1, 2])
        consumer.assign({0: 0})
        assert consumer.positions() == {0: 0}
        consumer.commit({0: 2})
        assert consumer.committed([0]) == {0: 2}


def test_a_refused_record_is_an_error(kafka):
    kafka.client.create_topic(kafka.input, {"max.message.bytes": "200"})
    until(lambda: kafka.client.partitions(kafka.input))
    with pytest.raises(ClusterError, match="failed to take records"):
        kafka.send([b"x" * 1000])


@pytest.mark.parametrize("codec", ["gzip", "snappy", "lz4", "zstd"])
def test_compressed_records_are_read(kafka, codec):
    kafka.client.create_topic(kafka.input, {"compression.type": codec})
    until(lambda: kafka.client.partitions(kafka.input))
    kafka.send([b"x" * 500] * 3)
    assert [v for records in kafka.polls(kafka.input) for v in records.values] == [b"x" * 500] * 3


def test_undelivered_records_are_reported_and_closing_does_not_wait(
    fragile_kafka, own_broker, client_name
):
    fragile_kafka.create()
    with (
        closing(connect(client_name, Cluster(own_broker.address, 3))) as client,
        closing(client.producer(fragile_kafka.input)) as producer,
    ):
        own_broker.stop()
        producer.send(fragile_kafka.input, [b"x"])
        with pytest.raises(UnreachableError, match="when asked to take records"):
            producer.flush()
