"""Running the real command, as a user does."""

import os
import re
import subprocess
import sys
import tempfile
import time
import urllib.error
import urllib.request
from contextlib import contextmanager
from functools import cached_property, partial
from pathlib import Path

from prometheus_client.parser import text_string_to_metric_families

from tests.support.forking import Forked

ODDEDGE = Path(sys.executable).with_name("oddedge")
_CAPTURED = {"capture_output": True, "text": True}


def _may_fork(options):
    """A benchmark, or a test that gives an environment or input, starts the program afresh."""
    return "PYTEST_CURRENT_TEST" in os.environ and options.keys() <= {"cwd"}


def oddedge(*arguments, ok=True, **options):
    command = [ODDEDGE, *map(str, arguments)]
    run = Forked.run if _may_fork(options) else partial(subprocess.run, **_CAPTURED)
    done = run(command, timeout=180, **options)
    assert "Traceback" not in done.stderr, done.stderr
    assert (done.returncode == 0) == ok, done.stderr
    return done


def failure(*arguments, **options):
    """The one line that a failing command prints, beside any log of its progress."""
    lines = oddedge(*arguments, ok=False, **options).stderr.splitlines()
    (line,) = (line for line in lines if not re.match(r"[\d :-]+ (INFO|WARNING) ", line))
    return line


def until(condition, timeout_s=90):
    deadline = time.monotonic() + timeout_s
    while not (result := condition()):
        assert time.monotonic() < deadline, "the wait timed out"
        time.sleep(0.1)
    return result


def get(url):
    try:
        with urllib.request.urlopen(url, timeout=10) as response:
            return response.status, response.read().decode()
    except urllib.error.HTTPError as error:
        return error.code, error.read().decode()


class Running:
    def __init__(self, process, log):
        self.process, self._log = process, log

    @cached_property
    def url(self):
        return self.says(r"(http://\S+)/metrics")[1]

    def log(self):
        text = self._log.read_text()
        assert self.process.poll() in (None, 0), text
        assert "Traceback" not in text, text
        return text

    def says(self, pattern):
        return self.until(lambda: re.search(pattern, self.log()))

    def until(self, condition):
        try:
            return until(lambda: self.log() is not None and condition())
        except AssertionError as error:
            raise AssertionError(f"{error}\n{self._log.read_text()}") from None

    def is_ready(self):
        return get(f"{self.url}/readyz")[0] == 200

    def kill(self):
        self.process.kill()
        self.process.wait()

    def metric(self, name, **labels):
        families = text_string_to_metric_families(get(f"{self.url}/metrics")[1])
        samples = [sample for family in families for sample in family.samples]
        return sum(
            s.value for s in samples if s.name == name and labels.items() <= s.labels.items()
        )

    def wait_for(self, records):
        self.until(lambda: self.metric("oddedge_events_total") >= records)

    def failure(self):
        """Wait for it to stop by itself, and give its last line."""
        assert self.process.wait(60) == 1
        assert "Traceback" not in self._log.read_text()
        return self._log.read_text().splitlines()[-1]

    def stop(self):
        self.process.terminate()
        assert self.process.wait(30) == 0, self._log.read_text()


@contextmanager
def service(*arguments, **options):
    with tempfile.NamedTemporaryFile() as log:
        command = [ODDEDGE, "run", "--http", "127.0.0.1:0", *map(str, arguments)]
        start = Forked if _may_fork(options) else subprocess.Popen
        with start(command, stdout=log, stderr=log, **options) as process:
            try:
                yield Running(process, Path(log.name))
            finally:
                process.kill()
