"""A secured broker that denies by default. It is slow to start, so one test tells every story."""

import json
import os
import re
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from pathlib import Path
from unittest.mock import patch

import pytest

from stream.check.probes import findings
from stream.errors import UnreachableError
from stream.kafka.client import Note
from stream.kafka.kafka_python.connection import _LISTENER
from stream.kafka.rights import DeniedError, Right
from stream.kafka.topics import OwnTopics, Topic, read_back
from stream.runtime import review
from stream.runtime.follow import follow
from stream.runtime.setup import open_client
from stream.service import upkeep
from stream.settings import Settings, flag
from tests.support.broker import NoBrokerError
from tests.support.cluster import SKETCH, Kafka
from tests.support.commands import get, oddedge, service, until
from tests.support.credentials import SECRET, TokenEndpoint, unsigned_token
from tests.support.faults import CLIENTS
from tests.support.secured import SecuredBroker
from tests.support.streams import records, traffic
from tests.support.workers import work

PAGE = Path(__file__).parents[2] / "docs" / "clusters.md"
ROLES = "alerts", "rejected", "scores", "feedback", "owners", "journal", "graphs"
QUICK_FAILOVER = "session.timeout.ms=2000,heartbeat.interval.ms=200"


@pytest.fixture
def broker(tmp_path, program):
    program("openssl")
    try:
        broker = SecuredBroker(tmp_path)
    except NoBrokerError as error:
        pytest.skip(str(error))
    with broker:
        yield broker


@pytest.mark.long
def test_a_secured_cluster(broker):
    stories = [
        (story, client)
        for story in (the_documented_rights, every_login, refusals, renewal)
        for client in CLIENTS
    ]
    with ThreadPoolExecutor(4) as pool:  # most of their time is spent waiting
        jobs = [pool.submit(at_least_once, broker)]
        jobs += [pool.submit(story, broker, client) for story, client in stories]
        for job in jobs:
            job.result()
    for client in CLIENTS:  # kafka-python has one log, so these would confuse any other story
        wrong_logins(broker, client)


def documented(command, kafka):
    """The rights that the manual gives a command."""
    rows = re.findall(rf"^\| `{command}` \| (.+?) \| `(.+?)` \| (.+?) \|", PAGE.read_text(), re.M)
    assert rows
    return [
        Right(operation, kind, name.replace("INPUT", kafka.input).replace("NAME", kafka.name))
        for kind, name, operations in rows
        for operation in operations.split(", ")
    ]


def login(broker, user, client, **more):
    return {
        "bootstrap": broker.at["SASL"],
        "client": client,
        "tls_ca": broker.certificates.ca,
        "sasl": "SCRAM-SHA-512",
        "sasl_username": user,
        "sasl_password": SECRET,
    } | more


def as_flags(broker, settings):
    """Settings as a user types them, with the password in a file."""
    path = broker.certificates.folder / f"password-{time.monotonic_ns()}"
    path.write_text(settings["sasl_password"] + "\n")
    shown = {name: value for name, value in settings.items() if name != "sasl_password"}
    return ["--sasl-password-file", path, *(f"{flag(name)}={shown[name]}" for name in shown)]


def create_topics(kafka, settings, slots=1):
    kafka.create()
    for topic in OwnTopics.of(Settings(**settings)):
        topic.ensure(kafka.client, slots if topic.internal else 1)


def failed(settings, **more):
    found = findings(Settings(**settings, **more))
    return [f"{each.subject}: {each.text}" for each in found if each.status != "ok"]


