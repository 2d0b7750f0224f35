"""The real command against Apache Kafka, with each client."""

import json
import subprocess

import polars as pl
import pytest
from confluent_kafka import Producer
from confluent_kafka.admin import NewPartitions

from stream.kafka.topics import Topic
from stream.runtime.outputs import json_records
from tests.support.broker import free_port, listening
from tests.support.cluster import EVENT, RESULTS, SKETCH, TO_THE_END, gist
from tests.support.commands import failure, get, oddedge, service, until
from tests.support.streams import traffic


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
    # The file's end closes what is open. The service leaves that for its next run.
    assert list(map(gist, alerts)) == list(map(gist, in_file[: len(alerts)]))
    assert {alert["status"] for alert in in_file[len(alerts) :]} <= {"closed"}
    assert all(alert["backfill"] for alert in alerts)
    sample = alerts[0]["samples"][0]
    assert scores.row(sample["offset"], named=True) | sample == scores.row(
        sample["offset"], named=True
    )

    printed = oddedge("alerts", "--name", kafka.name, "--until-end", "--json", *kafka.flags).stdout
    assert [json.loads(line) for line in printed.splitlines()] == alerts


def test_bad_records_are_set_aside(kafka, client_name):
    payload = client_name == "confluent"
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


def test_a_backlog_in_twelve_partitions_is_scored_in_time_order(kafka):
    """One partition is far longer than the buffers, two are empty, and some times are wild."""
    edges = traffic(ordinary=40_000, incidents=0).drop("id").with_row_index("row")
    row, wild = pl.col("row"), {11: 4.07e9, 5000: 0.0, 5001: 4.07e9, 30_000: 0.0}
    edges = edges.with_columns(time=row.replace_strict(wild, default=pl.col("time")))
    kafka.create(partitions=12)
    for (partition,), own in edges.group_by(pl.min_horizontal(row % 20, 9)):
        kafka.send(json_records(own), partition=partition)
    oddedge("run", *kafka.run_flags, *SKETCH, *TO_THE_END, "--memory", "16MB", "--id", "row")
    rows = kafka.scores()["id"].cast(int)
    assert rows.sort().equals(edges["row"].cast(int), check_names=False)
    # A wild time moves its neighbours' medians by one place in their partition.
    assert (rows - pl.int_range(len(rows), eager=True)).abs().max() <= 40


def test_a_first_start_begins_where_it_is_told(kafka):
    kafka.create()
    producer = Producer({"bootstrap.servers": kafka.bootstrap})
    for day in range(3):
        producer.produce(kafka.input, b'{"src": 1, "dst": 2}', timestamp=1 + day * 86_400_000)
    producer.flush()
    flags = [*kafka.run_flags, *SKETCH, *TO_THE_END]
    oddedge("run", *flags, "--from", "1970-01-02")
    assert kafka.scores()["time"].to_list() == [86_400.001, 172_800.001]
    oddedge("state", "reset", "--yes", "--name", kafka.name, *kafka.flags)
    assert kafka.checkpoints() == []
    oddedge("run", *flags, "--from", "latest")
    kafka.send([EVENT])
    assert "--from is for a first start" in oddedge("run", *flags, "--from", "earliest").stderr
    assert kafka.scores()["offset"].to_list() == [1, 2, 3]


def test_a_partition_added_later_is_read(kafka):
    kafka.create()
    with service(*kafka.run_flags, *SKETCH) as running:
        kafka.send([EVENT])
        running.wait_for(1)
        kafka.admin.create_partitions([NewPartitions(kafka.input, 2)])[kafka.input].result()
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
    with service(*kafka.run_flags, *SKETCH) as running:
        running.wait_for(1)
        running.until(lambda: running.metric("oddedge_consumer_lag_records") == 0)
        running.stop()
    kafka.checkpoints()[-1].unlink()
    assert "replayed 1 edges" in oddedge("run", *kafka.run_flags, *SKETCH, *TO_THE_END).stderr
    assert [score["offset"] for score in kafka.output("scores")] == [0]


def test_a_missing_topic_is_named_and_not_created(kafka):
    assert f"has no topic '{kafka.input}'" in failure("run", *kafka.run_flags, *TO_THE_END)
    assert "check that --name" in failure("alerts", "--name", kafka.name, *kafka.flags)
    assert kafka.client.partitions(kafka.input) == []


def test_a_deleted_input_stops_the_service(kafka):
    kafka.create()
    with service(*kafka.run_flags, *SKETCH) as running:
        running.says("Scoring")
        Topic(kafka.input, None).delete(kafka.client)
        kafka.create()
        assert f"the topic {kafka.input} has been deleted" in running.failure()
    assert "`oddedge state reset`" in failure("run", *kafka.run_flags, *SKETCH, *TO_THE_END)


def test_publish_keeps_names_ids_and_numbers(kafka, tmp_path):
    (tmp_path / "in.csv").write_text("from,dst,time,amount,port,zip,secret\n007,7,1,12.5,22,01,x\n")
    flags = ["--topic", kafka.input, "--src", "from", "--attrs", "amount,port,zip"]
    oddedge("publish", tmp_path / "in.csv", *flags, *kafka.flags)
    (records,) = kafka.polls(kafka.input)
    event = {"from": "007", "dst": "7", "time": 1, "amount": 12.5, "port": 22, "zip": "01"}
    assert [json.loads(value) for value in records.values] == [event]
