"""Reading from an allow-listed FHIR server, and telling whether an answer is whole."""

import asyncio
import posixpath
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from functools import cache
from itertools import count
from ssl import SSLContext
from typing import Any

import httpx

from app.errors import InputError, MissingDataError
from app.ingest.standards.fhir.elements import Json
from app.ingest.standards.fhir.index import FAILURES
from app.limits import MEGABYTE
from app.validation import parse_json

FETCHED_BYTES = 128 * MEGABYTE

_MOST_PAGES = 200
_SECONDS = 10
_FIRST_PAUSE = 0.25
_BUSY, _UNKNOWN_TYPE, _REFUSED = (429, 503), (404, 405, 501), (400, 403, 422)
_NO_ANSWER = "The FHIR server did not give the data that prefetch lacks"


class LargeRecordError(MissingDataError):
    pass


class RefusedError(MissingDataError):
    """The server declined this request, and may take another."""

    def __init__(self, unknown_type: bool) -> None:
        super().__init__(_NO_ANSWER)
        self.unknown_type = unknown_type


class FhirServer:
    def __init__(self, web: httpx.AsyncClient, base: httpx.URL, most_bytes: int) -> None:
        self._web, self._base, self._most_bytes = web, base, most_bytes
        self._received = 0

    async def read(self, reference: str) -> Json:
        resource = await self._get(self._base.join(reference))
        if resource.get("resourceType") != reference.partition("/")[0]:
            raise RefusedError(unknown_type=False)
        return resource

    async def search(self, query: str) -> list[Json]:
        """The entries of all pages."""
        pages = [await self._get(self._base.join(query))]
        if has_failed(pages[0]):
            raise RefusedError(is_unsupported(pages[0]))
        try:
            while (link := _next_link(pages[-1])) and len(pages) < _MOST_PAGES:
                pages.append(await self._get(self._base.join(link)))
        except RefusedError:  # which says nothing of the type, since a first page came
            raise MissingDataError(_NO_ANSWER) from None
        if not is_whole(pages):
            raise MissingDataError(f"The FHIR server's answer for {query.partition('?')[0]} is incomplete")
        return [entry for page in pages for entry in entries_of(page)]

    async def _get(self, url: httpx.URL) -> Json:
        """The access token goes only to the allow-listed server. Redirects are not followed."""
        inside = f"{posixpath.normpath(url.path)}/".replace("//", "/").startswith(self._base.path)
        if (url.scheme, url.netloc) != (self._base.scheme, self._base.netloc) or url.userinfo or not inside:
            raise MissingDataError("The FHIR server's next page lies outside the allow-listed address")
        for attempt in count():
            response, body = await self._fetch(url)
            if response.status_code not in _BUSY:
                break
            asked = response.headers.get("retry-after", "")
            pause = max(float(asked) if asked.isdecimal() else 0, _FIRST_PAUSE * 2**attempt)
            if pause >= _SECONDS / 2:
                raise MissingDataError("The FHIR server is too busy to give the data that prefetch lacks")
            await asyncio.sleep(pause)
        if response.status_code in _UNKNOWN_TYPE:
            raise RefusedError(unknown_type=True)
        if response.status_code in _REFUSED:
            raise RefusedError(unknown_type=response.status_code == 400 and b'"not-supported"' in body)
        response.raise_for_status()
        page = await asyncio.to_thread(parse_json, body, "The page")
        return page if isinstance(page, dict) else {}

    async def _fetch(self, url: httpx.URL) -> tuple[httpx.Response, bytes]:
        pieces = []
        async with self._web.stream("GET", url) as response:
            async for piece in response.aiter_bytes():
                pieces.append(piece)
                self._received += len(piece)
                if self._received > self._most_bytes:
                    raise LargeRecordError(f"The patient's record is larger than {self._most_bytes // MEGABYTE} MB")
        return response, b"".join(pieces)


@asynccontextmanager
async def connect(base: str, token: str | None, most_bytes: int) -> AsyncIterator[FhirServer]:
    """Whatever goes wrong meanwhile is a MissingDataError."""
    headers = {"Accept": "application/fhir+json"} | ({"Authorization": f"Bearer {token}"} if token else {})
    try:
        async with asyncio.timeout(_SECONDS), httpx.AsyncClient(headers=headers, verify=_tls(), trust_env=False) as web:
            yield FhirServer(web, httpx.URL(f"{base}/"), most_bytes)
    except (TimeoutError, httpx.HTTPError, httpx.InvalidURL, InputError, RefusedError):
        raise MissingDataError(_NO_ANSWER) from None


@cache
def _tls() -> SSLContext:
    """Loading the trusted certificates takes longer than a whole call."""
    return httpx.create_ssl_context()


def is_whole(pages: list[Json]) -> bool:
    if any(page.get("resourceType") != "Bundle" or has_failed(page) for page in pages) or _next_link(pages[-1]):
        return False
    entries = [entry for page in pages for entry in entries_of(page) if not _is_outcome(entry.get("resource"))]
    searches = [entry.get("search") for entry in entries]
    matches = sum(not isinstance(search, dict) or search.get("mode", "match") == "match" for search in searches)
    total = pages[0].get("total")
    return not isinstance(total, int) or total <= matches


def has_failed(page: Json) -> bool:
    """A good answer may hold warnings."""
    return bool(_errors(page))


def is_unsupported(page: Json) -> bool:
    return any(issue.get("code") == "not-supported" for issue in _errors(page))


def entries_of(resource: Json) -> list[Json]:
    return _objects(resource.get("entry")) if resource.get("resourceType") == "Bundle" else [{"resource": resource}]


def _errors(page: Json) -> list[Json]:
    outcomes = [entry["resource"] for entry in entries_of(page) if _is_outcome(entry.get("resource"))]
    return [one for each in outcomes for one in _objects(each.get("issue")) if one.get("severity") in FAILURES]


def _is_outcome(resource: Any) -> bool:
    return isinstance(resource, dict) and resource.get("resourceType") == "OperationOutcome"


def _next_link(page: Json) -> str | None:
    return next((str(link.get("url")) for link in _objects(page.get("link")) if link.get("relation") == "next"), None)


def _objects(given: Any) -> list[Json]:
    return [one for one in given if isinstance(one, dict)] if isinstance(given, list) else []
