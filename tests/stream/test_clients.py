"""One contract for both Kafka clients."""

import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from functools import partial

import pytest
from confluent_kafka.admin import ConfigResource
from kafka.partitioner.default import murmur2

from stream.errors import ClusterError, FencedError, OutOfRangeError
from stream.kafka.appends import read_notes
from stream.kafka.client import Note, connect
from stream.kafka.cluster import Cluster
from stream.kafka.lanes import Lanes
from stream.kafka.topics import Topic, read_back
from tests.support.commands import until
from tests.support.faults import CLIENTS


@pytest.fixture
def client(bootstrap, client_name):
    with closing(connect(client_name, Cluster(bootstrap, 30))) as client:
        yield client


def send(client, topic, values, keys=None):
    with closing(client.producer(topic)) as producer:
        producer.send(topic, values, keys)
        producer.flush()


def test_a_topic_is_made_only_on_request_and_both_clients_know_it_by_one_id(kafka, client):
    assert client.partitions(kafka.input) == []
    made = Topic(kafka.input, 30).ensure(client, partitions=3)
    client.create_topic(kafka.input, {}, 5)
    assert made == client.describe(kafka.input) == kafka.client.describe(kafka.input)
    assert made.partitions == [0, 1, 2]
    (answer,) = kafka.admin.describe_configs([ConfigResource("topic", kafka.input)]).values()
    assert answer.result()["retention.ms"].value == "30000"
    Topic(kafka.input, 30).delete(client)
    assert client.describe(kafka.input) is None


def test_offsets_wait_for_a_partition_that_has_no_leader_yet(kafka, client):
    """As when another worker is making the topic."""
    kafka.client.create_topic(kafka.input, {}, 30)
    partitions = until(lambda: client.partitions(kafka.input))
    assert client.offsets(kafka.input, partitions, "end") == dict.fromkeys(range(30), 0)


def test_many_slots_may_ask_at_once(kafka, client):
    kafka.create()
    with ThreadPoolExecutor(20) as pool:
        assert list(pool.map(client.partitions, [kafka.input] * 100)) == [[0]] * 100


def test_keys_go_where_the_java_client_sends_them(kafka, client):
    kafka.create(partitions=5)
    keys = [b"key%d" % number for number in range(50)]
    send(client, kafka.input, keys, keys)
    found = {
        key: records.partition for records in kafka.polls(kafka.input) for key in records.values
    }
    assert found == {key: (murmur2(key) & 0x7FFFFFFF) % 5 for key in keys}


def test_pausing_seeking_and_deleted_records(kafka, client):
    kafka.create()
    kafka.send([b"0", b"1", b"2"])
    with closing(client.consumer(kafka.input, strict=True)) as consumer:
        consumer.assign({0: 1})
        consumer.pause([0])
        assert consumer.poll(0.5) == []
        consumer.pause([])
        (records,) = until(lambda: consumer.poll(1))
        assert (records.values, records.offsets.tolist()) == ([b"1", b"2"], [1, 2])
        client.trim(kafka.input, {0: 2})
        consumer.assign({0: 0})
        assert consumer.positions() == {0: 0}
        with pytest.raises(OutOfRangeError):
            until(lambda: consumer.poll(1))
    marks = "first", "end", 0, round(time.time() * 1000) + 60_000
    assert [client.offsets(kafka.input, [0], mark)[0] for mark in marks] == [2, 3, 2, -1]


def test_a_new_producer_fences_the_old_and_aborts_what_it_left_open(kafka, client):
    kafka.create()
    topic, name = kafka.input, kafka.name
    with closing(client.transactions(name, name, topic)) as old:
        old.send(topic, [b"kept"])
        assert old.commit(Note(topic, 0, b"note"), topic, {0: 7}) == 1
        old.send(topic, [b"open"])
        old.flush()
        assert client.offsets(topic, [0], "end") == {0: 3} != client.offsets(topic, [0], "written")
        client.transactions(name, name, topic).close()
        with pytest.raises(FencedError):
            old.commit(Note(topic, 0, b"late"), topic, {0: 9})
    assert list(read_back(client, topic, 0)) == [(0, b"kept"), (1, b"note")]
    assert kafka.committed() == {(topic, 0): 7}


