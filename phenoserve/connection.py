"""Requests to a server, repeated only where that cannot do anything twice."""

import random
import time
from typing import Any
from urllib.parse import quote

import httpx

from phenoserve.errors import DataError, ServerError

_UNSENT = (httpx.ConnectError, httpx.ConnectTimeout, httpx.PoolTimeout)
_PERHAPS_SENT = (httpx.NetworkError, httpx.TimeoutException, httpx.RemoteProtocolError)
_TOO_MANY, _PASSING = 429, (502, 503, 504)
_FIRST_PAUSE, _LONGEST_PAUSE = 0.5, 30


class Connection:
    def __init__(self, http: httpx.Client, retries: int) -> None:
        self.http, self._retries = http, retries

    def send(self, method: str, path: str, repeatable: bool = False, **request: Any) -> httpx.Response:
        """A POST is `repeatable` if it changes nothing, or carries an idempotency key."""
        repeatable = repeatable or method in ("GET", "PUT")
        attempt = 0
        while True:
            pause = min(_FIRST_PAUSE * 2**attempt, _LONGEST_PAUSE) * random.uniform(0.5, 1)
            try:
                response = self.http.request(method, path, **request)
            except (*_UNSENT, *_PERHAPS_SENT) as error:
                failure = ServerError(f"No answer came from {self.http.base_url.host}: {error!r}")
                may_repeat = repeatable or isinstance(error, _UNSENT)
            else:
                if response.is_success:
                    return response
                failure = ServerError(_cause(response), response.status_code)
                may_repeat = failure.status == _TOO_MANY or (repeatable and failure.status in _PASSING)
                if (asked := response.headers.get("retry-after", "")).isdecimal():
                    pause = min(int(asked), _LONGEST_PAUSE)
            if not may_repeat or attempt >= self._retries:
                raise failure
            time.sleep(pause)
            attempt += 1


def path_of(*steps: str) -> str:
    """A name stays one step of the path, whatever it holds."""
    if any("/" in step or not step for step in steps):
        raise DataError("An id or an alias is not empty, and has no slash")
    return "/v1/" + "/".join(quote(step, safe="").replace(".", "%2E") for step in steps)


def _cause(response: httpx.Response) -> str:
    if response.headers.get("content-type", "").startswith("application/problem+json"):
        return str(response.json()["detail"])
    return f"The server answered {response.status_code} {response.reason_phrase}"  # a proxy's page says no more
