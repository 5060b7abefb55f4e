"""An erasure's row: whom it is to erase, what it waits for, and how far it has come. `erasure` does the work."""

from typing import Any

from sqlalchemy import ColumnElement, select, update
from sqlalchemy.orm import Session

from app.store.database import Database
from app.store.rows import DatasetRow, DraftRow, ErasureRow

UPLOAD = "An upload that began before this erasure, and may hold these patients, is still being read"
BACKUP = "The patients are erased, but a running backup keeps them in the database's log until it ends"

_RETRY_SECONDS = 1


class AlreadyErasedError(Exception):
    """Another process did the work. What has been uploaded since is not this erasure's to change."""


def create(db: Database, ids: set[str], lease_seconds: float, actor: str | None = None) -> str:
    """Returns its id. The caller has a lease's time to carry it out, before a worker joins in."""
    fields = {"patient_ids": sorted(ids), "uploads": sorted(_unfinished_uploads(db))}
    return db.add(ErasureRow(**fields, actor=actor, due_at=db.now() + lease_seconds)).id


def awaits_upload(db: Database, row: ErasureRow) -> bool:
    return bool(row.uploads) and not _unfinished_uploads(db).isdisjoint(row.uploads or ())


def _unfinished_uploads(db: Database) -> set[str]:
    """Their folders. A draft may become an unread dataset between the two queries, and is then in both."""
    drafts = db.all(select(DraftRow.folder).where(DraftRow.dataset_id.is_(None)))
    unread = db.all(select(DatasetRow.folder).where(DatasetRow.status == "reading"))
    return {folder for folder in (*drafts, *unread) if folder}


def count(session: Session, row: ErasureRow, **changed: int) -> None:
    """In the transaction that makes the change, so that a kill neither loses a count nor doubles it."""
    totals = {kind: getattr(ErasureRow, kind) + number for kind, number in changed.items()}
    unfinished = update(ErasureRow).where(ErasureRow.id == row.id, ErasureRow.patient_ids.is_not(None))
    if session.scalar(unfinished.values(totals).returning(ErasureRow.id)) is None:
        raise AlreadyErasedError


def postpone(db: Database, row: ErasureRow, reason: str, seconds: float = _RETRY_SECONDS) -> None:
    _write(db, row, waiting_for=reason, due_at=db.now() + seconds)


def forget_ids(db: Database, row: ErasureRow) -> None:
    _write(db, row, patient_ids=None, uploads=None, waiting_for=None)


def finish(db: Database, row: ErasureRow) -> None:
    _write(db, row, status="done", waiting_for=None, finished_at=db.now())


def take_overdue(db: Database, lease_seconds: float) -> list[ErasureRow]:
    """Those that can go on, and whose process fell silent or left them. Each goes to one caller for a lease."""
    overdue = ErasureRow.due_at <= db.now()
    return [
        row
        for row in db.all(select(ErasureRow).where(ErasureRow.status == "pending", overdue))
        if not (row.waiting_for == UPLOAD and awaits_upload(db, row))
        and _write(db, row, overdue, due_at=db.now() + lease_seconds)
    ]


def _write(db: Database, row: ErasureRow, *only_if: ColumnElement[bool], **fields: Any) -> bool:
    pending = update(ErasureRow).where(ErasureRow.id == row.id, ErasureRow.status == "pending", *only_if)
    with db.transaction() as session:
        return session.scalar(pending.values(fields).returning(ErasureRow.id)) is not None
