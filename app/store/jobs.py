"""Jobs as their users see them. `leases` has the workers' side."""

from typing import Any

from sqlalchemy import update
from sqlalchemy.orm import Session

from app.errors import ConflictError, NotFoundError
from app.store import chunks
from app.store.database import Database, find
from app.store.rows import JobRow

ACTIVE = ("queued", "running")
# Nobody asks for these. A dataset or a model stands for each.
INTERNAL = ("read", "report")
VISIBLE = JobRow.kind.not_in(INTERNAL)

# How long a message has to reach a worker before the sweeper suspects that it was lost.
GRACE_SECONDS = 5


def add(db: Database, session: Session, kind: str, dataset_id: str, request: dict[str, Any]) -> JobRow:
    job = JobRow(kind=kind, dataset_id=dataset_id, request=request, due_at=db.now() + GRACE_SECONDS)
    session.add(job)
    return job


def create(db: Database, kind: str, dataset_id: str, request: dict[str, Any]) -> JobRow:
    with db.transaction() as session:
        return add(db, session, kind, dataset_id, request)


def get(db: Database, job_id: str) -> JobRow:
    job = db.get(JobRow, job_id)
    if job.kind in INTERNAL:
        raise NotFoundError("job")
    return job


def cancel(db: Database, job_id: str) -> JobRow:
    """Whichever commits first wins, this or the job's result."""
    with db.transaction() as session:
        job = find(session, JobRow, job_id)
        active = update(JobRow).where(JobRow.id == job_id, JobRow.status.in_(ACTIVE))
        session.execute(active.values(status="cancelled", stage="cancelled", finished_at=db.now()))
        session.refresh(job)
    if job.status != "cancelled":
        raise ConflictError(f"The job has already {job.status}")
    return job


def result(db: Database, job_id: str) -> bytes:
    job = get(db, job_id)
    if job.kind == "train":
        raise ConflictError("A training job ends in a model; see its `model_id`")
    if job.status != "succeeded":
        raise ConflictError(f"The job has no result, since its status is {job.status}")
    return chunks.read(db, job, "result")


def delete(db: Database, job_id: str) -> None:
    with db.transaction() as session:
        job = find(session, JobRow, job_id)
        if job.status in ACTIVE:
            raise ConflictError(f"The job is {job.status}; cancel it first")
        chunks.delete_with_chunks(session, job)