def test_several_topics_are_read_and_committed_by_lane(kafka, client):
    lanes, name = Lanes((kafka.input, other := f"{kafka.input}-2")), kafka.name
    kafka.create(partitions=2)
    Topic(other, 30).ensure(client)
    kafka.send([b"a", b"b"], partition=1)
    send(client, other, [b"c"])
    assert lanes.offsets(client, "end") == {0: 0, 1: 1, 2: 2}
    with closing(client.consumer(*lanes.topics)) as consumer:
        consumer.assign(lanes.offsets(client, "first"))
        for paused, lane, values in ([1], 2, [b"a", b"b"]), ([], 1, [b"c"]):
            consumer.pause(paused)
            (records,) = until(lambda: consumer.poll(1))
            assert (records.partition, records.values) == (lane, values)
        assert consumer.positions() == {0: 0, 1: 1, 2: 2}
    with closing(client.transactions(name, name, other)) as producer:
        producer.commit(Note(other, 0, b"note"), lanes.topics, {1: 1, 2: 2})
    until(lambda: kafka.committed() == {(other, 0): 1, (kafka.input, 1): 2})


def test_a_refused_record_is_an_error(kafka, client):
    kafka.client.create_topic(kafka.input, {"max.message.bytes": "200"})
    until(lambda: kafka.client.partitions(kafka.input))
    with pytest.raises(ClusterError, match="failed to take records"):
        send(client, kafka.input, [b"x" * 1000])


@pytest.mark.parametrize("codec", ["gzip", "snappy", "lz4", "zstd"])
def test_compressed_records_are_written_and_read(kafka, client, codec):
    values = [b"x" * 500] * 30
    kafka.client.create_topic(small := f"{kafka.input}-small", {"max.message.bytes": "2000"})
    until(lambda: kafka.client.partitions(small))
    for writer in CLIENTS:  # a batch this small passes only if it is compressed
        properties = {"compression.type": codec, "linger.ms": "1000"}
        with closing(connect(writer, Cluster(kafka.bootstrap, 30, properties))) as other:
            send(other, small, values)
    assert [value for _, value in read_back(client, small, 0)] == values * 2


def test_without_transactions_a_new_owner_still_fences_the_old(kafka, client_name):
    kafka.create()
    Topic(journal := f"{kafka.name}.journal", None).ensure(kafka.client, 2)
    topic, identity = kafka.input, f"{kafka.name}.1"

    def commit(producer, value, offset):
        producer.send(topic, [value])
        return producer.commit(Note(journal, 1, value), topic, {0: offset})

    with ExitStack() as stack:
        cluster = Cluster(kafka.bootstrap, 30, journal=journal)
        client = stack.enter_context(closing(connect(client_name, cluster)))
        owner = partial(client.transactions, identity, kafka.name, topic, journal)
        old = stack.enter_context(closing(owner()))
        first = commit(old, b"old", 1)
        new = stack.enter_context(closing(owner()))
        with pytest.raises(FencedError):
            commit(old, b"zombie", 9)
        second = commit(new, b"new", 2)  # its first try lands behind the zombie's
        client.trim(journal, {1: second})
        with pytest.raises(FencedError):
            commit(old, b"zombie", 9)
        third = commit(new, b"newer", 3)
        new.send(topic, [b"never committed"])
        assert (first, second) == (1, 5)
        assert list(read_notes(client, journal, 1, 0)) == [(second, b"new"), (third, b"newer")]
        member = stack.enter_context(closing(client.join(kafka.name, journal, id)))
        until(lambda: member.poll(0.1) and kafka.committed() == {(topic, 0): 3})
    written = [value for _, value in read_back(kafka.client, topic, 0)]
    assert written == [b"old", b"zombie", b"new", b"zombie", b"newer"]


def test_a_lone_member_is_given_every_partition_however_soon_it_joins(kafka, client):
    kafka.create(partitions=2)
    for _ in range(10):
        with closing(client.join(kafka.name, kafka.input, id)) as member:
            assert until(lambda: member.poll(0.1), timeout_s=30) == {0, 1}
    assert client.members(kafka.name) == 0
