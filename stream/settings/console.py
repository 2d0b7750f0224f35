"""Settings of the console, of mutes, of forwarding, and of the log."""

import math
import re
from ipaddress import IPv4Network, IPv6Network, ip_address, ip_network
from typing import Annotated, Literal
from urllib.parse import urlsplit

from pydantic import AfterValidator, Field, SecretStr

from stream.settings.values import Group, Names, OneAddress, readable_by, span_s

_LEAST_TOKEN = 16


def network(text: str) -> IPv4Network | IPv6Network | None:
    """The addresses that an entry of ``--mute`` names, or nothing if it is some other id."""
    try:
        ip_address(text.partition("/")[0])
    except ValueError:
        return None
    try:
        return ip_network(text, strict=False)
    except ValueError:
        raise ValueError(f"expected a range such as 10.0.0.0/24, but one is {text}") from None


def mute_span_s(text: str) -> float:
    """Read how long a mute lasts.

    Examples
    --------
    >>> mute_span_s("12h"), mute_span_s("ever")
    (43200.0, inf)
    """
    if text == "ever":
        return math.inf
    if (span := span_s(text)) > span_s("3650d"):
        raise ValueError("expected at most 3650d, or the word ever")
    return span


def _ranges(entries: tuple[str, ...]) -> tuple[str, ...]:
    for entry in entries:
        network(entry)
    return entries


def _token(secret: SecretStr) -> SecretStr:
    if not re.fullmatch(f"[!-~]{{{_LEAST_TOKEN},}}", secret.get_secret_value()):
        raise ValueError(
            f"expected {_LEAST_TOKEN} or more ASCII characters and no spaces, "
            "as `openssl rand -hex 24` gives"
        )
    return secret


def _header(secret: SecretStr) -> SecretStr:
    if not re.fullmatch("[ -~]+", secret.get_secret_value()):
        raise ValueError("expected one line of ASCII, such as Bearer TOKEN")
    return secret


def _url(text: str) -> str:
    parts = urlsplit(text)
    is_plain = re.fullmatch("[!-~]+", text) and "@" not in parts.netloc and parts.port != 0
    if parts.scheme not in ("http", "https") or not parts.hostname or not is_plain:
        raise ValueError("expected an http or https URL with no user or password")
    return text


def _secret_url(secret: SecretStr) -> SecretStr:
    _url(secret.get_secret_value())
    return secret


_Url = Annotated[str, AfterValidator(_url)]


class ConsoleSettings(Group):
    """The service and the demo take all of these."""

    http: OneAddress = Field(
        default="127.0.0.1:9464",
        description="Where to serve the console, metrics and health; port 0 takes a free one",
    )
    token: Annotated[SecretStr, AfterValidator(_token)] | None = Field(
        default=None, description="Opens the console, which needs one anywhere but on loopback"
    )
    mute: Annotated[Names, AfterValidator(_ranges)] = Field(
        default=(), description="Nodes and CIDR ranges whose alerts are held back, as a,10.9.0.0/16"
    )
    mute_for: Annotated[str, readable_by(mute_span_s)] = Field(
        default="7d", description="How long a benign verdict mutes repeats, as 12h, 30d or ever"
    )


class ForwardingSettings(Group):
    """`oddedge alerts` takes all of these."""

    webhook: _Url | None = Field(default=None, description="A URL to post each alert to, as JSON")
    secret_webhook: Annotated[SecretStr, AfterValidator(_secret_url)] | None = Field(
        default=None, description="The same, for a URL that holds a key"
    )
    alertmanager: _Url | None = Field(
        default=None, description="The URL of an Alertmanager to send incidents to"
    )
    authorization: Annotated[SecretStr, AfterValidator(_header)] | None = Field(
        default=None, description="The Authorization header for either, such as Bearer TOKEN"
    )
    console_url: _Url | None = Field(
        default=None, description="The console's URL, for links from Alertmanager"
    )


class LogSettings(Group):
    """Every command takes this."""

    log_format: Literal["text", "json"] = Field(
        default="text", description="How to write the log: text, or json for one object a line"
    )
