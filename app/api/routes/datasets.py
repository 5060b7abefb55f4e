"""Uploading and reading back cohorts."""

import hashlib
from typing import Annotated, Any, cast

import orjson
from fastapi import APIRouter, Query, Request, Response
from starlette.concurrency import run_in_threadpool

from app.api import examples
from app.api.dependencies import Cursor, Db, IdempotencyKey, Limit, note_patients, services
from app.api.openapi import example, upload_body
from app.api.schemas import DatasetResponse, Datasets, JsonUpload, PatientPage
from app.api.uploads import Upload, receive_upload
from app.broker import Broker
from app.ingest.dataset import read_dataset
from app.ingest.options import DatasetOptions
from app.ingest.schema.export import to_patients
from app.limits import MEGABYTE
from app.store import datasets, idempotency
from app.store.database import Database
from app.store.rows import DatasetRow
from app.validation import validate

router = APIRouter(prefix="/v1/datasets", tags=["Datasets"])

# Reading more would hold up this process's lookups, so a worker does it.
_MOST_READ_AT_ONCE = 8 * MEGABYTE


@router.post(
    "",
    status_code=201,
    responses=example(examples.DATASET, 201) | example(examples.UNREAD_DATASET, 202, DatasetResponse),
    openapi_extra=upload_body(examples.OPTIONS, JsonUpload, examples.JSON_UPLOAD),
)
async def upload_dataset(
    request: Request, response: Response, db: Db, idempotency_key: IdempotencyKey = None
) -> DatasetResponse:
    """Upload JSON patients, tables that join on the patient id, or a FHIR, OMOP or MEDS export, perhaps zipped. A
    large upload is answered with 202 and read by a worker; ask for the dataset until it is no longer `reading`."""
    async with receive_upload(request) as upload:
        row = await run_in_threadpool(_store, db, services(request).broker, upload, idempotency_key)
    response.status_code = 202 if row.status == "reading" else 201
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
def list_patients(
    dataset_id: str,
    request: Request,
    db: Db,
    limit: Limit = 100,
    cursor: Annotated[str, Query(pattern=r"^[0-9]{1,12}$")] = "0",
) -> Response:
    """The inputs as they were read, ordered by id."""
    start = int(cursor)
    total = datasets.ready(db, dataset_id)[1].n_patients
    patients = [
        patient for part in datasets.parts(db, dataset_id, start, start + limit) for patient in to_patients(part)
    ]
    note_patients(request, (patient["id"] for patient in patients))
    page = {"patients": patients, "next": str(start + limit) if start + limit < total else None}
    return Response(orjson.dumps(page), media_type="application/json")


@router.delete("/{dataset_id}", status_code=204)
def delete_dataset(dataset_id: str, db: Db) -> None:
    """Remove its patients from the store. Models that were trained on it go on serving."""
    datasets.delete(db, dataset_id)


def _store(db: Database, broker: Broker, upload: Upload, idempotency_key: str | None) -> DatasetRow:
    options = validate(DatasetOptions, upload.options, "options")

    def fingerprint() -> str:
        digest = hashlib.sha256(options.model_dump_json().encode())
        for _, stream in upload.streams:
            digest.update(hashlib.file_digest(cast(Any, stream), "sha256").digest())
            stream.seek(0)
        return digest.hexdigest()

    def create(fields: dict[str, str]) -> DatasetRow:
        if upload.likely_size() <= _MOST_READ_AT_ONCE:
            return datasets.create(db, read_dataset(upload.files(), options), **fields)
        row, job = datasets.create_unread(db, upload.streams, options, **fields)
        broker.send(job)
        return row

    return idempotency.once(db, DatasetRow, idempotency_key, fingerprint, create)


def _show(row: DatasetRow) -> DatasetResponse:
    return DatasetResponse.model_validate(vars(row) | (row.summary or {}))
