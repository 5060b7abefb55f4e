"""Jobs, and their parts, which are jobs that any worker may claim. `leases` has the workers' side."""

from typing import Any

from sqlalchemy import func, select, update
from sqlalchemy.orm import Session

from app.errors import ConflictError, NotFoundError
from app.store import chunks
from app.store.database import Database, find
from app.store.rows import GRACE_SECONDS, DatasetRow, JobRow

ACTIVE = ("queued", "running")
# Nobody asks for these. A dataset, a model or a whole job stands for each.
INTERNAL = ("read", "report", "part")
VISIBLE = JobRow.kind.not_in(INTERNAL)


def add(db: Database, session: Session, kind: str, dataset_id: str, request: dict[str, Any], **fields: str) -> JobRow:
    job = JobRow(kind=kind, dataset_id=dataset_id, request=request, due_at=db.now() + GRACE_SECONDS, **fields)
    session.add(job)
    return job


def create(db: Database, kind: str, dataset_id: str, request: dict[str, Any], **fields: str) -> JobRow:
    with db.transaction() as session:
        # An erasure that is changing the dataset commits first, or it would miss this job when it restarts them.
        session.execute(select(DatasetRow.id).where(DatasetRow.id == dataset_id).with_for_update(read=True))
        return add(db, session, kind, dataset_id, request, **fields)


def census(db: Database) -> list[tuple[str, str, int, float]]:
    """For each kind and status, the number of jobs and the seconds since the oldest was made."""
    query = select(JobRow.kind, JobRow.status, func.count(), db.now() - func.min(JobRow.created_at))
    with db.transaction() as session:
        return list(session.execute(query.group_by(JobRow.kind, JobRow.status)).tuples())


def get(db: Database, job_id: str) -> JobRow:
    job = db.get(JobRow, job_id)
    if job.kind in INTERNAL:
        raise NotFoundError("job")
    return job


def cancel(db: Database, job_id: str) -> JobRow:
    """Whichever commits first wins, this or the job's result."""
    with db.transaction() as session:
        job = find(session, JobRow, get(db, job_id).id)
        active = update(JobRow).where(JobRow.id == job_id, JobRow.status.in_(ACTIVE))
        session.execute(active.values(status="cancelled", stage="cancelled", finished_at=db.now()))
        remove_parts(session, job_id)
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
        job = find(session, JobRow, get(db, job_id).id)
        if job.status in ACTIVE:
            raise ConflictError(f"The job is {job.status}; cancel it first")
        chunks.delete_owners(session, JobRow, JobRow.id == job_id)
    if job.folder:
        db.forget_deleted()


def parts_of(db: Database, parent: JobRow) -> list[JobRow]:
    parts = db.all(select(JobRow).where(JobRow.parent_id == parent.id))
    return sorted(parts, key=lambda part: int(part.request["number"]))


def add_parts(db: Database, session: Session, parent: JobRow, count: int) -> None:
    """Those of an earlier attempt are kept, with whatever they have finished."""
    if session.scalar(select(JobRow.id).where(JobRow.parent_id == parent.id).limit(1)) is None:
        for number in range(count):
            add(db, session, "part", parent.dataset_id, {"number": number, "of": parent.kind}, parent_id=parent.id)


def remove_parts(session: Session, parent_id: str) -> None:
    """A worker that holds one finds its lease gone, and stops."""
    chunks.delete_owners(session, JobRow, JobRow.parent_id == parent_id)
