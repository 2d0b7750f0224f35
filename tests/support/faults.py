"""Things going wrong, all on loopback: kills at random moments, and a network that can be cut."""

import random
import select
import socket
import socketserver
import time
from collections import Counter
from contextlib import closing, suppress
from itertools import islice
from threading import Thread

from tests.support.commands import get, oddedge, service

CLIENTS = ("kafka-python", "confluent")
_BEAT_S = 0.02


def feed(kafka, pending, seconds, per_s):
    """Send some of the pending values and keys, at a steady rate."""
    until = time.monotonic() + seconds
    with closing(kafka.client.producer(kafka.input)) as producer:
        while time.monotonic() < until:
            if part := list(islice(pending, round(per_s * _BEAT_S))):
                producer.send(kafka.input, *zip(*part, strict=True))
            time.sleep(_BEAT_S)
        producer.flush()


def kill_repeatedly(kafka, flags, records, *, kills, seed, clients=CLIENTS):
    """Give each worker a backlog and then live traffic, and kill it at a random moment after it
    is given the graph. A last one runs to the end. Counts the kills by client and by moment."""
    rng, doing, pending = random.Random(seed), Counter(), zip(*records, strict=True)
    flags = [*kafka.run_flags, *flags, "--scores", "--checkpoint-s", "0.7"]
    for number in range(kills):
        client = clients[number % len(clients)]
        with service(*flags, "--client", client) as running:
            feed(kafka, pending, 0.2, rng.uniform(0, 20_000))
            running.until(lambda: _doing(running) != "starting")
            feed(kafka, pending, 5 * rng.random() ** 1.5, 2000)
            doing[client, _doing(running)] += 1
            running.log()
            running.kill()
    oddedge("run", *flags, "--until-end", "--http", "127.0.0.1:0")
    return doing


def _doing(running):
    status, text = get(f"{running.url}/readyz")
    return "scoring" if status == 200 else text.split()[0].rstrip(":")


class Wire(socketserver.ThreadingTCPServer):
    """Carries connections from one loopback port to another. While cut, it drops all in silence."""

    daemon_threads = True

    def __init__(self, port, to_port):
        super().__init__(("127.0.0.1", port), _Carrier)
        self.to_port, self.is_cut = to_port, False
        Thread(target=self.serve_forever, daemon=True).start()

    def close(self):
        self.shutdown()
        self.server_close()


class _Carrier(socketserver.BaseRequestHandler):
    def handle(self):
        with suppress(OSError), socket.create_connection(("127.0.0.1", self.server.to_port)) as far:
            other, has_dropped = {self.request: far, far: self.request}, False
            # A connection that has lost bytes is reset when the network returns.
            while self.server.is_cut or not has_dropped:
                for end in select.select(list(other), [], [], 0.1)[0]:
                    if not (data := end.recv(2**16)):
                        return
                    has_dropped |= self.server.is_cut
                    if not has_dropped:
                        other[end].sendall(data)
