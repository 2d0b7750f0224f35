"""Every setting, with its default and its checks. Flags and the reference are made from these."""

import difflib
import re
import tomllib
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from datetime import UTC, datetime
from keyword import iskeyword
from pathlib import Path
from typing import Annotated, Any, Literal, NamedTuple

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, ValidationError

from detectors.limits import Limits
from detectors.registry import CATALOGUE, DEFAULT
from stream.errors import SettingsError

MAPPING = ("src", "dst", "time", "id", "attrs", "keep", "src_type", "dst_type", "graph")
"""The settings that name fields of the input."""

_BYTES = {"": 1, "b": 1} | {
    f"{prefix}{suffix}": base**power
    for power, prefix in enumerate("kmgt", 1)
    for suffix, base in (("", 1000), ("b", 1000), ("i", 1024), ("ib", 1024))
}
_SECONDS = {"": 1, "s": 1, "m": 60, "h": 3600, "d": 86_400, "w": 604_800}
_LEAST_MEMORY_BYTES = 16 * 10**6

_PREFIX = "ODDEDGE_"
# Kubernetes gives each pod such variables for any service whose name begins with oddedge.
_SERVICE_LINK = re.compile(r"(^|_)(SERVICE_(HOST|PORT\w*)|PORT(_\d+_\w+)?)$")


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


def _detector(name: str) -> str:
    if name not in CATALOGUE:
        raise ValueError(f"expected one of {', '.join(CATALOGUE)}")
    return name


def _separator(text: str) -> str:
    text = "\t" if text in ("tab", r"\t") else text
    if len(text) != 1 or not text.isascii() or text in '\r\n"':
        raise ValueError("expected one character, or the word tab")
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


def _readable_by(read: Callable[[str], object]) -> BeforeValidator:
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


_Topic = Annotated[str, AfterValidator(_topic)]
_Names = Annotated[tuple[str, ...], BeforeValidator(_names)]


class Settings(BaseModel):
    """A flag wins over an ``ODDEDGE_*`` variable, and that over the ``--config`` file."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)

    src: str = Field(
        default="src", min_length=1, description="The field that holds the source's id"
    )
    dst: str = Field(
        default="dst", min_length=1, description="The field that holds the target's id"
    )
    time: str = Field(
        default="time", min_length=1, description="The field that holds the event's time"
    )
    id: str | None = Field(
        default=None, description="A field to copy into results as the event's id"
    )
    attrs: _Names = Field(default=(), description="Fields that hold edge attributes, as a,b")
    keep: _Names = Field(default=(), description="Fields to copy into results and alerts, as a,b")
    src_type: str | None = Field(
        default=None, description="The field that holds the source's node type"
    )
    dst_type: str | None = Field(
        default=None, description="The field that holds the target's node type"
    )
    graph: str | None = Field(
        default=None, description="A field, such as a tenant, whose every value is its own graph"
    )
    graph_slots: int = Field(
        default=8, ge=1, le=256, description="Into how many slots the graphs are spread"
    )
    bipartite: bool = Field(
        default=False, description="Sources and targets are different sorts of node"
    )
    undirected: bool = Field(default=False, description="It does not matter which end comes first")
    separator: Annotated[str, AfterValidator(_separator)] | None = Field(
        default=None, description="A CSV file's separator, if not a comma (or a tab, for .tsv)"
    )

    detector: Annotated[str, AfterValidator(_detector)] = Field(
        default=DEFAULT, description="Which detector; `oddedge detectors` lists them"
    )
    incidents_per_day: float = Field(
        default=round(Limits().incidents_per_day),
        ge=1e-6,
        description="About how many incidents may open a day; overwhelming ones always do",
    )
    model: str | None = Field(default=None, description="A file from `oddedge train` to start from")
    snapshot_events: int | None = Field(
        default=None, description="Close a snapshot (a MIDAS tick) after this many edges"
    )
    snapshot_s: float | None = Field(
        default=None,
        description="Close a snapshot (a MIDAS tick) every so many seconds of event time",
    )
    memory: Annotated[str, _readable_by(size_bytes)] = Field(
        default=f"{Limits().memory_bytes / 1e9:g}GB",
        description="Bounds all state and buffers, as 2GB or 512MiB; the least useful entries go",
    )
    max_age: Annotated[str, _readable_by(span_s)] | None = Field(
        default=None, description="Erase what has been idle this long, as 12h or 30d"
    )
    seed: int = Field(default=0, description="Seeds all randomness")
    device: str = Field(
        default="cpu", description="Where `train` fits the network: cpu, cuda or mps"
    )

    bootstrap: Annotated[str, AfterValidator(_addresses)] = Field(
        default="127.0.0.1:9092", description="Kafka brokers, as host:port,host:port"
    )
    client: Literal["kafka-python", "confluent"] = Field(
        default="kafka-python",
        description="The Kafka client: kafka-python, or the faster confluent",
    )
    connect_timeout_s: float = Field(
        default=10, gt=0, le=3600, description="How long to wait for an answer from Kafka"
    )
    input: _Topic | None = Field(default=None, description="The topic of events")
    name: _Topic = Field(
        default="oddedge",
        max_length=200,
        description="Names the consumer group and the output topics",
    )
    from_: Annotated[str, _readable_by(start_mark)] = Field(
        default="earliest",
        description="Where a first start reads from: earliest, latest or a time",
    )
    state_dir: str | None = Field(
        default=None,
        min_length=1,
        description="A folder or an fsspec URL for checkpoints, if not ~/.local/state/oddedge",
    )
    checkpoint_s: float = Field(
        default=60, gt=0, description="Seconds between checkpoints, while anything changes"
    )
    http: Annotated[str, AfterValidator(_one_address)] = Field(
        default="127.0.0.1:9464",
        description="Where to serve metrics and health; port 0 takes a free one",
    )
    scores: bool = Field(default=False, description="Publish every edge's score to NAME.scores")
    rejected_payload: bool = Field(
        default=False, description="Copy bad records' text to NAME.rejected"
    )
    until_end: bool = Field(
        default=False, description="Exit on reaching what was the topic's end at start"
    )
    label: str | None = Field(
        default=None, description="The field to evaluate against: 1 for odd, else 0"
    )
    order: Literal["time", "arrival"] = Field(
        default="time", description="Evaluate in time order, or in the file's order of arrival"
    )
    seconds: float | None = Field(
        default=None,
        gt=0,
        description="How long the demo runs; unset, until Ctrl-C on a terminal, else 60",
    )


def flag(name: str) -> str:
    """A setting's spelling on the command line."""
    return "--" + name.rstrip("_").replace("_", "-")


