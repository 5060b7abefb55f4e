"""A model as one file, out of this service and into another."""

import asyncio

from fastapi import APIRouter, Request, Response
from starlette.concurrency import run_in_threadpool

from app.api import examples
from app.api.dependencies import Db, StoredModel, services
from app.api.openapi import example
from app.api.routes.models import show_model
from app.api.schemas import Model
from app.store import transfer

router = APIRouter(prefix="/v1/models", tags=["Models"])

_BINARY = "application/octet-stream"
_FILE = {"schema": {"type": "string", "format": "binary"}, "example": "(a safetensors file)"}


@router.get("/{model}/export", response_class=Response, responses={200: {"content": {_BINARY: _FILE}}})
def export_model(row: StoredModel, db: Db) -> Response:
    """One file with the subtypes' names and the report's verdict, and no patient's row."""
    headers = {"Content-Disposition": f'attachment; filename="{row.id}.model"'}
    return Response(transfer.export(db, row), headers=headers, media_type=_BINARY)


@router.post(
    "",
    status_code=201,
    responses=example(examples.MODEL, 201),
    openapi_extra={"requestBody": {"required": True, "content": {_BINARY: _FILE}}},
)
async def import_model(request: Request, response: Response, db: Db) -> Model:
    """Store a file from an export or from `phenoserve fit`. It has no members and no report."""
    while not services(request).rehearsed.is_set():  # the import waits, so that its lookups need not
        await asyncio.sleep(0.05)
    row = await run_in_threadpool(transfer.store, db, await request.body())
    response.headers["Location"] = f"/v1/models/{row.id}"
    return show_model(row)
