"""How to reach a cluster, and the errors for the calls to it that fail."""

import math
import re
import time
from collections.abc import Callable, Iterable, Mapping
from concurrent.futures import Future, wait
from dataclasses import dataclass, field
from threading import Thread
from typing import Any, Self, TypeVar

from stream.errors import ClusterError, SettingsError, UnreachableError
from stream.kafka.properties import require_harmless
from stream.kafka.rights import WITHOUT_TRANSACTIONS, DeniedError, Kind, Right, lacking
from stream.kafka.symptoms import Symptoms, speaks_tls
from stream.security.tls import Tls
from stream.security.tokens import Token, TokenError, Tokens, tokens
from stream.settings import Settings

_Result = TypeVar("_Result")
_SECRET_NAME = re.compile("password|passphrase|secret|token|jaas|pem|url|config|assertion")
_LOOK_S, _DOUBT_S = 0.02, 0.5
_WANTS_TLS = "that port expects TLS. Add --tls, and --tls-ca if its authority is a private one"
_HAS_NO_TLS = "that port hangs up on TLS. Check the port, or add --no-tls"
_WANTS_LOGIN = "it hangs up at once, as does a port that expects a login. See --sasl"
_HANGS_UP_AT_LOGIN = "it hangs up during the login. Check the user and password or the token"


@dataclass(frozen=True, slots=True)
class Login:
    """A SASL mechanism, with a user and password or else with tokens."""

    mechanism: str
    username: str | None = None
    password: str | None = field(default=None, repr=False)
    tokens: Tokens | None = None
    extensions: Mapping[str, str] = field(default_factory=dict, repr=False)


@dataclass(frozen=True, slots=True)
class Cluster:
    """Where Kafka is, how long to wait for it, and who is asking.

    Attributes
    ----------
    properties
        Further properties, in the client's own terms.
    group
        A group that the user may use, for a client that must name one though it joins none.
    journal
        Set where there are no transactions: the topic whose notes must then do the fencing.
    """

    bootstrap: str
    timeout_s: float
    properties: Mapping[str, Any] = field(default_factory=dict, repr=False)
    tls: Tls | None = None
    login: Login | None = None
    group: str = "oddedge"
    journal: str | None = None
    symptoms: Symptoms = field(default_factory=Symptoms)

    @classmethod
    def of(cls, settings: Settings, journal: str, properties: Mapping[str, Any]) -> Self:
        """Load the certificates and check the properties, which takes no connection."""
        require_harmless(settings.client_properties)
        secret, login = settings.sasl_password, None
        if settings.sasl:
            password = secret.get_secret_value() if secret else None
            user, extensions = settings.sasl_username, settings.oauth_extensions
            login = Login(settings.sasl, user, password, tokens(settings), extensions)
        return cls(
            settings.bootstrap,
            settings.connect_timeout_s,
            {**settings.client_properties, **properties},
            Tls.of(settings, verify_host=settings.tls_verify_host) if settings.tls else None,
            login,
            settings.group_id,
            journal if settings.delivery == "at-least-once" else None,
        )

    @property
    def timeout_ms(self) -> int:
        """The wait as the protocol counts it."""
        return round(self.timeout_s * 1000)

    @property
    def protocol(self) -> str:
        """The security protocol, as Kafka names it."""
        return "SASL_" * bool(self.login) + ("SSL" if self.tls else "PLAINTEXT")

    def token(self) -> Token:
        """A token to log in with. A failure is noted too, since a client keeps it to itself."""
        assert self.login
        assert self.login.tokens
        try:
            return self.login.tokens()
        except TokenError as error:
            self.symptoms.note(str(error))
            raise self._shut_out(str(error)) from None

    def fault(self, action: str, cause: object, *, passing: bool) -> ClusterError:
        """The error for a call that failed. A ``passing`` fault is one that time may cure."""
        if not passing:
            return ClusterError(
                f"Kafka at {self.bootstrap} failed to {action}: {self._concealed(cause)}"
            )
        if known := self.symptoms.cause(time.monotonic() - self.timeout_s):
            return self._shut_out(known)
        return UnreachableError(
            f"Kafka at {self.bootstrap} did not answer within {self.timeout_s:g} s when asked "
            f"to {action}. Check that it is running, and that --bootstrap is right"
        )

    def denial(self, action: str, needed: Iterable[Right], kind: Kind, said: object) -> DeniedError:
        """The error for a call that an ACL on some kind of resource forbids."""
        return DeniedError(
            f"Kafka at {self.bootstrap} does not allow this user to {action}: that needs "
            f"{lacking(needed, kind, str(said))}. `oddedge check` lists all that is missing"
            + f". {WITHOUT_TRANSACTIONS}"
            * (kind == "transactional id")
        )

    def misconfigured(self, client: str, said: object) -> SettingsError:
        """The error for properties that a client does not take."""
        return SettingsError(f"{client} refuses --client-properties: {self._concealed(said)}")

    def bounded(self, action: str, call: Callable[[], object]) -> None:
        """Make a call that heeds no timeout, and abandon it if it takes too long."""
        try:
            _begun(action, call).result(self.timeout_s)
        except TimeoutError:
            raise self.fault(action, None, passing=True) from None

    def greet(self, call: Callable[[], _Result], listen: Callable[[], object] = tuple) -> _Result:
        """Make a first call, and abandon it as soon as it is plain why it cannot succeed.

        ``listen`` is called meanwhile, for a client that reports only when asked.
        """
        symptoms, began, answered_at = self.symptoms, time.monotonic(), math.inf
        outcome, knock_at = _begun("connect", call), began + _DOUBT_S
        while True:
            is_over = bool(wait([outcome], _LOOK_S).done)
            if is_over and not isinstance(outcome.exception(), ClusterError):
                return outcome.result()
            listen()
            if cause := symptoms.cause(began):
                raise self._shut_out(cause)
            if symptoms.hung_up_at > answered_at:  # so it was not merely still starting
                raise self._shut_out(_HANGS_UP_AT_LOGIN if self.login else _WANTS_LOGIN)
            if symptoms.hung_up_at > began and (is_over or time.monotonic() > knock_at):
                if (is_tls := speaks_tls(self.bootstrap)) is None:
                    knock_at = time.monotonic() + _DOUBT_S
                elif is_tls != bool(self.tls):
                    raise self._shut_out(_WANTS_TLS if is_tls else _HAS_NO_TLS)
                else:
                    knock_at, answered_at = math.inf, time.monotonic() + _DOUBT_S
            if is_over:
                return outcome.result()

    def _shut_out(self, cause: str) -> UnreachableError:
        """A running worker waits this out, since a certificate or a token may yet be renewed."""
        return UnreachableError(f"cannot connect to Kafka at {self.bootstrap}: {cause}")

    def _concealed(self, said: object) -> str:
        secrets = [value for name, value in self.properties.items() if _SECRET_NAME.search(name)]
        secrets += [self.login and self.login.password, self.tls and self.tls.key_password]
        text = str(said)
        for secret in filter(None, secrets):
            text = text.replace(str(secret), "***")
        return text


def _begun(name: str, call: Callable[[], _Result]) -> Future[_Result]:
    """Make a call on a thread that does not keep the process from ending."""
    outcome: Future[_Result] = Future()

    def attempt() -> None:
        try:
            outcome.set_result(call())
        except Exception as error:
            outcome.set_exception(error)

    Thread(target=attempt, name=name, daemon=True).start()
    return outcome
