"""The registry's REST API."""

from contextlib import suppress
from typing import NamedTuple, TypeVar
from urllib.parse import quote

import msgspec

from stream.errors import RegistryError
from stream.security import web
from stream.security.tls import Tls
from stream.security.tokens import TokenError, tokens
from stream.settings import Settings

MAX_ID = 2**31 - 1
"""Ids are signed. Asked for a larger one, a registry refuses the request itself."""

_NO_SUCH_SCHEMA = 40403
_MOST_REFERENCES = 1000
_ADVICE = {
    401: ". Check --registry-username and its password, or the token",
    403: ". Allow this user to read the subject",
    404: ". Check --registry-url",
}
_Body = TypeVar("_Body")


class Schema(NamedTuple):
    """A schema's text, and by name the texts that it refers to, each after those that it needs."""

    format: str
    text: str
    references: dict[str, str]


class _Reference(msgspec.Struct):
    name: str
    subject: str
    version: int


class _Entry(msgspec.Struct, rename="camel"):
    schema: str
    schema_type: str | None = None
    references: list[_Reference] | None = None


class _Refusal(msgspec.Struct):
    error_code: int


class Registry:
    """Whatever is not a clear answer raises :class:`RegistryError`, which quotes no secret."""

    def __init__(self, settings: Settings) -> None:
        self.url = web.shown(settings.registry_url or "")
        self._context = Tls.of(settings, "registry_tls").context
        self._tokens = tokens(settings, "registry_oauth")
        user, password = settings.registry_username, settings.registry_password
        self._basic = web.basic(user, password.get_secret_value()) if user and password else None

    def formats(self) -> list[str]:
        """The kinds of schema that it takes."""
        return self._read(self._ask("/schemas/types"), list[str], "its schema types")

    def schema(self, number: int) -> Schema | None:
        """The schema with an id, or None if the registry says that there is none."""
        answer = self._ask(f"/schemas/ids/{number}")
        with suppress(ValueError, RecursionError):  # a proxy or a wrong path says 404 as well
            code = msgspec.json.decode(answer.body, type=_Refusal).error_code
            if (answer.status, code) == (404, _NO_SUCH_SCHEMA):
                return None
        entry = self._read(answer, _Entry, f"schema {number}")
        kind = entry.schema_type or "AVRO"
        # A JSON record names its own fields, so what its schema refers to does not matter.
        return Schema(kind, entry.schema, {} if kind == "JSON" else self._references(entry, number))

    def _references(self, root: _Entry, number: int) -> dict[str, str]:
        texts: dict[str, str] = {}
        seen, trail = set(), [("", root, iter(root.references or ()))]
        while trail:
            name, entry, pending = trail[-1]
            if (each := next(pending, None)) is None:
                trail.pop()
                texts |= {name: entry.schema} if trail else {}
            elif each.name not in seen:
                seen.add(each.name)
                if len(seen) > _MOST_REFERENCES:
                    raise RegistryError(f"schema {number} has over {_MOST_REFERENCES} references")
                path = f"/subjects/{quote(each.subject, safe='')}/versions/{each.version}"
                what = f"version {each.version} of {each.subject!r}, which schema {number} needs"
                inner = self._read(self._ask(f"{path}?deleted=true"), _Entry, what)
                trail.append((each.name, inner, iter(inner.references or ())))
        return texts

    def _ask(self, path: str) -> web.Answer:
        try:
            credential = f"Bearer {self._tokens().text}" if self._tokens else self._basic
            return web.ask(self.url + path, self._context, credential)
        except TokenError as error:
            raise RegistryError(f"there is no token for the schema registry: {error}") from None
        except web.NoAnswerError as error:
            advice = ". Check --registry-tls-ca" * ("CERTIFICATE_VERIFY" in str(error))
            raise RegistryError(
                f"the schema registry {self.url} did not answer: {error}{advice}"
            ) from None

    def _read(self, answer: web.Answer, shape: type[_Body], what: str) -> _Body:
        said = f"HTTP {answer.status}{_ADVICE.get(answer.status, '')}"
        if answer.status == 200:
            with suppress(ValueError, RecursionError):
                return msgspec.json.decode(answer.body, type=shape)
            said = "its answer is not a registry's. Check --registry-url"
        raise RegistryError(f"the schema registry {self.url} did not give {what}: {said}")
