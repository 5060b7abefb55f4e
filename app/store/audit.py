"""The audit trail. It holds no clinical value, and of a patient's id only a keyed hash."""

import hmac
import logging
import secrets
import threading
from collections import deque
from contextlib import suppress
from functools import cached_property
from typing import Any

from sqlalchemy import insert, select
from sqlalchemy.exc import IntegrityError, SQLAlchemyError

from app.store.database import Database
from app.store.rows import AuditRow, Secret, new_id

FLUSH_SECONDS = 0.5

_MOST_WAITING = 500_000
_ROWS_AT_ONCE = 200  # the event loop waits while a batch is prepared
_logger = logging.getLogger(__name__)

Entry = dict[str, Any]


class Trail:
    """Rows are written in batches, so a killed process loses those of its last half second."""

    def __init__(self, db: Database, key: str | None) -> None:
        self._db, self._given_key = db, key
        self._waiting: deque[Entry] = deque()
        self._flushing, self._closed = threading.Lock(), threading.Event()

    @property
    def is_full(self) -> bool:
        return len(self._waiting) >= _MOST_WAITING

    def add(self, request: Entry, answers: list[Entry]) -> None:
        """A row for each patient who was answered for, or else one for the request."""
        self._waiting.extend(request | answer for answer in answers or [{}])

    def hash_of(self, project: str, patient_id: str) -> str:
        return hmac.digest(self._key, f"{project} {patient_id.strip()}".encode(), "sha256").hex()

    def flush(self) -> None:
        with self._flushing:
            # Only those that wait now, or a steady load would never let this end.
            for left in range(len(self._waiting), 0, -_ROWS_AT_ONCE):
                batch = [self._row(self._waiting[i]) for i in range(min(left, _ROWS_AT_ONCE))]
                with self._db.engine.begin() as connection:
                    connection.execute(insert(AuditRow), batch)
                for _ in batch:
                    self._waiting.popleft()

    def keep_flushing(self) -> None:
        while not self._closed.wait(FLUSH_SECONDS):
            self._try_flush()

    def close(self) -> None:
        self._closed.set()
        self._try_flush()

    def _try_flush(self) -> None:
        try:
            self.flush()
        except SQLAlchemyError:
            _logger.warning("%d audit rows wait for the database", len(self._waiting))

    def _row(self, entry: Entry) -> Entry:
        row = {column: entry.get(column) for column in _COLUMNS}
        patient_id, flags = entry.get("patient_id"), entry.get("flags")
        row["id"], row["flags"] = new_id(), None if flags is None else " ".join(flags)
        row["patient_hash"] = self.hash_of(entry["project"], patient_id) if patient_id else None
        return row

    @cached_property
    def _key(self) -> bytes:
        if self._given_key:
            return self._given_key.encode()
        with suppress(IntegrityError), self._db.transaction() as session:
            if session.get(Secret, "audit") is None:
                session.add(Secret(name="audit", value=secrets.token_hex(32)))
        with self._db.transaction() as session:
            return session.get_one(Secret, "audit").value.encode()


_COLUMNS = AuditRow.__table__.columns.keys()


def recent_answers(db: Database, model_id: str, most: int) -> list[tuple[int | None, str]]:
    """The subtype and flags of a model's latest lookups, without those of stored datasets."""
    answered = AuditRow.model_id == model_id, AuditRow.flags.is_not(None)
    query = select(AuditRow.subtype, AuditRow.flags).where(*answered).order_by(AuditRow.id.desc()).limit(most)
    with db.transaction() as session:
        return [(subtype, flags or "") for subtype, flags in session.execute(query)]
