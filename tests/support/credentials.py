"""Throwaway certificates, and an OAuth token endpoint on loopback."""

import base64
import json
import ssl
import subprocess
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from threading import Thread
from urllib.parse import parse_qs, unquote_plus

SECRET = "hunter2-s3cret"
"""Every right password. A wrong one has it as a part, so one search finds any leak."""


class Certificates:
    """An authority, a server at 127.0.0.1, the client ``carol``, and a stranger."""

    def __init__(self, folder):
        self.folder = Path(folder)
        self.ca, ca_key = self._make("ca", "-noenc", "-addext", "keyUsage=keyCertSign")
        signed = "-CA", self.ca, "-CAkey", ca_key, "-addext", "basicConstraints=CA:FALSE"
        self.server = self._make(
            "server", *signed, "-noenc", "-addext", "subjectAltName=IP:127.0.0.1"
        )
        self.cert, self.key = self._make("carol", *signed, "-passout", f"pass:{SECRET}")
        self.stranger, self.stranger_key = self._make("stranger", "-noenc")

    def _make(self, name, *options):
        cert, key = (str(self.folder / f"{name}.{kind}") for kind in ("pem", "key"))
        new = ["openssl", "req", "-x509", "-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256"]
        files = ["-subj", f"/CN={name}", "-out", cert, "-keyout", key]
        subprocess.run([*new, *files, *options], check=True, capture_output=True)
        return cert, key


class Server(ThreadingHTTPServer):
    """Serves ``answer(request)``, a status and a body. With certificates, by mutual TLS."""

    def __init__(self, certificates=None):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http{'s' * bool(certificates)}://127.0.0.1:{self.server_port}"
        self.requests = []
        if certificates:
            context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH, cafile=certificates.ca)
            context.load_cert_chain(*certificates.server)
            context.verify_mode = ssl.CERT_REQUIRED
            self.socket = context.wrap_socket(self.socket, server_side=True)
        Thread(target=self.serve_forever, args=[0.02], daemon=True).start()

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()


class _Handler(BaseHTTPRequestHandler):
    def handle_request(self):
        self.body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        self.server.requests.append(self.path)
        status, body = self.server.answer(self)
        body = body if isinstance(body, bytes) else json.dumps(body).encode()
        self.send_response(status)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    do_GET = do_POST = handle_request  # noqa: N815

    def log_message(self, *_):
        pass


def unsigned_token(subject, lifetime_s):
    """A token that Kafka's test validator takes."""
    parts = {"alg": "none"}, {"sub": subject, "iat": time.time(), "exp": time.time() + lifetime_s}
    encoded = (base64.urlsafe_b64encode(json.dumps(part).encode()) for part in parts)
    return "".join(f"{part.decode().rstrip('=')}." for part in encoded)


class TokenEndpoint(Server):
    """Gives a token in its own name to any client that knows the secret."""

    def __init__(self, lifetime_s=600):
        super().__init__()
        self.lifetime_s, self.issued = lifetime_s, []

    def answer(self, request):
        basic = base64.b64decode(request.headers["Authorization"].removeprefix("Basic "))
        client, secret = map(unquote_plus, basic.decode().split(":"))
        if parse_qs(request.body.decode())["grant_type"] != ["client_credentials"]:
            return 400, {"error": "unsupported_grant_type"}
        if secret != SECRET:
            return 401, {"error": "invalid_client", "error_description": f"{secret} is wrong"}
        self.issued.append(unsigned_token(client, self.lifetime_s))
        return 200, {"access_token": self.issued[-1], "expires_in": self.lifetime_s}
