"""Uploading maps that take codes to groups, or to columns."""

from fastapi import APIRouter, Request, Response
from starlette.concurrency import run_in_threadpool

from app.api import examples
from app.api.dependencies import Cursor, Db, Limit, services
from app.api.openapi import example, upload_body
from app.api.schemas import CodeMapOptions, CodeMapResponse, CodeMaps
from app.api.uploads import Upload, receive_upload
from app.ehr.input_map import read_map
from app.store import code_maps
from app.store.database import Database
from app.store.rows import CodeMapRow
from app.validation import validate

router = APIRouter(prefix="/v1/code-maps", tags=["Code maps"])


@router.post("", status_code=201, responses=example(examples.CODE_MAP, 201), openapi_extra=upload_body({"name": "CCS"}))
async def upload_code_map(request: Request, response: Response, db: Db) -> CodeMapResponse:
    """For a job: a table with the columns `code`, `group` and perhaps `kind`, or AHRQ's CCS files as shipped.
    For an alias: a table with the columns `system`, `code`, `column` and perhaps `unit`."""
    async with receive_upload(request) as upload:
        name = validate(CodeMapOptions, upload.options, "options").name
        held = await run_in_threadpool(upload.in_memory)
    stored = await services(request).offloader.run("datasets", _read_and_store, db, name, held)
    response.headers["Location"] = f"/v1/code-maps/{stored.id}"
    return stored


@router.get("", responses=example({"code_maps": [examples.CODE_MAP], "next": None}))
def list_code_maps(db: Db, limit: Limit = 100, cursor: Cursor = None) -> CodeMaps:
    """Newest first."""
    rows, next_cursor = db.page(CodeMapRow, limit, cursor)
    return CodeMaps(code_maps=[_show(row) for row in rows], next=next_cursor)


@router.get("/{code_map_id}", responses=example(examples.CODE_MAP))
def read_code_map_summary(code_map_id: str, db: Db) -> CodeMapResponse:
    """How many codes and groups it has."""
    return _show(db.get(CodeMapRow, code_map_id))


@router.delete("/{code_map_id}", status_code=204)
def delete_code_map(code_map_id: str, db: Db) -> None:
    """Models keep their own copy of a map to groups. A map that an alias uses cannot be deleted."""
    code_maps.delete(db, code_map_id)


def _read_and_store(db: Database, name: str | None, upload: Upload) -> CodeMapResponse:
    return _show(code_maps.create(db, name, read_map(upload.files())))


def _show(row: CodeMapRow) -> CodeMapResponse:
    return CodeMapResponse.model_validate(vars(row) | row.summary)
