"""Bearer tokens: from an OAuth endpoint, or from a file that something else keeps fresh."""

import math
import re
import time
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from threading import Lock
from typing import Protocol
from urllib.parse import quote_plus, urlencode

import msgspec

from detectors.errors import OddedgeError
from stream.security import web
from stream.security.tls import trusting
from stream.settings import Settings, flag

_ASSUMED_LIFETIME_S = 60
_SYNTAX = re.compile(r"[\w.~+/-]+=*", re.ASCII)
_REFUSAL = re.compile(
    rb"(invalid|unauthorized|unsupported)_(client|scope|grant_type|grant|request)"
)


class TokenError(OddedgeError):
    """No token can be had just now."""


@dataclass(frozen=True, slots=True)
class Token:
    """A token, and the epoch seconds by which to have another."""

    text: str = field(repr=False)
    expires_at: float


class Tokens(Protocol):
    """Any thread may call it, for each connection or request."""

    def __call__(self) -> Token:
        """A token that is good now. Raises :class:`TokenError`."""


def tokens(settings: Settings, prefix: str = "oauth") -> Tokens | None:
    """Where the settings with a prefix say that tokens come from, if they say."""
    if path := getattr(settings, f"{prefix}_token_file"):
        return _File(path, flag(f"{prefix}_token_file"))
    return _Endpoint(settings, prefix) if getattr(settings, f"{prefix}_url") else None


@dataclass(frozen=True, slots=True)
class _File:
    path: str = field(repr=False)
    setting: str

    def __call__(self) -> Token:
        try:
            text = Path(self.path).read_text("utf-8-sig", errors="replace").strip()
        except OSError as error:
            raise TokenError(
                f"cannot read the file that {self.setting} names: {error.strerror}"
            ) from None
        if not _SYNTAX.fullmatch(text):
            raise TokenError(f"the file that {self.setting} names must hold a token, and no more")
        return Token(text, time.time() + _ASSUMED_LIFETIME_S)


class _Grant(msgspec.Struct):
    access_token: str
    expires_in: float = _ASSUMED_LIFETIME_S


class _Endpoint:
    """The client-credentials grant. A token is replaced once half of its life is over."""

    def __init__(self, settings: Settings, prefix: str) -> None:
        url, client, secret, scope = (
            getattr(settings, f"{prefix}_{name}")
            for name in ("url", "client_id", "client_secret", "scope")
        )
        self._url, self._setting = url, flag(prefix)
        self._credential = web.basic(quote_plus(client), quote_plus(secret.get_secret_value()))
        form = {"grant_type": "client_credentials"} | ({"scope": scope} if scope else {})
        self._form = urlencode(form).encode()
        # The endpoint's certificate may be a public one though the server's is not.
        ca = prefix.replace("oauth", "tls_ca")
        self._context = trusting(getattr(settings, ca), flag(ca))
        self._context.load_default_certs()
        self._lock, self._token, self._renew_at = Lock(), Token("", -math.inf), -math.inf

    def __call__(self) -> Token:
        with self._lock:
            if (now := time.time()) >= self._renew_at:
                try:
                    self._token = self._fetch()
                except TokenError:
                    if time.time() >= self._token.expires_at:
                        raise
                self._renew_at = (now + self._token.expires_at) / 2
            return self._token

    def _fetch(self) -> Token:
        where, now = f"the token endpoint {web.shown(self._url)}", time.time()
        try:
            status, body = web.ask(self._url, self._context, self._credential, self._form)
        except web.NoAnswerError as error:
            raise TokenError(
                f"{where} did not answer: {error}. Check {self._setting}-url"
            ) from None
        with suppress(ValueError, RecursionError):
            grant = msgspec.json.decode(body, type=_Grant, strict=False)
            if _SYNTAX.fullmatch(grant.access_token):
                return Token(grant.access_token, now + grant.expires_in)
        # The rest of its answer may quote the request.
        code = f", {found[0].decode()}" if (found := _REFUSAL.search(body)) else ""
        raise TokenError(
            f"{where} gave no token (HTTP {status}{code}). Check {self._setting}-url, the "
            "client's id and secret, and the scope"
        )
