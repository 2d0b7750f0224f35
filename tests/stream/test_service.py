"""The real command against Apache Kafka, with each client."""

import json
import subprocess

import polars as pl
import pytest
from confluent_kafka import Producer
from confluent_kafka.admin import AdminClient, NewPartitions

from stream.runtime.outputs import json_records
from tests.support.broker import free_port, listening
from tests.support.commands import failure, get, oddedge, service, until
from tests.support.streams import traffic

RESULTS = ["src", "dst", "time", "score", "p_value", "flagged"]
SKETCH = ["--detector", "midas-f", "--snapshot-events", "100", "--scores"]
TO_THE_END = ["--until-end", "--http", "127.0.0.1:0"]
EVENT = b'{"src": "a", "dst": "b", "time": 1}'


@pytest.fixture(scope="module")
def scored_file(tmp_path_factory):
    folder = tmp_path_factory.mktemp("scored")
    traffic().write_parquet(folder / "in.parquet")
    oddedge("score", "in.parquet", "-o", "out.parquet", "--alerts", "alerts.jsonl", cwd=folder)
    return folder


@pytest.fixture
def prometheus(program, tmp_path):
    """Starts a Prometheus on a target, and gives a function that queries it."""
    processes, port = [], free_port()

    def query(expression):
        status, body = get(f"http://127.0.0.1:{port}/api/v1/query?query={expression}")
        return (
            [float(each["value"][1]) for each in json.loads(body)["data"]["result"]]
            if status == 200
            else []
        )

    def start(url):
        job = {
            "job_name": "oddedge",
            "static_configs": [{"targets": [url.removeprefix("http://")]}],
        }
        config = {"global": {"scrape_interval": "1s"}, "scrape_configs": [job]}
        (tmp_path / "prometheus.yml").write_text(json.dumps(config))
        flags = ["--config.file=prometheus.yml", "--storage.tsdb.path=tsdb", "--log.level=error"]
        command = [program("prometheus"), *flags, f"--web.listen-address=127.0.0.1:{port}"]
        processes.append(subprocess.Popen(command, cwd=tmp_path))
        until(lambda: listening(port))
        return query

    yield start
    for process in processes:
        process.kill()
        process.wait()


def test_the_service_equals_the_file_and_real_tools_read_it(
    kafka, scored_file, prometheus, program
):
    expected = pl.read_parquet(scored_file / "out.parquet")
    oddedge("publish", scored_file / "in.parquet", "--input", kafka.input, *kafka.flags)
    with service(*kafka.run_flags, "--scores") as running:
        query = prometheus(running.url)
        until(lambda: query('oddedge_events_total{outcome="scored"}') == [len(expected)])
        until(lambda: query("oddedge_consumer_lag_records") == [0])
        until(lambda: query("oddedge_warmup_ratio") == [1])
        assert (
            query("oddedge_p_value_count")
            == query("oddedge_latency_seconds_count")
            == [len(expected)]
        )
        assert query("oddedge_flagged_edges_total") == [expected["flagged"].sum()]
        assert query("oddedge_nodes") == [pl.concat([expected["src"], expected["dst"]]).n_unique()]
        for name in ("snapshots_total", "event_time_lag_seconds", 'alerts_total{status="opened"}'):
            assert query(f"oddedge_{name}")[0] > 0
        assert get(f"{running.url}/readyz") == get(f"{running.url}/healthz") == (200, "ok\n")
        lint = [program("promtool"), "check", "metrics"]
        subprocess.run(lint, input=get(f"{running.url}/metrics")[1], text=True, check=True)
        running.stop()

    scores = pl.DataFrame(kafka.output("scores"))
    assert scores.select(RESULTS).equals(expected)
    assert scores.select("topic", "partition", "offset").rows() == [
        (kafka.input, 0, n) for n in range(len(expected))
    ]

    kcat = [
        program("kcat"),
        "-C",
        "-e",
        "-q",
        "-b",
        kafka.bootstrap,
        "-t",
        f"{kafka.name}.alerts",
        "-K",
        " ",
    ]
    keyed = [line.split(" ", 1) for line in subprocess.check_output(kcat, text=True).splitlines()]
    alerts = [json.loads(value) for _, value in keyed]
    in_file = [json.loads(line) for line in (scored_file / "alerts.jsonl").read_text().splitlines()]
    assert alerts
    assert [key for key, _ in keyed] == [alert["id"] for alert in alerts]
    assert [a | {"samples": None} for a in alerts] == [a | {"samples": None} for a in in_file]
    sample = alerts[0]["samples"][0]
    assert scores.row(sample["offset"], named=True) | sample == scores.row(
        sample["offset"], named=True
    )

    printed = oddedge("alerts", "--name", kafka.name, "--until-end", "--json", *kafka.flags).stdout
    assert [json.loads(line) for line in printed.splitlines()] == alerts


