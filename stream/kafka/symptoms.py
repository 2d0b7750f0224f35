"""Why connections fail. Both clients only report it on the side, try again, and time out."""

import math
import re
import socket
import ssl
import time

from stream.settings.values import address

_UNKNOWN_CLIENT = "certificate.required|bad.certificate|alert.unknown.ca|certificate.unknown"
# Each has what either client says, and what it means. The first that fits is the one.
_CAUSES = (
    (
        "(hostname|ip address) mismatch",
        "its certificate does not name that host. Use a name that it has, in --bootstrap and in "
        "the brokers' advertised listeners",
    ),
    ("certificate has expired", "its certificate has expired"),
    (
        "certificate.verify.failed",
        "its certificate is not trusted, or does not name that host. Check --tls-ca",
    ),
    (
        _UNKNOWN_CLIENT,
        "it wants a client certificate that it trusts. Check --tls-cert and --tls-key",
    ),
    (
        "illegal.?sasl.?state|not valid in current sasl state",
        "that port takes no login. Leave out --sasl, or check the port",
    ),
    ("unsupported.?sasl.?mechanism", "it does not offer that mechanism. Check --sasl"),
    (
        "sasl.?authentication.?(failed|error)",
        "it refused the login. Check --sasl, and the user and password or the token",
    ),
)
_HUNG_UP = (
    r"disconnected|connection reset|eof|wrong.version|invalid frame|(\d+)/\1 brokers are down"
)
_KNOCK_S = 1


class Symptoms:
    """What a cluster's connections have said of their failures. Threads share it.

    Attributes
    ----------
    hung_up_at
        When a connection last ended with no reason given.
    """

    def __init__(self) -> None:
        self._cause, self._at = "", -math.inf
        self.hung_up_at = -math.inf

    def hear(self, report: str) -> None:
        """Take a client's own words on a connection that failed."""
        if self._cause and self._cause in report:  # it quotes us, on a token that it did not get
            return
        for pattern, cause in _CAUSES:
            if re.search(pattern, report, re.IGNORECASE):
                self.note(cause)
                return
        if re.search(_HUNG_UP, report, re.IGNORECASE):
            self.hung_up_at = time.monotonic()

    def note(self, cause: str) -> None:
        """Take a cause in our own words."""
        self._cause, self._at = cause, time.monotonic()

    def cause(self, since: float) -> str | None:
        """The last cause, unless it is older than a time on the monotonic clock."""
        return self._cause if self._at >= since else None


def speaks_tls(bootstrap: str) -> bool | None:
    """Whether the first broker that answers does so in TLS. Kafka itself just hangs up.

    Nothing is sent but a greeting, so the certificate does not matter.
    """
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
    for host, port in map(address, bootstrap.split(",")):
        try:
            with socket.create_connection((host, port), _KNOCK_S) as connection:
                context.wrap_socket(connection, server_hostname=host).close()
        except ssl.SSLError as error:
            return "ALERT" in (error.reason or "")
        except ConnectionResetError:
            return False
        except OSError:
            continue
        return True
    return None
