"""The parts of a job, each a job of its own that any worker may claim."""

from sqlalchemy import select
from sqlalchemy.orm import Session

from app.store import chunks
from app.store.database import Database
from app.store.rows import GRACE_SECONDS, JobRow


def of(db: Database, parent: JobRow) -> list[JobRow]:
    with db.transaction() as session:
        return sorted(_children(session, parent.id), key=lambda part: int(part.request["number"]))


def add(db: Database, session: Session, parent: JobRow, count: int) -> None:
    """Those of an earlier attempt are kept, with whatever they have finished."""
    if not _children(session, parent.id):
        common = {"kind": "part", "dataset_id": parent.dataset_id, "parent_id": parent.id}
        session.add_all(
            JobRow(**common, request={"number": number, "of": parent.kind}, due_at=db.now() + GRACE_SECONDS)
            for number in range(count)
        )


def remove(session: Session, parent_id: str) -> None:
    """A worker that holds one finds its lease gone, and stops."""
    chunks.delete_owners(session, JobRow, JobRow.parent_id == parent_id)


def _children(session: Session, parent_id: str) -> list[JobRow]:
    return list(session.scalars(select(JobRow).where(JobRow.parent_id == parent_id)))
