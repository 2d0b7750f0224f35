"""The command in a process of its own, forked from one that has loaded the libraries and kernels.

That loading is most of a short command's work. Run as a module, this is the process that forks.
"""

import gc
import json
import os
import select
import signal
import socket
import subprocess
import sys
import tempfile
import traceback
from contextlib import suppress
from importlib import import_module
from pathlib import Path
from threading import Lock

_LIBRARIES = "stream.cli.main", "polars", "kafka", "confluent_kafka", "prometheus_client", "fsspec"
_STARTING, _started = Lock(), []


def _parent():
    """The line to the process that forks, which ends when this one does."""
    with _STARTING:
        if not _started:
            ours, theirs = socket.socketpair(type=socket.SOCK_SEQPACKET)
            with theirs:
                command, root = [sys.executable, "-m", __name__], Path(__file__).parents[2]
                _started.extend([ours, subprocess.Popen(command, stdin=theirs, cwd=root)])
    return _started[0]


class Forked:
    """As much of ``subprocess.Popen`` as the tests use."""

    def __init__(self, command, *, stdout, stderr, cwd="."):
        self.args, self.returncode = command, None
        order = [list(map(str, command)), str(Path(cwd).resolve()), dict(os.environ)]
        self._reports, theirs = socket.socketpair(type=socket.SOCK_SEQPACKET)
        with theirs:
            files = [each.fileno() for each in (stdout, stderr, theirs)]
            socket.send_fds(_parent(), [json.dumps(order).encode()], files)
        self.pid = int(self._reports.recv(16))

    @classmethod
    def run(cls, command, *, timeout, **options):
        with tempfile.TemporaryFile("w+") as out, tempfile.TemporaryFile("w+") as error:
            with cls(command, stdout=out, stderr=error, **options) as process:
                process.wait(timeout)
            for file in (out, error):
                file.seek(0)
            return subprocess.CompletedProcess(command, process.poll(), out.read(), error.read())

    def poll(self, timeout=0):
        if self.returncode is None and select.select([self._reports], [], [], timeout)[0]:
            self.returncode = int(self._reports.recv(16, socket.MSG_PEEK))
        return self.returncode

    def wait(self, timeout=None):
        if self.poll(timeout) is None:
            raise subprocess.TimeoutExpired(self.args, timeout)
        return self.returncode

    def send_signal(self, number):
        if self.poll() is None:
            with suppress(ProcessLookupError):
                os.kill(self.pid, number)

    def terminate(self):
        self.send_signal(signal.SIGTERM)

    def kill(self):
        self.send_signal(signal.SIGKILL)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.kill()
        self.wait()
        self._reports.close()


def _load():
    os.environ.setdefault("OMP_NUM_THREADS", "1")  # as the command does
    gc.disable()
    for name in _LIBRARIES:
        import_module(name)
    from detectors import EdgeBatch, Pipeline

    rows = range(2000)
    for name in ("midas-f", "oddgraph"):
        Pipeline(name).process(EdgeBatch.of([*map(str, rows)], rows, rows))
    gc.freeze()
    gc.enable()


def _watch(order, stdout, stderr, reports):
    """Run a command in a child, and report its id and then its status."""
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    if pid := os.fork():
        os.write(reports, b"%d" % pid)
        os.write(reports, b"%d" % os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1]))
        return
    for number, file in enumerate([os.open(os.devnull, os.O_RDONLY), stdout, stderr]):
        os.dup2(file, number)
    sys.argv, folder, environment = json.loads(order)
    os.chdir(folder)
    os.environ.clear()
    os.environ.update(environment)
    import_module("stream.cli.main").command()


def _serve():
    _load()
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)  # the watchers need no waiting for
    line = socket.socket(fileno=0)
    while True:
        order, files, *_ = socket.recv_fds(line, 2**20, 3)
        if not order:
            os._exit(0)
        if not os.fork():
            status = 1
            try:
                _watch(order, *files)
            except SystemExit as leaving:  # as after --help
                status = leaving.code
                sys.stdout.flush()
            except BaseException:
                traceback.print_exc()
            finally:
                os._exit(status)
        for file in files:
            os.close(file)


if __name__ == "__main__":
    _serve()
