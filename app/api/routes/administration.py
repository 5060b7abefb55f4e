"""Keys, the audit trail and erasure, each within the caller's project."""

import json
import time
from datetime import datetime
from itertools import islice
from typing import Annotated, Literal

from fastapi import APIRouter, Body, Query, Request, Response
from fastapi.responses import StreamingResponse
from pydantic import AwareDatetime, BaseModel, Field
from starlette.concurrency import run_in_threadpool

from app.api import examples
from app.api.dependencies import Cursor, Db, Limit, note_patients, services
from app.api.openapi import example
from app.api.schemas import Page, Stored
from app.api.serving.caches import FRESH_SECONDS
from app.errors import CrashedError
from app.ingest.options import Name, Strict
from app.settings import Scope
from app.store import audit_entries, erasure, erasure_records, keys
from app.store.database import Database
from app.store.rows import ErasureRow, KeyRow

router = APIRouter(prefix="/v1", tags=["Administration"])


class Identity(BaseModel):
    actor: str = Field(description="As in the audit trail.")
    project: str
    scope: Scope


class KeyRequest(Strict):
    name: Name = Field(description="Who or what will use it.")
    scope: Scope


class Key(Stored):
    name: str
    scope: Scope
    revoked: bool


class NewKey(Key):
    key: str = Field(description="Shown this once.")


class Keys(Page):
    keys: list[Key]


class Entry(BaseModel):
    created_at: datetime
    actor: str = Field(
        description="A key's id, a person, `operator` for PHENOSERVE_API_KEY, or a CDS Hooks client's issuer."
    )
    address: str | None
    request_id: str
    action: str = Field(description="The route's operation id, or `refused`.")
    resource: str | None
    status: int
    model_id: str | None
    patient_hash: str | None
    subtype: int | None
    flags: str | None


class Entries(Page):
    entries: list[Entry]


class PatientIds(Strict):
    # Of any length, as in an upload.
    patient_ids: list[Annotated[str, Field(min_length=1)]] = Field(min_length=1, max_length=10_000)


class Erased(BaseModel):
    """How many of each held any of the patients."""

    datasets: int
    models: int
    results: int


class Erasure(Stored, Erased):
    actor: str | None = Field(description="Who asked for it, as in the audit trail.")
    status: Literal["pending", "done"]
    waiting_for: str | None = Field(description="What held it up when it was last tried.")
    finished_at: datetime | None


class Erasures(Page):
    erasures: list[Erasure]


Ids = Annotated[PatientIds, Body(examples=[{"patient_ids": ["p17"]}])]
_TRAIL = example({"entries": [examples.AUDIT_ENTRY], "next": None})
_NDJSON = "application/x-ndjson"
_LINES_AT_ONCE = 50  # lookups wait while they are written
_Moment = Annotated[AwareDatetime | None, Query(description="With its time zone, such as 2026-01-31T00:00:00Z.")]


@router.get("/caller", responses=example({"actor": examples.KEY["id"], "project": "default", "scope": "lookup"}))
def read_caller(request: Request) -> Identity:
    """Whose key or token this is, and what it may do."""
    return Identity(**request.state.caller._asdict())


@router.post("/keys", status_code=201, responses=example(examples.KEY | {"key": "phs_…"}, 201))
def create_key(asked: Annotated[KeyRequest, Body(examples=[{"name": "EHR", "scope": "lookup"}])], db: Db) -> NewKey:
    """A `lookup` key asks models about new patients, a `train` key also handles data, and `admin` does all."""
    row, secret = keys.create(db, asked.name, asked.scope)
    return NewKey.model_validate(vars(row) | {"key": secret})


@router.get("/keys", responses=example({"keys": [examples.KEY], "next": None}))
def list_keys(db: Db, limit: Limit = 100, cursor: Cursor = None) -> Keys:
    """Newest first."""
    rows, next_cursor = db.page(KeyRow, limit, cursor)
    return Keys(keys=[Key.model_validate(vars(row)) for row in rows], next=next_cursor)


