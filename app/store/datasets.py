"""Stored datasets. Patients are kept in parts, so that a page of them costs no more than its own part."""

import math
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from typing import Any, BinaryIO

import numpy as np
import pyarrow as pa
from sqlalchemy import select, update
from sqlalchemy.orm import Session

from app.errors import ConflictError
from app.ingest.dataset import Dataset, Summary
from app.ingest.formats.archives import File
from app.ingest.options import DatasetOptions
from app.store import chunks, jobs
from app.store.cohort_file import Header, from_parquet, ids_in, to_parquet
from app.store.database import Database, find
from app.store.rows import DatasetRow, DraftRow, JobRow, ModelRow, new_id
from models.data.cohort import Cohort

_PART_PATIENTS = 1000
_COMPRESSED_AT_ONCE = 8 << 20
_REPORT_SECONDS = 60


class ChangedError(Exception):
    """The dataset was rewritten or deleted after its row was read."""


def create(db: Database, dataset: Dataset, **fields: str) -> DatasetRow:
    with chunks.new_folder(db) as folder:
        return chunks.add_owner(db, DatasetRow(**write(db, folder, dataset), **fields))


def write(db: Database, folder: str, dataset: Dataset) -> dict[str, Any]:
    """Returns the fields of the row that is to own the folder."""
    chunks.write(db, folder, "header", Header.of(dataset.cohort).model_dump_json().encode())

    def encoded(first: int) -> bytes:
        return to_parquet(dataset.cohort.take(np.arange(first, min(first + _PART_PATIENTS, len(dataset.cohort)))))

    with ThreadPoolExecutor(2) as pool:  # parts are encoded while earlier ones are written
        for number, part in enumerate(pool.map(encoded, range(0, len(dataset.cohort), _PART_PATIENTS))):
            chunks.write(db, folder, f"patients/{number}", part)
    summary = dataset.summary.model_dump(mode="json")
    return {"folder": folder, "name": dataset.summary.options.name, "status": "ready", "summary": summary}


def create_unread(
    db: Database, files: list[tuple[str, BinaryIO]], options: DatasetOptions, **fields: str
) -> tuple[DatasetRow, JobRow]:
    """Keep the files, with a job to read them."""
    request = {"files": [name for name, _ in files], "options": options.model_dump(mode="json", exclude_unset=True)}
    with chunks.new_folder(db) as folder:
        for number, (_, stream) in enumerate(files):
            chunks.write(db, folder, f"upload/{number}", _compressed(stream))
        row = DatasetRow(id=new_id(), folder=folder, name=options.name, status="reading", **fields)
        with db.transaction() as session:
            chunks.adopt(session, folder)
            session.add(row)
            job = jobs.add(db, session, "read", row.id, request)
    return row, job


def _compressed(stream: BinaryIO) -> Iterator[bytes]:
    """That takes far less time than the database would to write, and later overwrite, the plain text."""
    codec = pa.Codec("zstd", compression_level=-1)
    yield codec.compress(b"", asbytes=True)  # so that an empty file has a chunk too
    while piece := stream.read(_COMPRESSED_AT_ONCE):
        yield codec.compress(piece, asbytes=True)


def unread_files(db: Database, job: JobRow) -> tuple[list[File], DatasetOptions]:
    row = db.get(DatasetRow, job.dataset_id)
    stored = ((name, chunks.read(db, row, f"upload/{number}")) for number, name in enumerate(job.request["files"]))
    files = [File(name, pa.input_stream(pa.py_buffer(content), "zstd").read()) for name, content in stored]
    return files, DatasetOptions.model_validate(job.request["options"])


def ready(db: Database, dataset_id: str) -> tuple[DatasetRow, Summary]:
    row = db.get(DatasetRow, dataset_id)
    if row.status != "ready":
        raise ConflictError("The dataset is still being read" if row.status == "reading" else "The dataset failed")
    return row, Summary.model_validate(row.summary)


def parts(db: Database, dataset_id: str, start: int = 0, stop: int | None = None) -> Iterator[Cohort]:
    """The patients from `start` up to `stop`, in the order of their ids."""
    row, summary = ready(db, dataset_id)
    header = Header.model_validate_json(chunks.read(db, row, "header"))
    stop = summary.n_patients if stop is None else min(stop, summary.n_patients)
    for first in range(start - start % _PART_PATIENTS, stop if start < stop else 0, _PART_PATIENTS):
        part = from_parquet(chunks.read(db, row, f"patients/{first // _PART_PATIENTS}"), header)
        wanted = np.arange(max(start - first, 0), min(stop - first, len(part)))
        yield part if len(wanted) == len(part) else part.take(wanted)


def load(db: Database, dataset_id: str) -> Dataset:
    return Dataset(Cohort.stack(parts(db, dataset_id)), ready(db, dataset_id)[1])


def patient_ids(db: Database, row: DatasetRow) -> list[str]:
    n_parts = math.ceil(Summary.model_validate(row.summary).n_patients / _PART_PATIENTS)
    return [id_ for number in range(n_parts) for id_ in ids_in(chunks.read(db, row, f"patients/{number}"))]


@contextmanager
def unchanged(db: Database, row: DatasetRow, **fields: Any) -> Iterator[Session]:
    """The fields, and whatever the block writes, commit only if the dataset still has the patients of `row`."""
    same = update(DatasetRow).where(DatasetRow.id == row.id, DatasetRow.folder == row.folder)
    with db.transaction() as session:
        if session.scalar(same.values({"folder": row.folder} | fields).returning(DatasetRow.id)) is None:
            raise ChangedError
        yield session


def delete(db: Database, dataset_id: str) -> None:
    """Models that were trained on it go on serving."""
    _wait_for_reports(db, dataset_id)
    with db.transaction() as session:
        find(session, DatasetRow, dataset_id)
        # Locked, so that no job is added meanwhile. An unread one takes none, and its worker locks the job first.
        session.execute(update(DatasetRow).filter_by(id=dataset_id, status="ready").values(status="ready"))
        own = JobRow.dataset_id == dataset_id
        if busy := session.scalar(select(JobRow.id).where(own, jobs.VISIBLE, JobRow.status.in_(jobs.ACTIVE))):
            raise ConflictError(f"Job {busy} is using this dataset; wait for it or cancel it")
        remove(session, dataset_id)
    db.forget_deleted()


def remove(session: Session, dataset_id: str) -> tuple[int, int]:
    """With all that lists its patients. Returns the numbers of member lists and of assignment results."""
    own = JobRow.dataset_id == dataset_id
    n_results = chunks.delete_owners(session, JobRow, own, JobRow.kind == "assign")
    chunks.delete_owners(session, JobRow, own, JobRow.kind.in_(("read", "part")))
    chunks.delete_owners(session, DatasetRow, DatasetRow.id == dataset_id)
    chunks.remove_drafts(session, DraftRow.dataset_id == dataset_id)
    return chunks.remove_files(session, ModelRow, "members", ModelRow.dataset_id == dataset_id), n_results


def _wait_for_reports(db: Database, dataset_id: str) -> None:
    """A model would lose its report for good. Nobody asked for that job, so it is waited for, and not just refused."""
    pending = select(JobRow.id).where(
        JobRow.dataset_id == dataset_id, JobRow.kind == "report", JobRow.status.in_(jobs.ACTIVE)
    )
    deadline = time.monotonic() + _REPORT_SECONDS
    while time.monotonic() < deadline:
        if db.first(pending) is None:
            return
        time.sleep(0.2)
    raise ConflictError("A model's report is still being made from this dataset; try again, or delete the model")