def load(flags: Mapping[str, Any], environment: Mapping[str, str], config: str | None) -> Settings:
    """Merge the three sources of settings, and check the result."""
    given: dict[str, tuple[Any, str]] = {}
    if config := config or environment.get(f"{_PREFIX}CONFIG"):
        given |= {k.replace("-", "_"): (v, f"{k} in {config}") for k, v in _read(config).items()}
    for variable, value in environment.items():
        name = variable.removeprefix(_PREFIX)
        if name not in (variable, "CONFIG") and value and not _SERVICE_LINK.search(name):
            given[name.lower()] = value, variable
    given = {name + "_" * iskeyword(name): value for name, value in given.items()}
    given |= {name: (value, flag(name)) for name, value in flags.items()}
    try:
        return Settings.model_validate({name: value for name, (value, _) in given.items()})
    except ValidationError as error:
        fault = error.errors()[0]
        name = str(fault["loc"][0])
        value, source = given[name]
        if fault["type"] == "extra_forbidden":
            hint = suggestion(name, (known.rstrip("_") for known in Settings.model_fields))
            raise SettingsError(f"unknown setting {source}{hint}") from None
        reason = fault["msg"].removeprefix("Value error, ")
        raise SettingsError(f"{source} is {value!r}: {reason[0].lower()}{reason[1:]}") from None


def suggestion(word: str, known: Iterable[str]) -> str:
    """The end of a message that offers the nearest known name, if one is near."""
    close = difflib.get_close_matches(word, list(known), n=1)
    return f"; did you mean {close[0]}?" if close else ""


def _read(path: str) -> dict[str, Any]:
    try:
        return tomllib.loads(Path(path).read_text("utf-8-sig"))
    except OSError as error:
        raise SettingsError(f"cannot read the config file {path}: {error.strerror}") from None
    except ValueError as error:
        raise SettingsError(f"the config file {path} is not TOML in UTF-8: {error}") from None