@pytest.mark.parametrize("payload", [False, True])
def test_bad_records_are_set_aside(kafka, payload):
    kafka.create()
    bad = [b'{"secret', b'{"src": null, "dst": "secret"}', b"\xffsecret"]
    kafka.send([EVENT, *bad, None, b'{"src": 1, "dst": 2}'], [b"key"] * 6)
    with service(*kafka.run_flags, *SKETCH, *["--rejected-payload"] * payload) as running:
        running.wait_for(6)
        outcomes = [
            running.metric("oddedge_events_total", outcome=o)
            for o in ("scored", "skipped", "rejected")
        ]
        running.stop()
        assert "secret" not in running.log()
    assert outcomes == [2, 1, 3]
    assert [score["offset"] for score in kafka.output("scores")] == [0, 5]
    rejected = kafka.output("rejected")
    assert [(r["topic"], r["partition"], r["offset"]) for r in rejected] == [
        (kafka.input, 0, n) for n in (1, 2, 3)
    ]
    assert all(record["reason"] and ("secret" in str(record)) == payload for record in rejected)


def test_a_restart_continues_as_if_nothing_had_stopped(kafka, tmp_path):
    edges = traffic().drop("id")
    edges.write_parquet(tmp_path / "in.parquet")
    oddedge("score", "in.parquet", "-o", "out.parquet", *SKETCH[:-1], cwd=tmp_path)
    kafka.create()
    kafka.send(json_records(edges[:12_345]))
    with service(*kafka.run_flags, *SKETCH) as running:
        running.wait_for(12_345)
        running.stop()
    kafka.send(json_records(edges[12_345:]))
    oddedge("run", *kafka.run_flags, *SKETCH, *TO_THE_END)
    assert (
        pl.DataFrame(kafka.output("scores"))
        .select(RESULTS)
        .equals(pl.read_parquet(tmp_path / "out.parquet"))
    )


def test_a_backlog_in_many_partitions_is_scored_in_time_order(kafka):
    edges = traffic(ordinary=60_000, incidents=0)
    kafka.create(partitions=4)
    kafka.send(json_records(edges), [key.encode() for key in edges["dst"].str.slice(-1)])
    oddedge("run", *kafka.run_flags, *SKETCH, *TO_THE_END)
    assert [score["time"] for score in kafka.output("scores")] == edges["time"].to_list()


def test_a_partition_added_later_is_read(kafka):
    kafka.create()
    with service(*kafka.run_flags, *SKETCH) as running:
        kafka.send([EVENT])
        running.wait_for(1)
        admin = AdminClient({"bootstrap.servers": kafka.bootstrap})
        admin.create_partitions([NewPartitions(kafka.input, 2)])[kafka.input].result()
        until(lambda: len(kafka.client.partitions(kafka.input)) == 2)
        kafka.send([EVENT] * 20, [b"%d" % number for number in range(20)])
        running.wait_for(21)
        running.stop()
    places = [(score["partition"], score["offset"]) for score in kafka.output("scores")]
    assert len(places) == len(set(places)) == 21
    assert (1, 0) in places


