import polars as pl

from tests.support.cluster import SKETCH
from tests.support.commands import get, service
from tests.support.credentials import SECRET
from tests.support.registry import header, record
from tests.support.streams import traffic


def test_avro_is_scored_across_a_new_schema_and_an_outage(fast_kafka, registry, tmp_path):
    kafka, edges = fast_kafka, traffic(2000, 0).select("src", "dst", "time")
    events = edges.with_columns((pl.col("time") * 10**6).cast(pl.Int64), port=443).to_dicts()
    stamp = {"type": "long", "logicalType": "timestamp-micros"}
    old = registry.avro(record("E", src="string", dst="string", time=stamp), events[:1000])
    newer = record("E", port="int", time=stamp, src=["null", "string"], dst="string")
    new = registry.avro(newer, events[1000:])
    (password := tmp_path / "password").write_text(SECRET)
    login = "--registry-username", "me", "--registry-password-file", password
    registry.admits = bool
    kafka.create()
    kafka.send(old)
    with service(*kafka.run_flags, *SKETCH, "--registry-url", registry.url, *login) as running:
        running.wait_for(1000)
        registry.outage = 503, b""
        kafka.send([*new[:500], new[500][:-1], header(99), *new[500:]])
        running.says("Waiting, with nothing rejected.*HTTP 503")
        running.until(lambda: not running.is_ready())
        assert "schema registry" in get(f"{running.url}/readyz")[1]
        assert running.metric("oddedge_events_total") == 1000
        registry.outage = None
        running.wait_for(2002)
        running.until(running.is_ready)
        running.stop()
        assert SECRET not in running.log()
    assert kafka.audit()[:2] == (2000, 2)
    assert [each["offset"] for each in kafka.output("rejected")] == [1500, 1501]
    sent = [(each["src"], each["dst"], each["time"] / 10**6) for each in events]
    assert kafka.scores().select("src", "dst", "time").rows() == sent
