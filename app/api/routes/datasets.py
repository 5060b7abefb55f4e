"""Uploading and reading back cohorts."""

import hashlib
from collections.abc import Callable
from functools import partial
from typing import Annotated, Any, NamedTuple, cast

import orjson
from fastapi import APIRouter, Body, Query, Request, Response
from starlette.concurrency import run_in_threadpool

from app.api import examples
from app.api.dependencies import Cursor, Db, IdempotencyKey, Limit, noted_patients, services
from app.api.openapi import example, upload_body
from app.api.schemas import Combining, DatasetResponse, Datasets, JsonUpload, PatientPage
from app.api.serving.replies import Reply, offload, respond
from app.api.uploads import Upload, receive_upload
from app.broker import Broker
from app.ingest.dataset import read_dataset
from app.ingest.options import DatasetOptions
from app.ingest.schema.export import to_patients
from app.limits import MEGABYTE
from app.store import datasets, idempotency, keys
from app.store.database import Database
from app.store.rows import DatasetRow
from app.validation import validate

router = APIRouter(prefix="/v1/datasets", tags=["Datasets"])

# A caller should not have to wait while more is read, so a worker does it.
_MOST_READ_AT_ONCE = 8 * MEGABYTE
_LIGHT_PAGE = 100


class _Uploaded(NamedTuple):
    id: str
    status: str
    content: bytes  # the summary of a wide table is slow to build, so it leaves a child process as JSON


@router.post(
    "",
    status_code=201,
    responses=example(examples.DATASET, 201, DatasetResponse) | example(examples.UNREAD_DATASET, 202, DatasetResponse),
    openapi_extra=upload_body(examples.OPTIONS, JsonUpload, examples.JSON_UPLOAD),
)
async def upload_dataset(request: Request, db: Db, idempotency_key: IdempotencyKey = None) -> Response:
    """Upload JSON patients, tables that join on the patient id, or a FHIR, OMOP or MEDS export, perhaps zipped. A
    large upload is answered with 202 and read by a worker; ask for the dataset until it is no longer `reading`."""
    async with receive_upload(request) as upload:
        if upload.likely_size() > _MOST_READ_AT_ONCE:
            stored = await run_in_threadpool(_store_unread, db, services(request).broker, upload, idempotency_key)
        else:  # however small: its size does not tell what a file unpacks to, or how many columns it has
            held = await run_in_threadpool(upload.in_memory)
            stored = await services(request).offloader.run("datasets", _read_and_store, db, held, idempotency_key)
    status = 202 if stored.status == "reading" else 201
    return Response(stored.content, status, {"Location": f"/v1/datasets/{stored.id}"}, "application/json")


@router.post("/combine", status_code=202, responses=example(examples.UNREAD_DATASET, 202))
def combine_datasets(
    asked: Annotated[Combining, Body(examples=[examples.COMBINING])],
    request: Request,
    response: Response,
    db: Db,
    idempotency_key: IdempotencyKey = None,
) -> DatasetResponse:
    """One dataset from parts that were uploaded apart, each with patients of its own. The parts stay as they are. Ask
    for the new dataset until it is no longer `reading`; if the parts disagree, it fails with the cause."""

    def create(fields: dict[str, str]) -> DatasetRow:
        for dataset_id in asked.dataset_ids:
            datasets.ready_row(db, dataset_id)
        row, job = datasets.create_combined(db, asked.dataset_ids, asked.name, **fields)
        services(request).broker.send(job)
        return row

    row = idempotency.once(db, DatasetRow, idempotency_key, lambda: keys.digest(asked.model_dump_json()), create)
    response.headers["Location"] = f"/v1/datasets/{row.id}"
    return _show(row)


@router.get("", responses=example({"datasets": [examples.DATASET], "next": None}))
def list_datasets(db: Db, limit: Limit = 100, cursor: Cursor = None) -> Datasets:
    """Newest first."""
    rows, next_cursor = db.page(DatasetRow, limit, cursor)
    return Datasets(datasets=[_show(row) for row in rows], next=next_cursor)


@router.get("/{dataset_id}", responses=example(examples.DATASET))
def read_dataset_summary(dataset_id: str, db: Db) -> DatasetResponse:
    """How the upload was read: each column's type and role, and whatever was left out."""
    return _show(db.get(DatasetRow, dataset_id))


@router.get(
    "/{dataset_id}/patients", responses=example({"patients": [examples.PATIENT], "next": "1"}, 200, PatientPage)
)
async def list_patients(
    dataset_id: str,
    request: Request,
    db: Db,
    limit: Limit = 100,
    cursor: Annotated[str, Query(pattern=r"^[0-9]{1,12}$")] = "0",
    with_site: Annotated[bool, Query(description="A model that is net of the site needs it.")] = False,
) -> Response:
    """The inputs and covariates as they were read, ordered by id within each part."""
    page = db, dataset_id, int(cursor), limit, with_site
    if limit <= _LIGHT_PAGE:
        return respond(request, await run_in_threadpool(_page_of_patients, *page))
    return respond(request, await offload(request, "datasets", _page_of_patients, *page))


@router.delete("/{dataset_id}", status_code=204)
def delete_dataset(dataset_id: str, db: Db) -> None:
    """Remove its patients from the store. Models that were trained on it go on serving."""
    datasets.delete(db, dataset_id)


def _page_of_patients(db: Database, dataset_id: str, start: int, limit: int, with_site: bool) -> Reply:
    dataset = datasets.stored(db, dataset_id)
    total = dataset.summary.n_patients
    patients = [patient for block in dataset.blocks(start, start + limit) for patient in to_patients(block, with_site)]
    page = {"patients": patients, "next": str(start + limit) if start + limit < total else None}
    return Reply(orjson.dumps(page), noted_patients(patient["id"] for patient in patients))


def _read_and_store(db: Database, upload: Upload, idempotency_key: str | None) -> _Uploaded:
    def create(options: DatasetOptions, fields: dict[str, str]) -> DatasetRow:
        return datasets.create(db, read_dataset(upload.files(), options), **fields)

    return _store_once(db, upload, idempotency_key, create)


def _store_unread(db: Database, broker: Broker, upload: Upload, idempotency_key: str | None) -> _Uploaded:
    def create(options: DatasetOptions, fields: dict[str, str]) -> DatasetRow:
        row, job = datasets.create_unread(db, upload.streams, options, **fields)
        broker.send(job)
        return row

    return _store_once(db, upload, idempotency_key, create)


def _store_once(
    db: Database, upload: Upload, key: str | None, create: Callable[[DatasetOptions, dict[str, str]], DatasetRow]
) -> _Uploaded:
    options = validate(DatasetOptions, upload.options, "options")

    def fingerprint() -> str:
        digest = hashlib.sha256(options.model_dump_json().encode())
        for _, stream in upload.streams:
            digest.update(hashlib.file_digest(cast(Any, stream), "sha256").digest())
            stream.seek(0)
        return digest.hexdigest()

    row = idempotency.once(db, DatasetRow, key, fingerprint, partial(create, options))
    return _Uploaded(row.id, row.status, _show(row).model_dump_json(by_alias=True).encode())


def _show(row: DatasetRow) -> DatasetResponse:
    return DatasetResponse.model_validate(vars(row) | (row.summary or {}))
