"""Posting to a webhook or an Alertmanager until it accepts."""

import logging
import math
import time
from collections.abc import Mapping
from http.client import HTTPException
from threading import Event
from typing import Any
from urllib.error import HTTPError
from urllib.parse import urlsplit
from urllib.request import HTTPRedirectHandler, Request, build_opener

from detectors.errors import OddedgeError
from stream.settings import Settings

_log = logging.getLogger(__name__)
_FIRST_WAIT_S, _LONGEST_WAIT_S, _WARN_EVERY_S = 0.25, 30, 60


class UndeliveredError(OddedgeError):
    """The receiver has not accepted something, and there is no more time to try."""


class _NoRedirects(HTTPRedirectHandler):
    """A redirect would drop the body, and take the credentials to another host."""

    def redirect_request(self, *_: Any, **__: Any) -> None:
        return None


class Receiver:
    """A URL. Messages give only its host, since the rest may hold a key."""

    def __init__(self, url: str, settings: Settings, stop: Event) -> None:
        self._url, self.host, self._stop = url, urlsplit(url).netloc, stop
        self._timeout_s, self._gives_up = settings.connect_timeout_s, settings.until_end
        self._headers = {"Content-Type": "application/json", "User-Agent": "oddedge"}
        if settings.authorization:
            self._headers["Authorization"] = settings.authorization.get_secret_value()
        self._opener = build_opener(_NoRedirects)

    def post(self, body: bytes, headers: Mapping[str, str] | None = None) -> None:
        """Return once the answer is 2xx. With ``--until-end``, try only for the timeout."""
        request = Request(self._url, body, {**self._headers, **(headers or {})})
        began, warned_at, wait_s = time.monotonic(), -math.inf, _FIRST_WAIT_S
        while fault := self._try(request):
            now = time.monotonic()
            if now - warned_at >= _WARN_EVERY_S:
                warned_at = now
                _log.warning("%s %s. Trying again until it accepts", self.host, fault)
            if (self._gives_up and now - began >= self._timeout_s) or self._stop.wait(wait_s):
                raise UndeliveredError(f"{self.host} {fault}. The next run goes on from here")
            wait_s = min(2 * wait_s, _LONGEST_WAIT_S)
        if warned_at > -math.inf:
            _log.info("%s accepts alerts again", self.host)

    def _try(self, request: Request) -> str | None:
        try:
            self._opener.open(request, timeout=self._timeout_s).close()
        except HTTPError as error:
            error.close()
            return f"answered {error.code}"
        except (OSError, HTTPException) as error:
            return f"cannot be reached: {getattr(error, 'reason', type(error).__name__)}"
        return None
