"""A test's own topics on a broker, and the account that a service must give of them."""

import json
import os
import uuid
from contextlib import closing
from pathlib import Path

import msgspec
import numpy as np
import polars as pl
from confluent_kafka import ConsumerGroupTopicPartitions
from confluent_kafka.admin import AdminClient

from stream.kafka.client import connect
from stream.kafka.cluster import Cluster
from stream.kafka.topics import DAY_S, Topic
from stream.runtime.setup import build_pipeline
from stream.settings import Settings
from tests.support.streams import batch

RESULTS = ["src", "dst", "time", "score", "p_value", "flagged"]
PLACE = ["partition", "offset"]
SKETCH = ["--detector", "midas-f", "--snapshot-events", "100", "--scores"]
TO_THE_END = ["--until-end", "--http", "127.0.0.1:0"]
EVENT = b'{"src": "a", "dst": "b", "time": 1}'


class Kafka:
    """An input topic and a service name, and the flags that select them."""

    def __init__(self, bootstrap, client_name):
        self.bootstrap = bootstrap
        self.name = f"test-{uuid.uuid4().hex[:8]}"
        self.input = f"{self.name}-in"
        # The test's own reading and writing is by the faster client.
        self.client = connect("confluent", Cluster(bootstrap, 30))
        self.admin = AdminClient({"bootstrap.servers": bootstrap, "log_level": 0})
        self.flags = ["--bootstrap", bootstrap, "--client", client_name]
        self.run_flags = [*self.flags, "--input", self.input, "--name", self.name]

    def close(self):
        self.client.close()

    def create(self, partitions=1):
        Topic(self.input, DAY_S).ensure(self.client, partitions)

    def send(self, values, keys=None, partition=None):
        with closing(self.client.producer(self.input)) as producer:
            producer.send(self.input, values, keys, partition=partition)
            producer.flush()

    def polls(self, topic):
        partitions = self.client.partitions(topic)
        end = self.client.offsets(topic, partitions, "end")
        with closing(self.client.consumer(topic)) as consumer:
            consumer.assign(self.client.offsets(topic, partitions, "first"))
            while any(at < end[each] for each, at in consumer.positions().items()):
                yield from consumer.poll(0.05)

    def values(self, suffix):
        return [value for each in self.polls(f"{self.name}.{suffix}") for value in each.values]

    def output(self, suffix):
        return list(map(json.loads, self.values(suffix)))

    def scores(self):
        return pl.read_ndjson(b"\n".join(self.values("scores")))

    def committed(self):
        """The group's offsets, by topic and partition."""
        asked = self.admin.list_consumer_group_offsets([ConsumerGroupTopicPartitions(self.name)])
        found = asked[self.name].result().topic_partitions
        return {(each.topic, each.partition): each.offset for each in found}

    def checkpoints(self):
        """Those in the default state folder, oldest first."""
        folder = Path(os.environ["XDG_STATE_HOME"], "oddedge", self.name)
        return sorted(folder.glob("*/slot-0/*.safetensors"))

    def aborted(self, suffix):
        """How many transactions wrote to an output and did not commit, at the least."""
        offsets = np.concatenate([each.offsets for each in self.polls(f"{self.name}.{suffix}")])
        return int((np.diff(offsets) > 2).sum())  # a commit's marker takes one offset

    def audit(self, *, repeats=False, **settings):
        """Check that each record is accounted for once, and that the results are those of an
        unbroken run in the same order. Gives the numbers of scores, rejections and alerts.

        With ``repeats``, equal copies of a result count as one.
        """
        scores, rejected = self.scores(), self.output("rejected")
        if repeats:
            scores, rejected = scores.unique(), distinct(rejected)
        sent = [
            (records.partition, offset)
            for records in self.polls(self.input)
            for offset, value in zip(records.offsets.tolist(), records.values, strict=True)
            if value is not None
        ]
        seen = scores.select(PLACE).rows() + [(r["partition"], r["offset"]) for r in rejected]
        assert sorted(seen) == sorted(sent)
        return len(scores), len(rejected), self.require_unbroken(repeats=repeats, **settings)

    def require_unbroken(self, *, repeats=False, **settings):
        """With no settings, those of ``SKETCH`` are meant. Gives the number of alerts."""
        scores, alerts = self.scores(), self.output("alerts")
        if repeats:
            scores, alerts = scores.unique(maintain_order=True), distinct(map(gist, alerts))
        settings = settings or {"detector": "midas-f", "snapshot_events": 100}
        results = build_pipeline(Settings(**settings)).process(batch(scores))
        for name in RESULTS[3:]:
            assert (scores[name].to_numpy() == getattr(results, name)).all(), name
        expected = json.loads(msgspec.json.encode(results.alerts))
        assert list(map(gist, alerts)) == list(map(gist, expected))
        return len(alerts)


def distinct(results):
    return list({json.dumps(each): each for each in results}.values())


def gist(alert):
    """An alert, less what only Kafka can give it."""
    origin = {"topic": None, "partition": None, "offset": None}
    return alert | {"backfill": None, "samples": [each | origin for each in alert["samples"]]}
