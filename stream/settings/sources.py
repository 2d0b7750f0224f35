"""Settings from flags, variables and a config file."""

import difflib
import re
import tomllib
from collections.abc import Iterable, Mapping
from keyword import iskeyword
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from stream.errors import SettingsError
from stream.settings import SECRETS, Settings, flag

_PREFIX = "ODDEDGE_"
# Kubernetes gives each pod such variables for any service whose name begins with oddedge.
_SERVICE_LINK = re.compile(r"(^|_)(SERVICE_(HOST|PORT\w*)|PORT(_\d+_\w+)?)$")


_Given = dict[str, tuple[Any, str]]


def load(flags: Mapping[str, Any], environment: Mapping[str, str], config: str | None) -> Settings:
    """Merge the three sources of settings, and check the result."""
    config = config or environment.get(f"{_PREFIX}CONFIG")
    in_file = _read(config) if config else {}
    variables = {
        name.lower(): (value, variable)
        for variable, value in environment.items()
        if (name := variable.removeprefix(_PREFIX)) not in (variable, "CONFIG")
        and value
        and not _SERVICE_LINK.search(name)
    }
    given: _Given = {}
    for source in (
        {key.replace("-", "_"): (value, f"{key} in {config}") for key, value in in_file.items()},
        variables,
        {name: (value, flag(name)) for name, value in flags.items()},
    ):
        given |= dict(_resolved(name, *found) for name, found in source.items())
    try:
        return Settings.model_validate({name: value for name, (value, _) in given.items()})
    except ValidationError as error:
        raise _explained(error, given) from None


def suggestion(word: str, known: Iterable[str]) -> str:
    """The end of a message that offers the nearest known name, if one is near."""
    spelled = {each.lower(): each for each in known}
    close = difflib.get_close_matches(word.lower(), spelled, n=1)
    return f"; did you mean {spelled[close[0]]}?" if close else ""


def _resolved(name: str, value: Any, source: str) -> tuple[str, tuple[Any, str]]:
    if name.endswith("_file") and (secret := name.removesuffix("_file")) in SECRETS:
        try:
            return secret, (Path(value).read_text("utf-8-sig").rstrip("\r\n"), source)
        except (OSError, ValueError, TypeError) as error:
            reason = getattr(error, "strerror", "it is not UTF-8 text")
            raise SettingsError(f"cannot read the file that {source} names: {reason}") from None
    return name + "_" * iskeyword(name), (value, source)


def _explained(error: ValidationError, given: _Given) -> SettingsError:
    fault = error.errors()[0]
    reason = fault["msg"].removeprefix("Value error, ")
    if not fault["loc"]:
        return SettingsError(reason)
    name, *inner = map(str, fault["loc"])
    value, source = given[name]
    where = f"{'.'.join(inner)} of {source}" if isinstance(value, dict) and inner else source
    if fault["type"] == "extra_forbidden":
        known = (each.rstrip("_") for each in Settings.model_fields)
        return SettingsError(f"unknown setting {where}{suggestion([name, *inner][-1], known)}")
    shown = "wrong" if name in SECRETS or isinstance(value, dict) else repr(value)
    return SettingsError(f"{where} is {shown}: {reason[0].lower()}{reason[1:]}")


def _read(path: str) -> dict[str, Any]:
    try:
        return tomllib.loads(Path(path).read_text("utf-8-sig"))
    except OSError as error:
        raise SettingsError(f"cannot read the config file {path}: {error.strerror}") from None
    except ValueError as error:
        raise SettingsError(f"the config file {path} is not TOML in UTF-8: {error}") from None
