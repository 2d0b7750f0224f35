"""One HTTP request that carries a credential."""

import base64
import ssl
import time
from http.client import HTTPException
from typing import NamedTuple
from urllib.error import HTTPError, URLError
from urllib.parse import urlsplit
from urllib.request import Request, urlopen

from detectors.errors import OddedgeError

TIMEOUT_S = 3
_MOST_BYTES, _CHUNK_BYTES = 8 * 2**20, 2**16


class NoAnswerError(OddedgeError):
    """A server gave no whole answer. The message says why, and holds no secret."""


class Answer(NamedTuple):
    """What a server said, whether or not it obliged."""

    status: int
    body: bytes


def ask(
    url: str, context: ssl.SSLContext, credential: str | None, form: bytes | None = None
) -> Answer:
    """Get a URL, or post a form to it. The credential does not follow a redirect."""
    request, deadline = Request(url, form), time.monotonic() + TIMEOUT_S
    if credential:
        request.add_unredirected_header("Authorization", credential)
    try:
        try:
            response = urlopen(request, timeout=TIMEOUT_S, context=context)
        except HTTPError as refusal:
            response = refusal
        with response:
            body = bytearray()
            while chunk := response.read1(_CHUNK_BYTES):
                body += chunk
                if len(body) > _MOST_BYTES or time.monotonic() > deadline:
                    raise NoAnswerError("its answer is too long")
            return Answer(response.status, bytes(body))
    except OSError as error:
        raise NoAnswerError(str(error.reason if isinstance(error, URLError) else error)) from None
    except (HTTPException, ValueError):  # these quote the request or the answer
        raise NoAnswerError("the exchange is not valid HTTP") from None


def basic(user: str, password: str) -> str:
    """The credential of basic authentication."""
    return "Basic " + base64.b64encode(f"{user}:{password}".encode()).decode()


def shown(url: str) -> str:
    """A URL as messages give it.

    Examples
    --------
    >>> shown("https://me:p@ss@example.com:8081/api/?key=1")
    'https://example.com:8081/api'
    """
    parts = urlsplit(url)
    return f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}{parts.path.rstrip('/')}"
