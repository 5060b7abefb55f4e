"""A CDS Hooks 2.0 service for each published alias."""

from contextlib import suppress
from typing import Annotated, Any

from fastapi import APIRouter, Depends, HTTPException, Request
from starlette.concurrency import run_in_threadpool
from starlette.middleware.cors import CORSMiddleware
from starlette.types import ASGIApp, Receive, Scope, Send

from app.analysis.assignment import assign_parsed
from app.api import examples
from app.api.dependencies import Db, note_answers, serve_model, services
from app.api.middleware.auth import Caller
from app.api.openapi import example, json_body
from app.api.serving.caches import Served
from app.ehr.card import to_card
from app.ehr.hooks import Card, Cards, Discovery, HookRequest, Service
from app.ehr.prefetch import gather_entries, templates
from app.ehr.tokens import verify
from app.errors import DamagedError, InputError, NotFoundError
from app.ingest.standards.fhir.bundles import read_bundle
from app.report.explanation import top_reasons
from app.settings import CdsClient
from app.store import aliases, keys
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
    scheme, _, token = request.headers.get("authorization", "").partition(" ")
    audience = str(settings.public_url).rstrip("/") + request.scope["path"]
    caller = verify(token, audience, settings.cds_clients) if scheme.lower() == "bearer" else None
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


@router.post("/{alias}", responses=example(examples.CARDS), openapi_extra=json_body(HookRequest, examples.HOOK_REQUEST))
async def call_service(alias: str, request: Request, client: Client) -> Cards:
    """A card with the patient's subtype, or none for one who is not eligible or has too little data. 412 if the
    record is neither prefetched in full nor at an allow-listed FHIR server."""
    served = await serve_model(alias, request)
    if not served.published:
        raise NotFoundError("service")
    call = validate(HookRequest, await run_in_threadpool(parse_json, await request.body(), "The body"))
    if call.prefetch.get("patient", {}) is None:
        return Cards(cards=[])
    queries = templates(served.translator.sources.resource_types())
    entries = await gather_entries(call, queries, [str(server) for server in client.fhir_servers])
    return Cards(cards=await run_in_threadpool(_cards, request, served, alias, call.context.patient_id, entries))


def _cards(request: Request, served: Served, alias: str, patient_id: str, entries: list[Any]) -> list[Card]:
    history = read_bundle({"resourceType": "Bundle", "type": "collection", "entry": entries})
    if history.id != patient_id:
        raise InputError("prefetch: the data is not that of context.patientId")
    translated = served.translator.translate(history)
    (assignment,) = assign_parsed(served.pipeline, served.id, [translated.patient])
    note_answers(request, [assignment])
    if assignment["subtype"] is None or not served.translator.has_enough_data(translated):
        return []
    reasons = top_reasons(served.pipeline, translated.patient)
    return [
        to_card(assignment, alias, served.names[assignment["subtype"]], reasons, assignment["verdict"] == "supported")
    ]
