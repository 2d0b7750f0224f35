"""``/metrics``, ``/healthz`` and ``/readyz``."""

import socket
import threading
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler
from socketserver import ThreadingTCPServer
from typing import Any
from urllib.parse import urlsplit

from prometheus_client import CollectorRegistry, disable_created_metrics
from prometheus_client.exposition import choose_encoder

from stream.errors import SettingsError
from stream.settings.values import address

_TEXT = "text/plain; charset=utf-8"


class Endpoints(ThreadingTCPServer):
    """Serves in the background from the moment it is made.

    Attributes
    ----------
    registry
        The metrics to serve.
    unready
        Why the service is not scoring live events, or nothing if it is.
    """

    allow_reuse_address = daemon_threads = True

    def __init__(self, where: str) -> None:
        disable_created_metrics()
        self.registry = CollectorRegistry()
        self.unready: str | None = "starting"
        host, port = address(where)
        self.address_family = socket.AF_INET6 if ":" in host else socket.AF_INET
        try:
            super().__init__((host, port), _Handler)
        except OSError as error:
            raise SettingsError(
                f"cannot serve metrics on {where}: {error.strerror}. Choose another with --http"
            ) from None
        self.url = f"http://{where.rpartition(':')[0]}:{self.server_address[1]}"
        threading.Thread(target=self.serve_forever, name="http", daemon=True).start()

    def close(self) -> None:
        """Stop serving, and free the port."""
        self.shutdown()
        self.server_close()

    def handle_error(self, request: Any, client_address: Any) -> None:
        """A scraper that hangs up is no fault of ours."""


class _Handler(BaseHTTPRequestHandler):
    server: Endpoints
    timeout = 10

    def do_GET(self) -> None:
        match urlsplit(self.path).path:
            case "/metrics":
                encode, kind = choose_encoder(self.headers.get("Accept", ""))
                self._answer(HTTPStatus.OK, encode(self.server.registry), kind)
            case "/readyz" if reason := self.server.unready:
                self._answer(HTTPStatus.SERVICE_UNAVAILABLE, f"{reason}\n".encode())
            case "/healthz" | "/readyz":
                self._answer(HTTPStatus.OK, b"ok\n")
            case _:
                self._answer(HTTPStatus.NOT_FOUND, b"Try /metrics, /healthz or /readyz\n")

    def log_message(self, format: str, *args: Any) -> None:
        """Scrapes are not logged."""

    def _answer(self, status: HTTPStatus, body: bytes, kind: str = _TEXT) -> None:
        self.send_response(status)
        self.send_header("Content-Type", kind)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)