@router.delete("/keys/{key_id}", status_code=204)
def revoke_key(key_id: str, db: Db) -> None:
    """Once this answers, no API process takes the key."""
    keys.revoke(db, key_id)
    time.sleep(FRESH_SECONDS)


@router.get("/audit", responses=_TRAIL)
def read_audit_trail(request: Request, db: Db, limit: Limit = 100, cursor: Cursor = None) -> Entries:
    """Who did what, newest first."""
    services(request).trail.flush()
    return _entries(*audit_entries.page(db, limit, cursor))


@router.post("/audit/search", responses=_TRAIL)
def search_audit_trail(ids: Ids, request: Request, db: Db, limit: Limit = 100, cursor: Cursor = None) -> Entries:
    """The entries about these patients. Their ids travel in the body, since URLs get logged."""
    trail = services(request).trail
    trail.flush()
    hashes = {trail.hash_of(db.project or "", patient_id) for patient_id in ids.patient_ids}
    return _entries(*audit_entries.page(db, limit, cursor, hashes))


@router.get(
    "/audit/export",
    response_class=StreamingResponse,
    responses=example(json.dumps(examples.AUDIT_ENTRY), media_type=_NDJSON),
)
def export_audit_trail(request: Request, db: Db, since: _Moment = None, until: _Moment = None) -> Response:
    """The entries from `since` up to but without `until`, oldest first, as a line of JSON each."""
    services(request).trail.flush()
    entries = audit_entries.between(db, since.timestamp() if since else 0, until.timestamp() if until else time.time())
    lines = (Entry.model_validate(entry).model_dump_json() + "\n" for entry in entries)
    return StreamingResponse(iter(lambda: "".join(islice(lines, _LINES_AT_ONCE)), ""), media_type=_NDJSON)


@router.post(
    "/erasures",
    responses=example({"datasets": 1, "models": 2, "results": 0}) | example(examples.PENDING_ERASURE, 202, Erasure),
)
async def erase_patients(ids: Ids, request: Request, response: Response, db: Db) -> Erasure | Erased:
    """Remove these patients from every dataset, member list and assignment result. Models stay as they are. 200 means
    that it is done. After 202 it goes on by itself; ask for its `Location` until it is no longer `pending`."""
    note_patients(request, ids.patient_ids)
    stripped = {patient_id.strip() for patient_id in ids.patient_ids}
    lease_seconds, actor = services(request).settings.lease_seconds, request.state.caller.actor
    erasure_id = await run_in_threadpool(erasure_records.create, db, stripped, lease_seconds, actor)
    try:
        state = await services(request).offloader.run("datasets", _erase, db, erasure_id)
    except CrashedError:  # it is stored, so a worker takes it up
        state = await run_in_threadpool(read_erasure, erasure_id, db)
    response.headers["Location"] = f"/v1/erasures/{erasure_id}"
    if state.status == "done":
        return Erased.model_validate(state.model_dump())
    response.status_code = 202
    return state


@router.get("/erasures", responses=example({"erasures": [examples.PENDING_ERASURE], "next": None}))
def list_erasures(db: Db, limit: Limit = 100, cursor: Cursor = None) -> Erasures:
    """Newest first. None shows whom it erased."""
    rows, next_cursor = db.page(ErasureRow, limit, cursor)
    return Erasures(erasures=[Erasure.model_validate(vars(row)) for row in rows], next=next_cursor)


@router.get("/erasures/{erasure_id}", responses=example(examples.PENDING_ERASURE))
def read_erasure(erasure_id: str, db: Db) -> Erasure:
    """How far it has come, and what it waits for."""
    return Erasure.model_validate(vars(db.get(ErasureRow, erasure_id)))


def _erase(db: Database, erasure_id: str) -> Erasure:
    return Erasure.model_validate(vars(erasure.erase(db, erasure_id)))


def _entries(entries: list[audit_entries.Entry], next_cursor: str | None) -> Entries:
    return Entries(entries=[Entry.model_validate(entry) for entry in entries], next=next_cursor)
