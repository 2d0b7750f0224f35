"""The log, on standard error: a line for each record, whatever text the record quotes."""

import json
import logging
import sys
import threading
from datetime import UTC, datetime
from typing import Any

from stream.triage.text import printable


class _Text(logging.Formatter):
    def formatMessage(self, record: logging.LogRecord) -> str:  # noqa: N802
        when = self.formatTime(record, "%Y-%m-%d %H:%M:%S")
        return f"{when} {record.levelname} {printable(record.message)}"

    def formatException(self, ei: Any) -> str:  # noqa: N802
        return "\n".join(f"  {printable(line)}" for line in super().formatException(ei).split("\n"))


class _Json(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        entry = {
            "time": datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds"),
            "level": record.levelname.lower(),
            "logger": record.name,
            "message": record.getMessage(),
        }
        if record.exc_info:
            entry["exception"] = self.formatException(record.exc_info)
        return json.dumps(entry)


def _crashed(*exception: Any) -> None:
    logging.getLogger("stream").critical("An unexpected fault", exc_info=exception[:3])


def start_logging(log_format: str) -> None:
    """Send our log, the libraries' warnings and any crash to standard error."""
    handler = logging.StreamHandler()
    handler.setFormatter(_Json() if log_format == "json" else _Text())
    logging.basicConfig(handlers=[handler])
    logging.captureWarnings(True)
    sys.excepthook, threading.excepthook = _crashed, lambda fault: _crashed(*fault)
    logging.getLogger("stream").setLevel(logging.INFO)
    # The clients log each failed try to connect. The adapters report what came of it, once.
    for client in ("kafka", "librdkafka"):
        logging.getLogger(client).setLevel(logging.CRITICAL + 1)
