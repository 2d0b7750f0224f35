import subprocess
import sys
from contextlib import suppress
from datetime import UTC, datetime

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from stream.check.findings import Deployment
from stream.check.registry import registry as probe
from stream.errors import RegistryError, SettingsError
from stream.ingest.records.table import ROW
from stream.ingest.registry import api, catalogue, decoder
from stream.security import web
from stream.settings import Settings
from stream.settings.sources import load
from tests.support.broker import free_port
from tests.support.credentials import SECRET, Certificates, TokenEndpoint
from tests.support.registry import Registry, header, record

EDGE = record("Edge", src="string", time="long")
SRC = {"src": "node"}


def one_edge(registry):
    return [header(registry.add(EDGE)) + b"\2a\2"]


def test_one_poll_mixes_versions_formats_and_plain_json(registry, reader):
    old = registry.avro(EDGE, [{"src": "a", "time": 1}, {"src": "d", "time": 4}])
    stamp = {"type": "long", "logicalType": "timestamp-millis"}
    evolved = record("Edge", port="int", time=stamp, origin="long")
    evolved["fields"][2]["aliases"] = ["src"]
    (new,) = registry.avro(
        evolved, [{"port": 9, "time": datetime.fromtimestamp(2, UTC), "origin": 5}]
    )
    (checked,) = registry.json({"type": "object", "title": "E"}, [{"src": "c", "time": 3}])
    poll = [old[0], new, None, checked, b"junk", old[1], b'{"src": "e"}', b"\0\0", header(99)]
    registry.requests.clear()
    for _ in range(2):
        records, rejected = reader.decode(poll, SRC | {"time": "time", "port": "value"})
        assert records.rows() == [
            ("a", "1.0", None, 0),
            ("5", "1970-01-01T00:00:02Z", "9", 1),
            ("c", "3.0", None, 3),
            ("d", "4.0", None, 5),
            ("e", None, None, 6),
        ]
        assert [row for row, _ in rejected] == [4, 7, 8]
    assert rejected[-1].reason == "the schema registry has no schema with the id 99"
    assert sorted(registry.requests) == [f"/schemas/ids/{n}" for n in (1, 2, 3, 99)]
    assert len(reader.paths(poll)) == 5


@pytest.mark.parametrize("poll", [[], [None], [b""], [header(1)]])
@pytest.mark.parametrize("wanted", [SRC, {}])
def test_a_poll_with_nothing_in_it_still_has_its_columns(registry, reader, poll, wanted):
    registry.add(EDGE)
    records, rejected = reader.decode(poll, wanted)
    assert (records.columns, len(records)) == ([*wanted, ROW], 0)
    assert len(rejected) == len(poll) - poll.count(None)


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.lists(st.tuples(st.sampled_from([b"", bytes(4), header(1)]), st.binary(max_size=4))))
def test_every_record_is_read_or_rejected(registry, reader, starts):
    poll = [*(start + rest[: 4 * (len(start) != 4)] for start, rest in starts), *one_edge(registry)]
    records, rejected = reader.decode(poll, SRC)
    assert sorted([*records[ROW], *(row for row, _ in rejected)]) == list(range(len(poll)))
    assert records.row(-1) == ("a", len(starts))


@pytest.mark.parametrize(
    ("outage", "said"),
    [
        ((500, {"error_code": 50001}), "HTTP 500"),
        ((503, b""), "HTTP 503"),
        ((429, b""), "HTTP 429"),
        ((401, b""), "HTTP 401. Check --registry-username"),
        ((403, {"error_code": 40301}), "HTTP 403"),
        ((404, b"<h1>No such route</h1>"), "HTTP 404. Check --registry-url"),
        ((404, {"error_code": 404}), "HTTP 404. Check --registry-url"),
        ((200, b"<h1>Log in</h1>"), "not a registry's"),
    ],
)
def test_an_outage_rejects_nothing(registry, reader, outage, said):
    poll, registry.outage = one_edge(registry), outage
    with pytest.raises(RegistryError, match=said):
        reader.decode(poll, SRC)
    registry.outage = None
    assert reader.decode(poll, SRC).records.rows() == [("a", 0)]
    registry.outage = outage
    assert reader.decode(poll, SRC).records.rows() == [("a", 0)]


def test_no_answer_is_an_outage(registry, reader, monkeypatch):
    closed = decoder(Settings(registry_url=f"http://127.0.0.1:{free_port()}"))
    with pytest.raises(RegistryError, match=r"did not answer.*refused"):
        closed.paths([header(1)])
    registry.shutdown()  # it still listens
    monkeypatch.setattr(web, "TIMEOUT_S", 0.05)
    with pytest.raises(RegistryError, match="timed out"):
        reader.decode([header(1)], SRC)


