"""Each model's report, which is the result of a job that is queued with the model."""

from functools import lru_cache
from typing import Any

import orjson
from sqlalchemy import select
from sqlalchemy.orm import Session

from app.errors import ConflictError
from app.store import chunks, jobs
from app.store.database import Database
from app.store.rows import JobRow, ModelRow


def queue(db: Database, session: Session, model: ModelRow, plan: dict[str, Any]) -> None:
    """It is due at once, so the sweeper sends its message."""
    session.add(JobRow(kind="report", dataset_id=model.dataset_id, model_id=model.id, request=plan, due_at=db.now()))


def job_of(db: Database, model_id: str) -> JobRow:
    job = db.first(select(JobRow).where(JobRow.kind == "report", JobRow.model_id == model_id))
    if job is None:
        raise ConflictError("This model has no report, since it was imported or has no subtypes")
    return job


def read(db: Database, model_id: str) -> bytes | None:
    """None until it is ready."""
    job = job_of(db, model_id)
    if job.status == "failed":
        raise ConflictError(f"The report failed: {job.error}")
    return chunks.read(db, job, "result") if job.status == "succeeded" else None


def verdict(db: Database, model: ModelRow) -> str | None:
    """None without a finished report. An imported model brings its verdict with it."""
    if imported := model.description["verdict"]:
        return str(imported)
    finished = JobRow.kind == "report", JobRow.model_id == model.id, JobRow.status == "succeeded"
    return _reported_verdict(db, model.id) if db.first(select(JobRow.id).where(*finished)) else None


@lru_cache(10_000)
def _reported_verdict(db: Database, model_id: str) -> str:
    """A report is large and never changes, and lookups ask several times a second."""
    return str(orjson.loads(chunks.read(db, job_of(db, model_id), "result"))["verdict"])


def remove(session: Session, model_id: str) -> None:
    reporting = JobRow.kind == "report", JobRow.model_id == model_id
    job_ids = session.scalars(select(JobRow.id).where(*reporting)).all()
    chunks.delete_owners(session, JobRow, *reporting)
    for job_id in job_ids:
        jobs.remove_parts(session, job_id)