def the_documented_rights(broker, client):
    """Each command has a user of its own, who has only what the manual lists."""
    with closing(Kafka(broker.address, client)) as kafka:
        graphs = {"graph": "tenant", "graph_slots": 2} if client == "confluent" else {}
        # One service has a name to which no right refers, and so must use each name it is given.
        names = {"name": kafka.name}
        if client == "confluent":
            names = {f"{role}_topic": f"{kafka.name}.{role}" for role in ROLES}
            names |= {"group": kafka.name, "transaction_prefix": kafka.name, "name": "forbidden"}

        def user(name, command):
            broker.allow(name, documented(command, kafka))
            return login(broker, name, client, **names)

        worker = user("worker", "run") | graphs | {"input": kafka.input}
        create_topics(kafka, worker, 3)
        source = broker.certificates.folder / f"{kafka.name}.jsonl"
        events = [{"src": f"a{n}", "dst": "b", "time": n, "tenant": n % 2} for n in range(50)]
        source.write_text("\n".join(map(json.dumps, events)))
        publisher = as_flags(broker, user("publisher", "publish"))
        said = oddedge(
            "publish", source, *publisher, "--input", kafka.input, "--keep", "tenant"
        ).stderr
        kafka.send([b"junk"])

        with service(*as_flags(broker, worker), *SKETCH, "--checkpoint-s", "0.1") as running:
            running.wait_for(51)
            assert failed(worker, scores=True, detector="midas-f", snapshot_events=100) == []
            journal = f"{kafka.name}.journal"
            while not kafka.client.offsets(journal, [0], "first")[0]:  # until it is trimmed
                kafka.send([json.dumps(events[-1]).encode()])
                time.sleep(0.2)
                running.log()
            assert running.metric("oddedge_recoveries_total") == 0
            said += get(f"{running.url}/metrics")[1]
            running.stop()
            said += running.log()
            assert "allow" not in running.log()
        assert (len(kafka.scores()) >= 50, len(kafka.output("rejected"))) == (True, 1)

        reader = Settings(**user("reader", "alerts"))
        with closing(kafka.client.producer()) as producer:  # so that there is something to read
            producer.append(Note(f"{kafka.name}.alerts", 0, b"no alert"))
        with open_client(reader) as connection:
            assert list(follow(connection, reader, threading.Event(), until_end=True)) == []
        inspector = Settings(**user("inspector", "state inspect"))
        with open_client(inspector) as connection:
            assert upkeep.inspect(inspector, connection)["slots"][0]["entry"]
        stored = Path(os.environ["XDG_STATE_HOME"], "oddedge", names["name"]).rglob("*.*")
        kept = [path.read_bytes() for path in stored]
        assert kept
        kept += kafka.values("owners")
        assert not any(SECRET.encode() in each for each in [said.encode(), *kept])
        resetter = Settings(**user("resetter", "state reset"))
        with open_client(resetter) as connection:
            upkeep.reset(resetter, connection, confirmed=True)
        assert not kafka.client.describe(journal)


def at_least_once(broker):
    """A user with no right to transactions is told of the setting, and loses nothing to a kill."""
    values, keys = records(traffic())
    with closing(Kafka(broker.address, "confluent")) as kafka:
        rights = documented("run", kafka)
        broker.allow("worker", [each for each in rights if each.kind != "transactional id"])
        worker = login(broker, "worker", "confluent", name=kafka.name, input=kafka.input)
        create_topics(kafka, worker)
        (only,) = failed(worker)
        assert (
            f"prefix '{kafka.name}.'. Where transactions are forbidden, choose --delivery" in only
        )

        worker |= {"delivery": "at-least-once", "client_properties": QUICK_FAILOVER}
        flags = [*as_flags(broker, worker), *SKETCH]
        kafka.send(values[:5000], keys[:5000])
        with service(*flags, "--client", "kafka-python") as running:
            running.wait_for(5000)
            scores = f"{kafka.name}.scores"
            kafka.send(values[5000:], keys[5000:])
            while kafka.client.offsets(scores, [0], "end")[0] == 5000:  # until mid-commit
                running.log()
            running.kill()
        work(kafka, **worker)
        assert all(kafka.audit(repeats=True))
        assert kafka.committed() == {(kafka.input, 0): len(values)}
        verdicts(broker, kafka)


def verdicts(broker, kafka):
    """These commands need an alert, and the documented rights."""
    incident = kafka.output("alerts")[0]["id"]
    said = {"incident": incident, "verdict": "benign", "by": "me", "note": ""}
    broker.allow("publisher", documented("feedback", kafka))
    broker.allow("reader", documented("mutes", kafka))
    judge, reader = (
        Settings(**login(broker, user, "confluent", name=kafka.name))
        for user in ("publisher", "reader")
    )
    with open_client(judge) as connection:
        review.give(connection, judge, said, confirmed=True)
    with open_client(reader) as connection:
        assert [each.incident for each in review.active_mutes(connection, reader)] == [incident]


def exercise(settings, kafka):
    """Use each kind of client: admin, producer, transactions, consumer and member."""
    topic, name = kafka.input, kafka.name
    with open_client(settings) as client:
        with closing(client.producer(topic)) as producer:
            producer.send(topic, [b"sent"])
            producer.flush()
        with closing(client.transactions(name, name, topic)) as producer:
            offset = producer.commit(Note(topic, 0, b"noted"), topic, {0: 1})
        read = until(lambda: dict(read_back(client, topic, 0, offset - 1)).get(offset))
        assert read == b"noted"
        with closing(client.join(name, topic, id)) as member:
            until(lambda: member.poll(0.05))


def everything_on(kafka):
    return [Right("All", kind, f"{kafka.name}*") for kind in ("topic", "group", "transactional id")]


