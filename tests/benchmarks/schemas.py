"""Events a second in JSON, Avro, Protobuf and JSON Schema: decoded alone, and from Kafka to Kafka.

    python -m tests.benchmarks.schemas [--events N] [--client NAME] [--decoder-only]

Every format carries the same events. Each is timed clean, and with one record in a thousand cut
short. The decoder's rates are by CPU time. The service's are by the clock, with the default
detector and ``--scores``, from its first committed events to its last, on Apache Kafka.
"""

import argparse
import tempfile
import time
from contextlib import closing, nullcontext
from io import BytesIO

import fastavro
import msgspec
import numpy as np
from google.protobuf.message_factory import GetMessageClass

from stream.ingest.registry import decoder
from stream.ingest.registry.api import Schema
from stream.ingest.registry.protobuf.compiler import compiled
from stream.settings import Settings
from tests.support.broker import serving
from tests.support.cluster import Kafka
from tests.support.commands import service
from tests.support.registry import Registry, header, record

POLL, DECODED, NODES = 10_000, 200_000, 100_000
WANTED = {"src": "node", "dst": "node", "time": "time"}
STAMP = {"type": "long", "logicalType": "timestamp-millis"}
AVRO = record("Flow", src="string", dst="string", time=STAMP, port="int", note=["null", "string"])
PROTO = """syntax = "proto3"; message Flow {
  string src = 1; string dst = 2; int64 time = 3; int32 port = 4; optional string note = 5; }"""


def events(count):
    rng, weights = np.random.default_rng(0), 1 / np.arange(10, NODES + 10)
    ends = rng.choice(NODES, (count, 2), p=weights / weights.sum()).tolist()
    first = int(time.time() * 1000) - count
    for n, (src, dst) in enumerate(ends):
        note = "seen before" if n % 2 else None
        yield {"src": f"h{src}", "dst": f"h{dst}", "time": first + n, "port": 443, "note": note}


def writers(registry):
    """For each format, what its records begin with, and what writes an event."""
    parsed = fastavro.parse_schema(AVRO)
    flow = GetMessageClass(compiled(Schema("PROTOBUF", PROTO, {}))[0,])

    def avro(event):
        fastavro.schemaless_writer(file := BytesIO(), parsed, event)
        return file.getvalue()

    return {
        "JSON": (b"", msgspec.json.encode),
        "Avro": (header(registry.add(AVRO)), avro),
        "Protobuf": (
            header(registry.add(PROTO, "PROTOBUF")) + b"\0",
            lambda event: flow(**event).SerializeToString(),
        ),
        "JSON Schema": (header(registry.add({"type": "object"}, "JSON")), msgspec.json.encode),
    }


def decoder_rate(values, url):
    reader, values = decoder(Settings(registry_url=url)), values[:DECODED]
    polls = [values[at : at + POLL] for at in range(0, len(values), POLL)]
    times = []
    for _ in range(5):
        started = time.process_time()
        tables = [reader.decode(poll, WANTED) for poll in polls]
        times.append(time.process_time() - started)
    assert sum(len(table.records) for table in tables) >= 0.999 * len(values)
    return len(values) / min(times)


def service_rate(values, url, bootstrap, client):
    with closing(Kafka(bootstrap, client)) as kafka, tempfile.TemporaryDirectory() as state:
        kafka.create()
        kafka.send(values)
        flags = [*kafka.run_flags, "--scores", "--state-dir", state]
        with service(*flags, *(["--registry-url", url] if url else [])) as running:
            before = running.until(lambda: running.metric("oddedge_events_total"))
            started = time.perf_counter()
            while running.metric("oddedge_events_total") < len(values):
                running.log()
                time.sleep(0.1)
            rate = (len(values) - before) / (time.perf_counter() - started)
            assert running.metric("oddedge_events_total", outcome="scored") >= 0.999 * len(values)
            return rate


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--events", type=int, default=2_000_000)
    parser.add_argument("--client", default="confluent")
    parser.add_argument("--decoder-only", action="store_true")
    arguments = parser.parse_args()
    count = DECODED if arguments.decoder_only else arguments.events
    titles = "decoder", "0.1% bad", *("service", "0.1% bad") * (not arguments.decoder_only)
    print(f"{'':12}" + "".join(f"{title:>12}" for title in titles))
    with (
        tempfile.TemporaryDirectory() as folder,
        nullcontext() if arguments.decoder_only else serving(folder) as bootstrap,
        Registry() as registry,
    ):
        for name, (prefix, write) in writers(registry).items():
            clean = [prefix + write(event) for event in events(count)]
            dirty = [value[:-1] if n % 1000 == 999 else value for n, value in enumerate(clean)]
            url = registry.url if prefix else None
            rates = [decoder_rate(values, url) for values in (clean, dirty)]
            if bootstrap:
                rates += (service_rate(v, url, bootstrap, arguments.client) for v in (clean, dirty))
            print(f"{name:12}" + "".join(f"{rate:12,.0f}" for rate in rates), flush=True)


if __name__ == "__main__":
    main()
