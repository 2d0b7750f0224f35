"""Settings that say how to reach Kafka, and what the service is called there."""

import re
from collections.abc import Iterator, Mapping
from typing import Annotated, Any, Literal, Self
from urllib.parse import urlsplit

from pydantic import BeforeValidator, Field, SecretStr, model_validator

from stream.settings.values import Addresses, Group, TopicName

_NEXT_PAIR = re.compile(r"\s*\n\s*|,\s*(?=[A-Za-z][\w.-]*=)")
_NEED_TLS = ("tls_ca", "tls_cert", "tls_key", "sasl")


def _flattened(table: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, str]]:
    """TOML takes ``linger.ms = 5`` for a table within a table."""
    for name, value in table.items():
        if isinstance(value, Mapping):
            yield from _flattened(value, f"{prefix}{name}.")
        else:
            yield prefix + name, str(value).lower() if isinstance(value, bool) else str(value)


def _pairs(value: Any) -> dict[str, str]:
    """This never fails, since that error would quote the value. A pair with no name stands out."""
    if isinstance(value, Mapping):
        return dict(_flattened(value))
    pairs = (each.partition("=") for each in _NEXT_PAIR.split(str(value).strip()) if each)
    return {name.strip() * bool(equals): text for name, equals, text in pairs}


Pairs = Annotated[dict[str, str], BeforeValidator(_pairs)]
Mechanism = Annotated[
    Literal["PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512", "OAUTHBEARER"],
    BeforeValidator(lambda name: str(name).upper()),
]


def require_url(url: str, setting: str) -> None:
    """Refuse all but a web address, without quoting it, since it may hold a password."""
    try:
        parts = urlsplit(url)
        is_web = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:
        is_web = False
    if not is_web or re.search(r"[\s#]", url) or "@" in parts.path + parts.query:
        raise ValueError(
            f"{setting} is wrong: expected one http:// or https:// address, with any special "
            "characters in it percent-encoded"
        )


def uses_oauth(settings: Group, prefix: str) -> bool:
    """Whether the OAuth settings with a prefix are given. If so, they must be whole."""
    names = "token_file", "url", "client_id", "client_secret", "scope"
    file, *endpoint = (getattr(settings, f"{prefix}_{name}") for name in names)
    flag = "--" + prefix.replace("_", "-")
    if any(endpoint) and (file or not all(endpoint[:3])):
        raise ValueError(
            f"give either {flag}-token-file, or all of {flag}-url, {flag}-client-id and "
            f"{flag}-client-secret-file"
        )
    if url := endpoint[0]:
        require_url(url, f"{flag}-url")
        if "@" in urlsplit(url).netloc:
            raise ValueError(f"{flag}-url holds a password. Give it in {flag}-client-secret-file")
    return bool(file or url)


def _topic(role: str, suffix: str) -> Any:
    return Field(default=None, description=f"The topic of {role}, if not NAME.{suffix}")


