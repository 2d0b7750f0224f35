"""One Apache Kafka node on loopback. Run as a module, it serves 127.0.0.1:9092 until Ctrl-C."""

import fcntl
import hashlib
import os
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path

POM = Path(__file__).parent / "kafka" / "pom.xml"
CACHE = Path(__file__).parents[2] / ".cache"


class NoBrokerError(Exception):
    pass


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def jars():
    folder = CACHE / f"kafka-{hashlib.sha256(POM.read_bytes()).hexdigest()[:12]}"
    if not shutil.which("java"):
        raise NoBrokerError("Apache Kafka needs Java 17 or later, and there is no `java`")
    CACHE.mkdir(exist_ok=True)
    with (CACHE / "kafka.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)  # several test processes come here at once
        if folder.exists():
            return folder
        if not shutil.which("mvn"):
            raise NoBrokerError("Kafka's jars are fetched by Maven, and there is no `mvn`")
        draft = folder.with_suffix(".partial")
        command = ["mvn", "-q", "-B", "-f", POM, "dependency:copy-dependencies"]
        done = subprocess.run(
            [*command, f"-DoutputDirectory={draft}"], capture_output=True, text=True
        )
        if done.returncode:
            raise NoBrokerError(f"Maven could not fetch Kafka's jars: {done.stdout[:400]}")
        draft.rename(folder)
    return folder


class Broker:
    def __init__(self, folder, port=None, listeners=None, properties=None, brief=False):
        """``listeners`` gives the protocol and port of each further one, by its name. A ``brief``
        one does too little work to repay Java's optimising compiler."""
        self.port = port or free_port()
        if listening(self.port):
            raise NoBrokerError(f"port {self.port} is in use")
        self.address = f"127.0.0.1:{self.port}"
        self.log = Path(folder, "kafka.log")
        self._config = Path(folder, "server.properties")
        self._java = [
            "java",
            "-Xmx768m",
            "-XX:+UseSerialGC",
            "-Dlog4j2.level=WARN",
            *["-XX:TieredStopAtLevel=1"] * brief,
            "-cp",
            f"{jars()}/*",
        ]
        # A second listener names a port that a test may carry to it, and cut.
        self.wire_ports = free_port(), free_port()
        far, near = (f"WIRE://127.0.0.1:{port}" for port in self.wire_ports)
        controller = f"127.0.0.1:{free_port()}"
        listeners = listeners or {}
        more = "".join(f",{name}://127.0.0.1:{port}" for name, (_, port) in listeners.items())
        protocols = dict.fromkeys(("PLAINTEXT", "WIRE", "CONTROLLER"), "PLAINTEXT")
        protocols |= {name: protocol for name, (protocol, _) in listeners.items()}
        properties = {
            "process.roles": "broker,controller",
            "node.id": 1,
            "controller.quorum.voters": f"1@{controller}",
            "controller.listener.names": "CONTROLLER",
            "listeners": f"PLAINTEXT://{self.address},{near},CONTROLLER://{controller}{more}",
            "advertised.listeners": f"PLAINTEXT://{self.address},{far}{more}",
            "listener.security.protocol.map": ",".join(map(":".join, protocols.items())),
            "log.dirs": Path(folder, "data"),
            "group.initial.rebalance.delay.ms": 0,
            "offsets.topic.num.partitions": 1,
            "offsets.topic.replication.factor": 1,
            "transaction.state.log.num.partitions": 1,
            "transaction.state.log.replication.factor": 1,
            "transaction.state.log.min.isr": 1,
            "share.coordinator.state.topic.replication.factor": 1,
            "share.coordinator.state.topic.min.isr": 1,
            **(properties or {}),
        }
        self._config.write_text("".join(f"{key}={value}\n" for key, value in properties.items()))
        command = ["kafka.tools.StorageTool", "format", "-t", "b2RkZWRnZS1jbHVzdGVyLQ", "-c"]
        done = subprocess.run([*self._java, *command, self._config], capture_output=True, text=True)
        if done.returncode:
            raise NoBrokerError(f"Kafka could not format its storage: {done.stderr[:400]}")

    def start(self):
        with self.log.open("ab") as log:
            command = [*self._java, "kafka.Kafka", self._config]
            self.process = subprocess.Popen(command, stdout=log, stderr=log)
        deadline = time.monotonic() + 90
        while not listening(self.port):
            if self.process.poll() is not None or time.monotonic() > deadline:
                self.process.kill()
                raise NoBrokerError(f"Kafka did not start: {self.log.read_text()[-800:]}")
            time.sleep(0.2)

    def stop(self):
        self.process.terminate()
        try:
            self.process.wait(30)
        except subprocess.TimeoutExpired:
            self.kill()

    def kill(self):
        self.process.kill()
        self.process.wait()

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *_):
        self.stop()


@contextmanager
def serving(folder):
    """The address of the broker in TEST_KAFKA_BOOTSTRAP, or else of one that runs meanwhile."""
    if named := os.environ.get("TEST_KAFKA_BOOTSTRAP"):
        yield named
        return
    with Broker(folder) as broker:
        yield broker.address


if __name__ == "__main__":
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        with tempfile.TemporaryDirectory() as folder, Broker(folder, 9092) as broker:
            print(
                f"Apache Kafka is at {broker.address}. Ctrl-C stops it and deletes its data.",
                flush=True,
            )
            broker.process.wait()
            sys.exit(f"Kafka stopped: {broker.log.read_text()[-800:]}")
    except NoBrokerError as error:
        sys.exit(f"make kafka: {error}")
    except KeyboardInterrupt:
        pass
