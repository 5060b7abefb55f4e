"""A patient's whole record for a CDS Hooks call: what was prefetched, and the rest from a trusted FHIR server."""

import asyncio
import posixpath
from collections.abc import Iterable
from functools import cache
from ssl import SSLContext
from typing import Any

import httpx

from app.ehr.hooks import HookRequest
from app.errors import InputError, MissingDataError
from app.ingest.standards.fhir.elements import Json
from app.limits import MEGABYTE
from app.validation import parse_json

PATIENT_TOKEN = "{{context.patientId}}"
FETCHED_BYTES = 128 * MEGABYTE

_MOST_PAGES = 200
_SECONDS = 10


class LargeRecordError(MissingDataError):
    pass


def templates(resource_types: Iterable[str]) -> dict[str, str]:
    queries = {"patient": f"Patient/{PATIENT_TOKEN}"}
    for kind in resource_types:
        medicines = f"&_include={kind}:medication" if kind.startswith("Medication") else ""
        queries[kind[0].lower() + kind[1:]] = f"{kind}?patient={PATIENT_TOKEN}{medicines}"
    return queries


async def gather_entries(
    request: HookRequest, queries: dict[str, str], trusted: list[str], most_bytes: int = FETCHED_BYTES
) -> list[Json]:
    """As the entries of one Bundle. A null prefetch means that there is no such data."""
    entries, lacking = [], {}
    for key, query in queries.items():
        given = request.prefetch.get(key)
        if key in request.prefetch and given is None:
            continue
        if given is not None and _is_whole(key, [given]):
            entries += _entries(given)
        else:
            lacking[key] = query.replace(PATIENT_TOKEN, request.context.patient_id)
    if not lacking:
        return entries
    base = str(request.fhir_server or "").rstrip("/")
    if base not in (server.rstrip("/") for server in trusted):
        raise MissingDataError(
            f"prefetch lacks all or part of {', '.join(lacking)}, and fhirServer is not allow-listed"
        )
    token = request.fhir_authorization and request.fhir_authorization.access_token
    headers = {"Accept": "application/fhir+json"} | ({"Authorization": f"Bearer {token}"} if token else {})
    try:
        async with asyncio.timeout(_SECONDS), httpx.AsyncClient(headers=headers, verify=_tls(), trust_env=False) as web:
            server = _Server(web, httpx.URL(f"{base}/"), most_bytes)
            for key, query in lacking.items():
                entries += await server.search(key, query)
    except (TimeoutError, httpx.HTTPError, httpx.InvalidURL, InputError):
        raise MissingDataError("The FHIR server did not give the data that prefetch lacks") from None
    return entries


class _Server:
    def __init__(self, web: httpx.AsyncClient, base: httpx.URL, most_bytes: int) -> None:
        self._web, self._base, self._most_bytes = web, base, most_bytes
        self._received = 0

    async def search(self, key: str, query: str) -> list[Json]:
        pages: list[Json] = []
        link: str | None = query
        while link and len(pages) < _MOST_PAGES:
            pages.append(await self._get(self._base.join(link)))
            link = _next_link(pages[-1])
        if not _is_whole(key, pages):
            raise MissingDataError(f"The FHIR server's answer for {key} is incomplete")
        return [entry for page in pages for entry in _entries(page)]

    async def _get(self, url: httpx.URL) -> Json:
        """The access token goes only to the allow-listed server. Redirects are not followed."""
        inside = f"{posixpath.normpath(url.path)}/".replace("//", "/").startswith(self._base.path)
        if (url.scheme, url.netloc) != (self._base.scheme, self._base.netloc) or url.userinfo or not inside:
            raise MissingDataError("The FHIR server's next page lies outside the allow-listed address")
        pieces = []
        async with self._web.stream("GET", url) as response:
            async for piece in response.raise_for_status().aiter_bytes():
                pieces.append(piece)
                self._received += len(piece)
                if self._received > self._most_bytes:
                    raise LargeRecordError(f"The patient's record is larger than {self._most_bytes // MEGABYTE} MB")
        page = await asyncio.to_thread(parse_json, b"".join(pieces), "The page")
        return page if isinstance(page, dict) else {}


@cache
def _tls() -> SSLContext:
    """Loading the trusted certificates takes longer than a whole call."""
    return httpx.create_ssl_context()


def _is_whole(key: str, pages: list[Json]) -> bool:
    if key == "patient":
        return pages[0].get("resourceType") == "Patient"
    if any(page.get("resourceType") != "Bundle" for page in pages) or _next_link(pages[-1]):
        return False
    searches = [entry.get("search") for page in pages for entry in _objects(page.get("entry"))]
    matches = sum(not isinstance(search, dict) or search.get("mode", "match") == "match" for search in searches)
    total = pages[0].get("total")
    return not isinstance(total, int) or total <= matches


def _entries(resource: Json) -> list[Json]:
    return _objects(resource.get("entry")) if resource.get("resourceType") == "Bundle" else [{"resource": resource}]


def _next_link(page: Json) -> str | None:
    return next((str(link.get("url")) for link in _objects(page.get("link")) if link.get("relation") == "next"), None)


def _objects(given: Any) -> list[Json]:
    return [one for one in given if isinstance(one, dict)] if isinstance(given, list) else []
