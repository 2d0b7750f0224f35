"""The kinds of value that settings take: addresses, amounts, times, names and secrets."""

import re
from collections.abc import Callable, Mapping
from contextlib import suppress
from datetime import UTC, datetime
from typing import Annotated, Any, Literal, NamedTuple, TypeVar

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict

_BYTES = {"": 1, "b": 1} | {
    f"{prefix}{suffix}": base**power
    for power, prefix in enumerate("kmgt", 1)
    for suffix, base in (("", 1000), ("b", 1000), ("i", 1024), ("ib", 1024))
}
_SECONDS = {"": 1, "s": 1, "m": 60, "h": 3600, "d": 86_400, "w": 604_800}
_LEAST_MEMORY_BYTES = 16 * 10**6
_Item = TypeVar("_Item")


class Group(BaseModel):
    """Settings that belong together. A field of type ``SecretStr`` may also come from a file."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)


class Address(NamedTuple):
    """A host and a port."""

    host: str
    port: int


def address(text: str) -> Address:
    """Split ``host:port``.

    Examples
    --------
    >>> address("[::1]:9464")
    Address(host='::1', port=9464)
    """
    parts = re.fullmatch(r"(?:\[([0-9a-fA-F:.]+)\]|([\w.-]+)):(\d{1,5})", text.strip())
    if not parts or int(parts[3]) > 65_535:
        raise ValueError("expected host:port")
    return Address(parts[1] or parts[2], int(parts[3]))


def _one_address(text: str) -> str:
    address(text)
    return text


def _addresses(text: str) -> str:
    return ",".join(_one_address(each.strip()) for each in text.split(","))


def _topic(text: str) -> str:
    if not re.fullmatch(r"[A-Za-z0-9._-]{1,249}", text):
        raise ValueError("expected up to 249 letters, digits, dots, dashes and underscores")
    return text


def _amount(text: str, units: Mapping[str, int], example: str) -> float:
    parts = re.fullmatch(r"(\d{1,15}(?:\.\d+)?) ?([a-z]*)", text.strip().lower())
    if not parts or parts[2] not in units:
        raise ValueError(f"expected a number and its unit, such as {example}")
    return float(parts[1]) * units[parts[2]]


def size_bytes(text: str) -> int:
    """Read an amount of memory.

    Examples
    --------
    >>> size_bytes("2GB"), size_bytes("512MiB")
    (2000000000, 536870912)
    """
    if (size := round(_amount(text, _BYTES, "2GB or 512MiB"))) < _LEAST_MEMORY_BYTES:
        raise ValueError(f"expected at least {_LEAST_MEMORY_BYTES // 10**6}MB")
    return size


def span_s(text: str) -> float:
    """Read a length of time.

    Examples
    --------
    >>> span_s("30d")
    2592000.0
    """
    if (span := _amount(text, _SECONDS, "90s, 15m, 12h or 30d")) < 2:
        raise ValueError("expected at least 2s")
    return span


def start_mark(text: str) -> Literal["first", "end"] | int:
    """Read where a first start begins: at either end of a topic, or at epoch milliseconds.

    Examples
    --------
    >>> start_mark("latest"), start_mark("2023-11-14 22:13:20"), start_mark("1700000000")
    ('end', 1700000000000, 1700000000000)
    """
    if text in ("earliest", "latest"):
        return "first" if text == "earliest" else "end"
    if re.fullmatch(r"\d{9,14}(\.\d+)?", text):
        return round(float(text) * (1000 if float(text) < 1e11 else 1))
    with suppress(ValueError):
        when = datetime.fromisoformat(text)
        return max(round(when.replace(tzinfo=when.tzinfo or UTC).timestamp() * 1000), 0)
    raise ValueError("expected earliest, latest, an ISO 8601 time, or epoch seconds")


def readable_by(read: Callable[[str], object]) -> BeforeValidator:
    """Keep a setting as it was written, so that help and messages can quote it."""

    def check(value: object) -> str:
        read(str(value))
        return str(value)

    return BeforeValidator(check)


def _names(value: Any) -> Any:
    return (
        [name for name in map(str.strip, value.split(",")) if name]
        if isinstance(value, str)
        else value
    )


TopicName = Annotated[str, AfterValidator(_topic)]
Listed = Annotated[tuple[_Item, ...], BeforeValidator(_names)]
Names = Listed[str]
OneAddress = Annotated[str, AfterValidator(_one_address)]
Addresses = Annotated[str, AfterValidator(_addresses)]