def every_login(broker, client):
    files = broker.certificates
    with closing(Kafka(broker.address, client)) as kafka:
        kafka.create()
        for user in ("alice", "carol"):
            broker.allow(user, everything_on(kafka))
        tls = {"client": client, "tls_ca": files.ca}
        mutual = {"tls_cert": files.cert, "tls_key": files.key, "tls_key_password": SECRET}
        by_name = broker.at["TLS"].replace("127.0.0.1", "localhost")
        for settings in (
            tls | {"bootstrap": by_name, "tls_verify_host": False},
            tls | mutual | {"bootstrap": broker.at["MTLS"]},
            login(broker, "alice", client, sasl="SCRAM-SHA-256"),
            login(broker, "alice", client, sasl="PLAIN"),
            login(broker, "alice", client, sasl="PLAIN", bootstrap=broker.at["BARE"], tls=False),
        ):
            exercise(Settings(**settings), kafka)


def bearer(broker, client, **more):
    shared = {"bootstrap": broker.at["SASL"], "client": client, "tls_ca": broker.certificates.ca}
    return shared | {"sasl": "OAUTHBEARER"} | more


def renewal(broker, client):
    """A connection outlasts its first token, and a token file serves as well."""
    with closing(Kafka(broker.address, client)) as kafka, TokenEndpoint(lifetime_s=4) as endpoint:
        kafka.create()
        broker.allow("alice", everything_on(kafka))
        grant = {"oauth_client_id": "alice", "oauth_client_secret": SECRET}
        settings = Settings(**bearer(broker, client, oauth_url=endpoint.url, **grant))
        with open_client(settings) as connection:
            expired_at = time.monotonic() + endpoint.lifetime_s + 1
            until(lambda: connection.describe(kafka.input) and time.monotonic() > expired_at)
        assert len(endpoint.issued) > 1
        file = broker.certificates.folder / f"{kafka.name}.token"
        file.write_text(unsigned_token("alice", 600) + "\n")
        exercise(Settings(**bearer(broker, client, oauth_token_file=str(file))), kafka)


def refusals(broker, client):
    """Each refusal names the right that is missing, and granting that one gets further."""
    with closing(Kafka(broker.address, client)) as kafka:
        kafka.create()
        topic, name = kafka.input, kafka.name
        settings, named = Settings(**login(broker, "nobody", client, name=name)), []
        broker.allow("nobody", [Right("Write", "topic", "another")])
        for _ in range(4):
            with pytest.raises(DeniedError) as caught:
                exercise(settings, kafka)
            said = str(caught.value)
            assert ("at-least-once" in said) == ("transactional id" in said)
            named.append(Right(*re.search(r"needs (\w+) on the (.+?) (\S+)\. `", said).groups()))
            broker.allow("nobody", named[-1:])
        exercise(settings, kafka)
        assert sorted(named) == [
            ("Read", "group", name),
            ("Read", "topic", topic),
            ("Write", "topic", topic),
            ("Write", "transactional id", name),
        ]

        Topic(f"{name}.owners", 60).ensure(kafka.client)
        broker.allow("nobody", [Right("All", "topic", f"{name}.owners")])
        broker.allow("nobody", [Right("Read", "topic", f"{name}.journal")])
        found = "\n".join(failed(login(broker, "nobody", client, name=name, input=topic)))
        assert f"allow Write on the topic {name}.rejected" in found
        assert "owners: it must keep records for ever. Set retention.ms=-1\n" in found
        assert "journal: it does not exist. Allow Create on it, or create it with 1 part" in found


@contextmanager
def deaf_to_earlier_clients():
    """A command ends when it is shut out. Here its client lives on, and fills the one log."""
    earlier = {thread.ident for thread in threading.enumerate()} - {threading.get_ident()}
    with patch.object(_LISTENER, "filters", [lambda said: said.thread not in earlier]):
        yield


def wrong_logins(broker, client):
    at, files, wrong = broker.at, broker.certificates, f"not-{SECRET}"
    tls = {"client": client, "tls_ca": files.ca}
    with TokenEndpoint() as endpoint:
        grant = {"oauth_url": endpoint.url, "oauth_client_id": "a", "oauth_client_secret": wrong}
        for settings, cause in (
            ({"client": client, "bootstrap": at["TLS"]}, "that port expects TLS"),
            (tls | {"bootstrap": broker.address}, "hangs up on TLS"),
            (tls | {"bootstrap": at["TLS"], "tls_ca": files.stranger}, "is not trusted"),
            (tls | {"bootstrap": at["TLS"].replace("127.0.0.1", "localhost")}, "name that host"),
            (tls | {"bootstrap": at["MTLS"]}, "wants a client certificate"),
            # kafka-python may notice that Kafka hangs up before it reads why.
            (login(broker, "alice", client, sasl_password=wrong), "the login. Check .*password"),
            (bearer(broker, client, **grant), r"gave no token \(HTTP 401, invalid_client\)"),
        ):
            with deaf_to_earlier_clients(), pytest.raises(UnreachableError, match=cause) as caught:
                open_client(Settings(**settings))
            assert SECRET not in str(caught.value)
