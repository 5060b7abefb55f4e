"""A CDS Hooks 2.0 service for each published alias."""

import asyncio
from contextlib import suppress
from typing import Annotated

from fastapi import APIRouter, Depends, HTTPException, Request, Response
from starlette.concurrency import run_in_threadpool
from starlette.middleware.cors import CORSMiddleware
from starlette.types import ASGIApp, Receive, Scope, Send

from app.analysis.assignment import assign_parsed
from app.api import examples
from app.api.dependencies import Db, noted_answers, serve_model, services
from app.api.middleware.auth import Caller, bearer_token
from app.api.openapi import example, json_body
from app.api.serving.bodies import LIGHT_BYTES, read_body
from app.api.serving.caches import Served
from app.api.serving.replies import Reply, respond, work_on
from app.ehr.card import to_card
from app.ehr.fhir_server import FETCHED_BYTES, LargeRecordError
from app.ehr.hooks import Card, Cards, Discovery, HookRequest, Service
from app.ehr.prefetch import Record, gather_record, templates
from app.ehr.tokens import verify
from app.errors import DamagedError, InputError, NotFoundError
from app.ingest.standards.fhir.bundles import read_bundle
from app.report.explanation import top_reasons
from app.settings import CdsClient
from app.store import aliases, keys
from app.store.audit import Answer
from app.validation import parse_json, validate

router = APIRouter(prefix="/cds-services", tags=["CDS Hooks"])


class Cors:
    """Browser clients may call these routes, and no others."""

    def __init__(self, app: ASGIApp, origins: list[str]) -> None:
        self._app = app
        self._open = CORSMiddleware(app, origins, allow_methods=("GET", "POST"), allow_headers=("Authorization",))

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        await (self._open if scope.get("path", "").startswith(router.prefix) else self._app)(scope, receive, send)


def _client(request: Request) -> CdsClient:
    settings, db = services(request).settings, services(request).all_projects
    audience = str(settings.public_url).rstrip("/") + request.scope["path"]
    caller = verify(bearer_token(request.headers), audience, settings.cds_clients)
    if caller is None or not keys.spend_token(db, caller.client.issuer, caller.token_id, caller.expires_at):
        raise HTTPException(401, headers={"WWW-Authenticate": "Bearer"})
    request.state.caller = Caller(caller.client.issuer, caller.client.project, "lookup")
    return caller.client


Client = Annotated[CdsClient, Depends(_client)]


@router.get("", responses=example(examples.DISCOVERY))
async def discover_services(request: Request, _: Client, db: Db) -> Discovery:
    """The aliases that are published, and the data that each wants prefetched."""
    found = []
    for alias in (one for one in await run_in_threadpool(aliases.every, db) if one.cds_hooks):
        with suppress(DamagedError):  # which must not hide the others
            served = await services(request).cache.get(db, alias.name)
            description = f"Which of {len(served.names)} subtypes this patient is nearest to."
            prefetch = templates(served.translator.sources.resource_types())
            found.append(
                Service(id=alias.name, title=f"Subtype: {alias.name}", description=description, prefetch=prefetch)
            )
    return Discovery(services=found)


@router.post(
    "/{alias}",
    responses=example(examples.CARDS, 200, Cards),
    openapi_extra=json_body(HookRequest, examples.HOOK_REQUEST),
)
async def call_service(alias: str, request: Request, client: Client) -> Response:
    """A card with the patient's subtype, or none for one who is not eligible or has too little data. 412 if the
    record is neither prefetched in full nor at an allow-listed FHIR server."""
    served = await serve_model(alias, request)
    if not served.published:
        raise NotFoundError("service")
    body, trusted = await read_body(request), [str(server) for server in client.fhir_servers]
    if isinstance(body, bytes):
        call = await run_in_threadpool(_read_call, body)
        with suppress(LargeRecordError):  # a child process then fetches it anew
            record = await _gather(served, call, trusted, LIGHT_BYTES)
            return respond(request, await run_in_threadpool(_cards, served, alias, call, record))
    return respond(request, await work_on(request, _answer_whole, served, body, alias, trusted, heavy=True))


def _answer_whole(served: Served, body: bytes, alias: str, trusted: list[str]) -> Reply:
    call = _read_call(body)
    return _cards(served, alias, call, asyncio.run(_gather(served, call, trusted, FETCHED_BYTES)))


def _read_call(body: bytes) -> HookRequest:
    return validate(HookRequest, parse_json(body, "The body"))


async def _gather(served: Served, call: HookRequest, trusted: list[str], most_bytes: int) -> Record | None:
    """None if the client says that there is no such patient."""
    if call.prefetch.get("patient", {}) is None:
        return None
    return await gather_record(call, served.translator.sources, trusted, most_bytes)


def _reply(cards: list[Card], answers: list[Answer]) -> Reply:
    return Reply(Cards(cards=cards).model_dump_json().encode(), answers)


def _cards(served: Served, alias: str, call: HookRequest, record: Record | None) -> Reply:
    if record is None:
        return _reply([], [])
    history = read_bundle({"resourceType": "Bundle", "type": "collection", "entry": record.entries}, record.lacking)
    if history.id != call.context.patient_id:
        raise InputError("prefetch: the data is not that of context.patientId")
    translated = served.translator.translate(history)
    (assignment,) = assign_parsed(served.pipeline, served.id, [translated.patient])
    noted = noted_answers([assignment])
    if assignment["subtype"] is None or not served.translator.has_enough_data(translated):
        return _reply([], noted)
    reasons = top_reasons(served.pipeline, translated.patient)
    card = to_card(
        assignment, alias, served.names[assignment["subtype"]], reasons, assignment["verdict"] == "supported"
    )
    return _reply([card], noted)