@pytest.mark.parametrize(
    ("schema", "said"),
    [
        ({"text": '{"type": "record"}'}, "not valid Avro"),
        ({"text": "message {", "kind": "PROTOBUF"}, "not valid Protobuf"),
        ({"text": "", "kind": "XML"}, "it is XML"),
        ({"text": '"A"', "references": {"A": "gone"}}, "version 1 of 'gone', which schema 1 needs"),
    ],
)
def test_a_schema_that_cannot_be_used_is_not_its_records_fault(registry, reader, schema, said):
    with pytest.raises(RegistryError, match=said):
        reader.decode([header(registry.add(**schema))], SRC)


def test_garbage_ids_are_asked_about_slowly_and_then_forgotten(registry, monkeypatch):
    monkeypatch.setattr(catalogue, "MISSES_AT_ONCE", 10)
    now, known = 0, registry.add(EDGE)
    client = api.Registry(Settings(registry_url=registry.url))
    schemas = catalogue.Catalogue(client, lambda: now)
    ids, asked = [known, *range(2, 37), 2**32 - 1], []
    for _ in range(4):  # each try comes later than a miss is kept for, and still they add up
        with suppress(RegistryError):
            found = schemas.decoders(ids)
        asked.append(len(registry.requests))
        now += catalogue.MISS_LIFETIME_S
    assert (asked, list(found)) == ([11, 21, 31, 36], [known])
    assert list(schemas.decoders([registry.add(EDGE)])) == [2]


def test_only_the_schemas_last_used_are_kept(registry, reader, monkeypatch):
    monkeypatch.setattr(catalogue, "MOST_SCHEMAS", 2)
    a, b, c = (one_edge(registry) for _ in range(3))
    for poll in (a, b, a, c, a, b):
        assert len(reader.decode(poll, SRC).records) == 1
    assert [path[-1] for path in registry.requests] == ["1", "2", "3", "2"]


def test_each_way_to_log_in(tmp_path, program):
    program("openssl")
    files, token = Certificates(tmp_path), tmp_path / "token"
    token.write_text("abc.def\n")
    with Registry(files) as registry, TokenEndpoint() as endpoint:
        poll = one_edge(registry)
        registry.admits = lambda credential: (
            credential == web.basic("me", SECRET)
            or credential in [f"Bearer {each}" for each in ("abc.def", *endpoint.issued)]
        )
        tls = {"url": registry.url, "tls_ca": files.ca, "tls_cert": files.cert}
        tls |= {"tls_key": files.key, "tls_key_password": SECRET}
        grant = {"oauth_url": endpoint.url, "oauth_client_id": "me"}

        def given(login):
            return Settings(**{f"registry_{name}": each for name, each in (tls | login).items()})

        for login in (
            {"username": "me", "password": SECRET},
            {"oauth_token_file": str(token)},
            grant | {"oauth_client_secret": SECRET},
        ):
            assert decoder(given(login)).decode(poll, SRC).records.rows() == [("a", 0)]
            (found,) = probe(Deployment(given(login), None))
            assert (found.status, found.text) == (
                "ok",
                f"{registry.url} serves AVRO, JSON, PROTOBUF",
            )
        for login, said in (
            ({"username": "me", "password": f"not-{SECRET}"}, "HTTP 401"),
            (grant | {"oauth_client_secret": f"not-{SECRET}"}, "invalid_client"),
            ({"tls_ca": files.stranger}, "Check --registry-tls-ca"),
        ):
            with pytest.raises(RegistryError, match=said):
                decoder(given(login)).decode(poll, SRC)
            (found,) = probe(Deployment(given(login), None))
            assert (found.status, said in found.text) == ("FAILED", True)
            assert SECRET not in found.text + repr(given(login))


@pytest.mark.parametrize(
    ("flags", "said"),
    [
        ({"registry_url": f"https://me:{SECRET}@example.com"}, "takes no login"),
        ({"registry_url": "example.com:8081"}, "expected one http"),
        ({"registry_password": SECRET}, "need --registry-url"),
        ({"registry_url": "http://example.com", "registry_password": SECRET}, "goes with"),
    ],
)
def test_wrong_settings(flags, said):
    with pytest.raises(SettingsError, match=said) as caught:
        load(flags, {}, None)
    assert SECRET not in str(caught.value)


def test_with_no_registry_the_reason_names_the_option():
    records, rejected = decoder(Settings()).decode([header(7) + b"\2", b'{"src": 1}', b"x"], SRC)
    assert records.rows() == [("1", 1)]
    assert ["--registry-url" in reason for _, reason in rejected] == [True, False]


def test_the_extra_is_needed_only_with_a_registry():
    script = """
import sys
sys.modules.update(dict.fromkeys(["fastavro", "google", "grpc_tools"]))
from stream.ingest.registry import decoder
from stream.settings import Settings
print(decoder(Settings()).paths([b'{"a": 1}']))
decoder(Settings(registry_url="http://example.com"))
"""
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert done.stdout == "[['a']]\n"
    assert "SettingsError: --registry-url needs the extra `registry`" in done.stderr
