"""The HTTP server: ``/metrics``, ``/healthz`` and ``/readyz`` for anyone, and the console."""

import logging
import socket
import sys
import threading
from collections.abc import Mapping
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler
from importlib.resources import files
from socketserver import ThreadingTCPServer
from typing import Any, Protocol
from urllib.parse import parse_qsl

from prometheus_client import CollectorRegistry, disable_created_metrics
from prometheus_client.exposition import choose_encoder

from stream.errors import SettingsError
from stream.serve.access import CLOSED, HEADERS, Access, RefusalError, is_loopback
from stream.settings import Settings
from stream.settings.values import address

_log = logging.getLogger(__name__)
_TEXT, _JSON = "text/plain; charset=utf-8", "application/json"
_KINDS = {"html": "text/html", "css": "text/css", "js": "text/javascript", "svg": "image/svg+xml"}
_MOST_BODY_BYTES = 2**18


class Api(Protocol):
    """What the console's page asks of its worker. Answers are JSON."""

    def get(self, name: str, query: Mapping[str, str]) -> bytes:
        """Answer ``GET /api/NAME``."""

    def post(self, name: str, body: bytes) -> bytes:
        """Answer ``POST /api/NAME``."""


class Endpoints(ThreadingTCPServer):
    """Serves in the background from the moment it is made.

    Attributes
    ----------
    registry
        The metrics to serve.
    unready
        Why the service is not scoring live events, or nothing if it is.
    api
        The console's data, once the worker has started.
    """

    allow_reuse_address = daemon_threads = True
    request_queue_size = 64

    def __init__(self, settings: Settings) -> None:
        disable_created_metrics()
        self.registry = CollectorRegistry()
        self.unready: str | None = "starting"
        self.api: Api | None = None
        host, port = address(where := settings.http)
        self.address_family = socket.AF_INET6 if ":" in host else socket.AF_INET
        try:
            super().__init__((host, port), _Handler)
        except OSError as error:
            raise SettingsError(
                f"cannot serve metrics on {where}: {error.strerror}. Choose another with --http"
            ) from None
        self.url = f"http://{where.rpartition(':')[0]}:{self.server_address[1]}"
        token = settings.token.get_secret_value() if settings.token else None
        self.access = Access(token, is_loopback(str(self.server_address[0])))
        if self.access.is_closed:
            _log.warning(CLOSED)
        self.pages = {f"/{each.name}": each for each in (files(__package__) / "page").iterdir()}
        threading.Thread(target=self.serve_forever, name="http", daemon=True).start()

    def close(self) -> None:
        """Stop serving, and free the port."""
        self.shutdown()
        self.server_close()

    def handle_error(self, request: Any, client_address: Any) -> None:
        """A client that hangs up is no fault of ours."""
        if not isinstance(sys.exception(), OSError):
            _log.exception("A request failed")


class _Handler(BaseHTTPRequestHandler):
    server: Endpoints
    timeout = 10

    def do_GET(self) -> None:
        match self.path.partition("?")[0]:
            case "/metrics":
                encode, kind = choose_encoder(self.headers.get("Accept", ""))
                self._answer(HTTPStatus.OK, encode(self.server.registry), kind)
            case "/readyz" if reason := self.server.unready:
                self._answer(HTTPStatus.SERVICE_UNAVAILABLE, f"{reason}\n".encode())
            case "/healthz" | "/readyz":
                self._answer(HTTPStatus.OK, b"ok\n")
            case _:
                self._console()

    def do_POST(self) -> None:
        self._console()

    def version_string(self) -> str:
        return "oddedge"

    def log_message(self, format: str, *args: Any) -> None:
        """Requests are not logged, because they hold node ids."""

    def _console(self) -> None:
        path, _, query = self.path.partition("?")
        try:
            self.server.access.require_address(self.headers)
            if self.command == "GET" and not path.startswith("/api/"):
                self._page(path)
                return
            self.server.access.require_user(self.headers)
            if not (api := self.server.api):
                raise RefusalError(HTTPStatus.SERVICE_UNAVAILABLE, "The worker is starting")
            name = path.removeprefix("/api/")
            if self.command == "GET":
                self._answer(HTTPStatus.OK, api.get(name, dict(parse_qsl(query))), _JSON)
            else:
                self._answer(HTTPStatus.OK, api.post(name, self._body()), _JSON)
        except RefusalError as refusal:
            self._answer(refusal.status, f"{refusal}\n".encode(errors="replace"))

    def _page(self, path: str) -> None:
        """The page's files hold no data. Without the token, the page asks for it."""
        if not (file := self.server.pages.get("/index.html" if path == "/" else path)):
            raise RefusalError(HTTPStatus.NOT_FOUND, "Try /, /metrics, /healthz or /readyz")
        is_locked = path == "/" and not self.server.access.has_token(self.headers)
        kind = f"{_KINDS.get(file.name.rpartition('.')[2], 'text/plain')}; charset=utf-8"
        self._answer(
            HTTPStatus.UNAUTHORIZED if is_locked else HTTPStatus.OK, file.read_bytes(), kind
        )

    def _body(self) -> bytes:
        # No form, and no script of another site, can send this type unasked.
        if self.headers.get_content_type() != _JSON:
            raise RefusalError(HTTPStatus.UNSUPPORTED_MEDIA_TYPE, f"Send {_JSON}")
        length = str(self.headers.get("Content-Length", ""))
        if not (length.isdecimal() and len(length) < 10 and int(length) <= _MOST_BODY_BYTES):
            reason = f"Send a Content-Length of at most {_MOST_BODY_BYTES}"
            raise RefusalError(HTTPStatus.BAD_REQUEST, reason)
        return self.rfile.read(int(length))

    def _answer(self, status: HTTPStatus, body: bytes, kind: str = _TEXT) -> None:
        self.send_response(status)
        own = {"Content-Type": kind, "Content-Length": str(len(body))}
        if status == HTTPStatus.UNAUTHORIZED:
            own["WWW-Authenticate"] = "Bearer"
        for name, value in (HEADERS | own).items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body)
