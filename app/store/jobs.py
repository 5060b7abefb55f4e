"""Jobs, and their parts, which are jobs that any worker may claim. `leases` has the workers' side."""

from collections.abc import Iterable, Iterator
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
# Each file of an assignment's result is whole JSON.
ASSIGNMENTS_OPEN, ASSIGNMENTS_CLOSE = b'{"assignments":[', b"]}"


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
    """Of any kind but assign, whose result may come in several files."""
    return next(result_files(db, job_id))


def result_files(db: Database, job_id: str) -> Iterator[bytes]:
    """Each is read only when it is asked for."""
    job = get(db, job_id)
    if job.kind == "train":
        raise ConflictError("A training job ends in a model; see its `model_id`")
    if job.status != "succeeded":
        raise ConflictError(f"The job has no result, since its status is {job.status}")
    return (chunks.read(db, job, name) for name in result_names(db, job))


def as_one_result(files: Iterable[bytes]) -> Iterator[bytes]:
    """The files of an assignment, as the pieces of one JSON object. An erasure may have emptied some."""
    separator = b""
    yield ASSIGNMENTS_OPEN
    for content in files:
        if assignments := content[len(ASSIGNMENTS_OPEN) : -len(ASSIGNMENTS_CLOSE)]:
            yield separator + assignments
            separator = b","
    yield ASSIGNMENTS_CLOSE


def result_name(number: int) -> str:
    return f"result/{number}" if number else "result"


def result_names(db: Database, job: JobRow) -> list[str]:
    return [result_name(number) for number in range(max(chunks.count_files(db, job), 1))]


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
