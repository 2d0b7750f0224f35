"""Who may use the console: this machine's users, or those with the token, and no other site."""

import hmac
from contextlib import suppress
from dataclasses import dataclass
from email.message import Message
from http import HTTPStatus
from ipaddress import ip_address
from urllib.parse import urlsplit

HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; "
        "connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; "
        "require-trusted-types-for 'script'"
    ),
    "Cache-Control": "no-store",
    "Cross-Origin-Opener-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "X-Frame-Options": "DENY",
}
"""Every answer has these."""

CLOSED = (
    "The console is closed, because --http is not a loopback address and there is no token. "
    "Give one in ODDEDGE_TOKEN or --token-file"
)


class RefusalError(Exception):
    """A request that gets a status and a reason in place of an answer."""

    def __init__(self, status: HTTPStatus, reason: str) -> None:
        super().__init__(reason)
        self.status = status


def is_loopback(host: str | None) -> bool:
    """Whether a name can only mean this machine.

    Examples
    --------
    >>> [is_loopback(host) for host in ("localhost", "::1", "127.0.0.1.example.org", "0.0.0.0")]
    [True, True, False, False]
    """
    with suppress(ValueError):
        return host == "localhost" or ip_address(host or "").is_loopback
    return False


@dataclass(frozen=True, slots=True, repr=False)
class Access:
    """The token, if there is one, and whether the server is bound to loopback.

    The token travels in a header and never in a cookie, so no other site can borrow it.
    """

    token: str | None
    is_local: bool

    @property
    def is_closed(self) -> bool:
        """Whether nobody at all may use the console."""
        return not (self.token or self.is_local)

    def require_address(self, headers: Message) -> None:
        """Refuse even the console's own files, unless they were asked for at a safe address."""
        if self.is_closed:
            raise RefusalError(HTTPStatus.FORBIDDEN, CLOSED)
        host = None
        with suppress(ValueError):
            host = urlsplit(f"//{headers.get('Host', '')}").hostname
        # Another site can point its own name at 127.0.0.1, but its requests then carry that name.
        if not self.token and not is_loopback(host):
            raise RefusalError(
                HTTPStatus.FORBIDDEN,
                "With no token, the console answers only to localhost. Give one in ODDEDGE_TOKEN",
            )

    def has_token(self, headers: Message) -> bool:
        """Whether a request has the token, or needs none."""
        given = str(headers.get("Authorization", "")).encode(errors="replace")
        return not self.token or hmac.compare_digest(given, f"Bearer {self.token}".encode())

    def require_user(self, headers: Message) -> None:
        """Refuse a request for data that lacks the token, or that another site's page made."""
        if not self.has_token(headers):
            raise RefusalError(HTTPStatus.UNAUTHORIZED, "Send the token as Authorization: Bearer")
        own = f"http://{headers.get('Host')}"
        is_foreign = not self.token and headers.get("Origin", own) != own
        if is_foreign or headers.get("Sec-Fetch-Site", "none") not in ("same-origin", "none"):
            raise RefusalError(HTTPStatus.FORBIDDEN, "Another site's page may not use the console")
