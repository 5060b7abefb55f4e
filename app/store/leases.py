"""How workers claim, hold and end jobs. Each write is fenced by the attempt, so a late worker changes nothing."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from typing import Any

from sqlalchemy import ColumnElement, select, update
from sqlalchemy.exc import SQLAlchemyError
from sqlalchemy.orm import Session

from app.store import chunks, jobs
from app.store.database import Database
from app.store.rows import GRACE_SECONDS, DatasetRow, DraftRow, JobRow

MOST_LAPSES = 3


class LeaseLostError(Exception):
    """The job was cancelled, deleted or given to another worker."""


def claim(db: Database, job_id: str, seconds: float) -> JobRow | None:
    """None if the job is not waiting, as when its message comes twice."""
    query = update(JobRow).where(JobRow.id == job_id, JobRow.status == "queued").returning(JobRow)
    query = query.values(status="running", stage="loading", seconds_left=None)
    with db.transaction() as session:
        return session.scalar(query.values(attempt=JobRow.attempt + 1, due_at=db.now() + seconds))


def renew(
    db: Database, job: JobRow, seconds: float, stage: str, progress: float, seconds_left: float | None = None
) -> None:
    with db.transaction() as session:
        _write(session, job, due_at=db.now() + seconds, stage=stage, progress=progress, seconds_left=seconds_left)


@contextmanager
def holding(db: Database, job: JobRow) -> Iterator[Session]:
    """Whatever the block writes commits only if the job is still this worker's."""
    with db.transaction() as session:
        _write(session, job, attempt=job.attempt)
        yield session


def new_folder(db: Database, job: JobRow) -> AbstractContextManager[str]:
    return chunks.new_folder(db, job.dataset_id, holding(db, job))


@contextmanager
def succeeding(db: Database, job: JobRow, **fields: Any) -> Iterator[Session]:
    """Whatever the block writes commits together with the job's success, or not at all."""
    with db.transaction() as session:
        _write(session, job, status="succeeded", stage="done", progress=1, finished_at=db.now(), **fields)
        jobs.remove_parts(session, job.id)
        yield session


def fail(db: Database, job: JobRow, reason: str, *only_if: ColumnElement[bool]) -> None:
    with db.transaction() as session:
        _write(session, job, *only_if, status="failed", stage="failed", error=reason, finished_at=db.now())
        jobs.remove_parts(session, job.id)
        if job.kind == "read" and (dataset := session.get(DatasetRow, job.dataset_id)):
            chunks.remove(session, dataset.folder)
            chunks.remove_drafts(session, DraftRow.dataset_id == dataset.id)
            session.execute(update(JobRow).where(JobRow.id == job.id).values(request={}))  # it names the files
            dataset.status, dataset.error, dataset.folder = "failed", reason, None
    if job.kind == "read":
        db.forget_deleted()


def release(db: Database, job: JobRow, *only_if: ColumnElement[bool], **fields: Any) -> None:
    with db.transaction() as session:
        _write(session, job, *only_if, status="queued", stage="queued", progress=0, due_at=db.now(), **fields)


def hand_back(db: Database, *held: JobRow) -> None:
    """As a worker stops, which is not the jobs' fault, and which nothing here may prevent."""
    for job in held:
        with suppress(LeaseLostError, SQLAlchemyError):
            release(db, job)


def restart_all(db: Database, session: Session, dataset_id: str) -> None:
    """The dataset has changed, so whatever is being made from it starts again."""
    _interrupt_all(session, dataset_id, status="queued", stage="queued", progress=0, due_at=db.now())


def fail_all(db: Database, session: Session, dataset_id: str, reason: str) -> None:
    _interrupt_all(session, dataset_id, status="failed", stage="failed", error=reason, finished_at=db.now())


def _interrupt_all(session: Session, dataset_id: str, **fields: Any) -> None:
    own = JobRow.dataset_id == dataset_id, JobRow.kind != "part"
    unfinished = update(JobRow).where(*own, JobRow.status.in_(jobs.ACTIVE))
    for job_id in session.scalars(unfinished.values(fields).returning(JobRow.id)).all():
        jobs.remove_parts(session, job_id)
    chunks.remove_drafts(session, DraftRow.dataset_id == dataset_id)
    # The names of the upload's files, which may be those of patients.
    session.execute(update(JobRow).where(*own, JobRow.kind == "read").values(request={}))


def recover_lapsed(db: Database) -> list[JobRow]:
    """Queue again the jobs whose workers fell silent, unless that keeps happening. Returns them."""
    overdue = JobRow.due_at < db.now()
    lapsed = db.all(select(JobRow).where(JobRow.status == "running", overdue))
    for job in lapsed:
        with suppress(LeaseLostError):
            if job.lapses + 1 < MOST_LAPSES:
                release(db, job, overdue, lapses=job.lapses + 1)
            else:
                reason = f"Its worker died or lost the database {MOST_LAPSES} times; memory may have run out"
                fail(db, job, reason, overdue)
    return lapsed


def overdue_jobs(db: Database) -> list[JobRow]:
    """Those that wait although their message should have arrived, oldest first."""
    return db.all(select(JobRow).where(JobRow.status == "queued", JobRow.due_at <= db.now()).order_by(JobRow.id))


def mark_sent(db: Database, job: JobRow) -> None:
    with db.transaction() as session:
        waiting = update(JobRow).where(JobRow.id == job.id, JobRow.status == "queued")
        session.execute(waiting.values(due_at=db.now() + GRACE_SECONDS))


def _write(session: Session, job: JobRow, *only_if: ColumnElement[bool], **fields: Any) -> None:
    held = update(JobRow).where(JobRow.id == job.id, JobRow.attempt == job.attempt, JobRow.status == "running")
    if session.scalar(held.where(*only_if).values(**fields).returning(JobRow.id)) is None:
        raise LeaseLostError