def test_aborted_records_are_passed_over_and_the_run_ends(kafka):
    kafka.create()
    producer = Producer({"bootstrap.servers": kafka.bootstrap, "transactional.id": kafka.name})
    producer.init_transactions()
    for finish in (producer.commit_transaction, producer.abort_transaction):
        producer.begin_transaction()
        producer.produce(kafka.input, EVENT)
        producer.flush()
        finish()
    for _ in range(2):
        oddedge("run", *kafka.run_flags, *SKETCH, *TO_THE_END)
    assert [score["offset"] for score in kafka.output("scores")] == [0]


def test_the_service_waits_out_a_broker_restart(fragile_kafka, own_broker):
    kafka = fragile_kafka
    kafka.create()
    with service(*kafka.run_flags, *SKETCH, "--connect-timeout-s", "4") as running:
        kafka.send([EVENT] * 5)
        running.wait_for(5)
        own_broker.stop()
        until(lambda: get(f"{running.url}/readyz") == (503, "Kafka does not answer\n"))
        assert get(f"{running.url}/healthz")[0] == 200
        own_broker.start()
        until(lambda: running.log() and get(f"{running.url}/readyz")[0] == 200)
        kafka.send([EVENT] * 5)
        running.wait_for(10)
        running.stop()
    assert [score["offset"] for score in kafka.output("scores")] == list(range(10))


def test_a_missing_topic_is_named_and_not_created(kafka):
    assert f"has no topic '{kafka.input}'" in failure("run", *kafka.run_flags, *TO_THE_END)
    assert "check that --name" in failure("alerts", "--name", kafka.name, *kafka.flags)
    assert kafka.client.partitions(kafka.input) == []


def test_a_wrong_mapping_stops_at_start_and_loses_nothing(kafka):
    kafka.create()
    kafka.send([EVENT.replace(b"src", b"from")] * 10)
    line = failure("run", *kafka.run_flags, *TO_THE_END)
    assert "has no field 'src'. Its fields are: 'from', 'dst', 'time'" in line
    oddedge("run", *kafka.run_flags, *SKETCH, *TO_THE_END, "--src", "from")
    assert len(kafka.output("scores")) == 10


def test_a_wrong_mapping_on_a_topic_that_fills_later_loses_nothing(kafka):
    kafka.create()
    wrong = EVENT.replace(b"src", b"from")
    with service(*kafka.run_flags, *SKETCH) as running:
        kafka.send([wrong] * 2)
        running.wait_for(2)
        kafka.send([wrong] * 48)
        assert "has no field 'src'" in running.failure()
    oddedge("run", *kafka.run_flags, *SKETCH, *TO_THE_END, "--src", "from")
    assert len(kafka.output("scores")) == 50


def test_a_deleted_input_stops_the_service(kafka):
    kafka.create()
    with service(*kafka.run_flags, *SKETCH) as running:
        admin = AdminClient({"bootstrap.servers": kafka.bootstrap})
        admin.delete_topics([kafka.input])[kafka.input].result()
        kafka.create()
        assert f"the topic {kafka.input} has been deleted" in running.failure()


def test_publish_keeps_names_ids_and_numbers(kafka, tmp_path):
    (tmp_path / "in.csv").write_text("from,dst,time,amount,port,zip,secret\n007,7,1,12.5,22,01,x\n")
    flags = ["--topic", kafka.input, "--src", "from", "--attrs", "amount,port,zip"]
    oddedge("publish", tmp_path / "in.csv", *flags, *kafka.flags)
    (records,) = kafka.polls(kafka.input)
    event = {"from": "007", "dst": "7", "time": 1, "amount": 12.5, "port": 22, "zip": "01"}
    assert [json.loads(value) for value in records.values] == [event]
