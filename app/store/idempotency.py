"""Making an upload or a job once, however often its request is repeated."""

from collections.abc import Callable
from typing import TypeVar

from sqlalchemy import select
from sqlalchemy.exc import IntegrityError

from app.errors import InputError
from app.store.database import Database
from app.store.keys import digest
from app.store.rows import DatasetRow, JobRow

RepeatableRow = TypeVar("RepeatableRow", DatasetRow, JobRow)


def once(
    db: Database,
    kind: type[RepeatableRow],
    key: str | None,
    fingerprint: Callable[[], str],
    create: Callable[[dict[str, str]], RepeatableRow],
) -> RepeatableRow:
    """`create` gives its row the fields that it is passed. A key is remembered for as long as that row exists."""
    if key is None:
        return create({})
    stored = digest(f"{db.project} {key}")
    fields = {"idempotency_key": stored, "fingerprint": fingerprint()}

    def earlier() -> RepeatableRow | None:
        row = db.first(select(kind).where(kind.idempotency_key == stored))
        if row and row.fingerprint != fields["fingerprint"]:
            raise InputError("Idempotency-Key: it was already used for a different request")
        return row

    try:
        return earlier() or create(fields)
    except IntegrityError:  # a twin of this request came first
        if row := earlier():
            return row
        raise
