import json
import subprocess
import sys
from datetime import datetime

HOSTILE = "a\x1b[2J\n2030-01-01 00:00:00 ERROR forged\u202e"
NOISY = """
import logging, sys, threading, warnings
from stream.cli.logs import start_logging

def fail():
    raise ValueError(sys.argv[2])

start_logging(sys.argv[1])
logging.getLogger("stream.any").info("Saw %s", sys.argv[2])
warnings.warn(sys.argv[2])
(thread := threading.Thread(target=fail)).start()
thread.join()
fail()
"""


def log_of(*arguments):
    done = subprocess.run([sys.executable, *arguments], capture_output=True, text=True)
    return done.returncode, done.stderr.split("\n")[:-1]


def test_every_json_line_is_one_object_even_in_a_crash():
    status, lines = log_of("-c", NOISY, "json", HOSTILE)
    entries = list(map(json.loads, lines))
    assert (status, all(line.isascii() for line in lines)) == (1, True)
    assert [each["level"] for each in entries] == ["info", "warning", "critical", "critical"]
    assert (entries[0]["logger"], entries[0]["message"]) == ("stream.any", f"Saw {HOSTILE}")
    assert datetime.fromisoformat(entries[0]["time"]).tzinfo
    assert entries[-1]["exception"].endswith(f"ValueError: {HOSTILE}")


def test_hostile_text_cannot_steer_the_terminal_or_forge_a_line():
    _, lines = log_of("-c", NOISY, "text", HOSTILE)
    assert lines[0].endswith(r"INFO Saw a\x1b[2J\n2030-01-01 00:00:00 ERROR forged\u202e")
    assert all(line.isprintable() and not line.startswith("2030") for line in lines)


def test_a_commands_last_word_is_json_too():
    status, (line,) = log_of("-m", "stream", "run", "--log-format", "json")
    assert (status, json.loads(line)["level"]) == (2, "error")
    assert "--input" in json.loads(line)["message"]
