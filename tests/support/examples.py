"""The manual's code blocks, and a reader who follows them."""

import contextlib
import io
import logging
import os
import re
import runpy
import shlex
import signal
import subprocess
import sys
import uuid
from pathlib import Path
from unittest import mock

from stream.cli.main import main

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
SET_UP = ("make", "source")  # the tests run in what these make


def blocks(page, *languages):
    """A page's blocks of these languages, each as its language and text."""
    found = re.findall(r"^```(\w*)\n(.*?)^```", page.read_text(), re.DOTALL | re.MULTILINE)
    return [(language, text) for language, text in found if language in languages]


def commands(script):
    """Each command's line, and its words up to any pipe or redirection."""
    for line in script.replace("\\\n", " ").splitlines():
        if words := shlex.split(line, comments=True):
            ends = [n for n, word in enumerate(words) if word in ("|", ">", "<", "&", "&&")]
            yield line, words[: min(ends, default=None)]


class Reader:
    """Follows pages in the current folder. Our own commands run in this process, which saves
    their imports. One that would follow a topic stops at its end.
    """

    def __init__(self, bootstrap=None):
        self._own, self._names, self._output = uuid.uuid4().hex[:8], {}, ""
        self.transcript = ""
        self._variables = {"ODDEDGE_UNTIL_END": "1", "ODDEDGE_NAME": f"oddedge-{self._own}"}
        self._variables |= {"ODDEDGE_BOOTSTRAP": bootstrap or "", "ODDEDGE_HTTP": "127.0.0.1:0"}

    def follow(self, page, languages=("sh", "python", "toml", "text")):
        """Run a page, and give the number of lines of output that it promised."""
        promised = 0
        for language, text in blocks(page, *languages):
            if language == "text":
                for line in text.splitlines():
                    pattern = ".*".join(map(re.escape, line.split("…")))
                    assert re.search(f"^{pattern}$", self._output, re.M), (line, self._output)
                    promised += 1
            elif language == "toml":
                name = re.match(r"# (\S+\.toml)\n", text)[1]
                Path(name).write_text(self._apart(text))
                self._variables.pop("ODDEDGE_NAME", None)  # or it would win over the file's
            else:
                with _captured() as output, mock.patch.dict(os.environ, self._variables):
                    if language == "python":
                        exec(text, self._names)
                    else:
                        for line, words in commands(self._apart(text)):
                            _run(line, words, output)
                self._output = output.getvalue()
                self.transcript += self._output
        return promised

    def _apart(self, text):
        """Give services and topics names of their own, and take any free port."""
        text = re.sub(r"(--http \S+):\d+", r"\1:0", text)
        names = r'((?:--name |--input |^name = "|^input = "|state/)\w+)'
        return re.sub(names, rf"\1-{self._own}", text, flags=re.MULTILINE)


def _run(line, words, output):
    if words[0] == "oddedge":
        assert main(words[1:]) == 0, (line, output.getvalue())
    elif words[:2] == ["python", "-m"]:
        with (
            Path(line.partition(" > ")[2]).open("w") as file,
            contextlib.redirect_stdout(file),
            mock.patch.object(sys, "argv", words[2:]),
        ):
            runpy.run_module(words[2], run_name="__main__")
    elif words[0] not in SET_UP:
        output.write(subprocess.check_output(["bash", "-euo", "pipefail", "-c", line], text=True))


@contextlib.contextmanager
def _captured():
    """All that is printed or logged. The command's own handlers are gone afterwards."""
    output = io.StringIO()
    with contextlib.ExitStack() as stack:
        for number in (signal.SIGINT, signal.SIGTERM):
            stack.callback(signal.signal, number, signal.getsignal(number))
        for logger in map(logging.getLogger, ("stream", "kafka", "librdkafka")):
            stack.callback(logger.setLevel, logger.level)
        stack.enter_context(mock.patch.object(logging.root, "handlers", []))
        stack.enter_context(contextlib.redirect_stdout(output))
        stack.enter_context(contextlib.redirect_stderr(output))
        yield output