class ClusterSettings(Group):
    """Every command that talks to Kafka takes all of these."""

    bootstrap: Addresses = Field(
        default="127.0.0.1:9092", description="Kafka brokers, as host:port,host:port"
    )
    client: Literal["kafka-python", "confluent"] = Field(
        default="kafka-python",
        description="The Kafka client: kafka-python, or the faster confluent",
    )
    connect_timeout_s: float = Field(
        default=10, gt=0, le=3600, description="How long to wait for an answer from Kafka"
    )
    name: TopicName = Field(
        default="oddedge",
        max_length=200,
        description="Names the service, and by default its topics, group and transactional ids",
    )
    alerts_topic: TopicName | None = _topic("alerts", "alerts")
    rejected_topic: TopicName | None = _topic("rejected records", "rejected")
    scores_topic: TopicName | None = _topic("scores", "scores")
    findings_topic: TopicName | None = _topic("window methods' findings", "findings")
    feedback_topic: TopicName | None = _topic("feedback on alerts", "feedback")
    owners_topic: TopicName | None = _topic("which workers share out the work", "owners")
    journal_topic: TopicName | None = _topic("the journal", "journal")
    graphs_topic: TopicName | None = _topic("edges on their way to their graph", "graphs")
    group: str | None = Field(
        default=None, min_length=1, description="The consumer group, if not NAME"
    )
    transaction_prefix: str | None = Field(
        default=None,
        min_length=1,
        description="Transactional ids are PREFIX.SLOT, if not NAME.SLOT",
    )
    delivery: Literal["exactly-once", "at-least-once"] = Field(
        default="exactly-once",
        description="exactly-once, or at-least-once, which needs no transactions",
    )
    sasl: Mechanism | None = Field(
        default=None, description="Log in by PLAIN, SCRAM-SHA-256, SCRAM-SHA-512 or OAUTHBEARER"
    )
    sasl_username: str | None = Field(default=None, description="The user, for PLAIN or SCRAM")
    sasl_password: SecretStr | None = Field(
        default=None, description="The password, for PLAIN or SCRAM"
    )
    oauth_url: str | None = Field(
        default=None, repr=False, description="The endpoint that gives tokens for OAUTHBEARER"
    )
    oauth_client_id: str | None = Field(default=None, description="The client's id there")
    oauth_client_secret: SecretStr | None = Field(default=None, description="The client's secret")
    oauth_scope: str | None = Field(default=None, description="The scope to ask for")
    oauth_token_file: str | None = Field(
        default=None, description="Or a file that holds a token. It is read again as it changes"
    )
    oauth_extensions: Pairs = Field(
        default_factory=dict, repr=False, description="SASL extensions, as name=value,name=value"
    )
    tls_ca: str | None = Field(
        default=None, description="A PEM file of the authorities to trust, if not the system's"
    )
    tls_cert: str | None = Field(default=None, description="A PEM certificate, for mutual TLS")
    tls_key: str | None = Field(default=None, description="Its PEM key, if that is in another file")
    tls_key_password: SecretStr | None = Field(default=None, description="That key's password")
    tls_verify_host: bool = Field(
        default=True, description="Require that a broker's certificate names its host"
    )
    tls: bool = Field(
        default_factory=lambda given: any(map(given.get, _NEED_TLS)),
        description="Connect by TLS. Unless turned off, a login or a TLS file turns it on",
    )
    client_properties: Pairs = Field(
        default_factory=dict,
        repr=False,
        description="Further properties of the Kafka client, as name=value,name=value",
    )

    @property
    def group_id(self) -> str:
        """The workers' consumer group."""
        return self.group or self.name

    def transaction_id(self, slot: int | str) -> str:
        """The transactional id of a slot's owner."""
        return f"{self.transaction_prefix or self.name}.{slot}"

    @model_validator(mode="before")
    @classmethod
    def _require_bare_addresses(cls, given: Any) -> Any:
        if isinstance(given, dict) and "@" in str(given.get("bootstrap")):
            raise ValueError("--bootstrap takes only host:port. For a login, see --sasl")
        return given

    @model_validator(mode="after")
    def _require_whole_login(self) -> Self:
        takes_password = self.sasl not in (None, "OAUTHBEARER")
        if takes_password and not (self.sasl_username and self.sasl_password):
            raise ValueError(f"--sasl {self.sasl} needs --sasl-username and --sasl-password-file")
        if not takes_password and (self.sasl_username or self.sasl_password):
            raise ValueError(
                "a user and password need --sasl PLAIN, SCRAM-SHA-256 or SCRAM-SHA-512"
            )
        if uses_oauth(self, "oauth") != (self.sasl == "OAUTHBEARER"):
            raise ValueError("--sasl OAUTHBEARER goes with --oauth-url or --oauth-token-file")
        if not self.tls and (self.tls_cert or self.tls_key):
            raise ValueError("--tls-cert and --tls-key need TLS, which is turned off")
        for name in ("client_properties", "oauth_extensions"):
            if not all(re.fullmatch(r"[\w.-]+", key) for key in getattr(self, name)):
                raise ValueError(
                    f"--{name.replace('_', '-')} is wrong: expected name=value,name=value"
                )
        return self
