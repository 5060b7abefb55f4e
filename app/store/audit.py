"""The audit trail. It holds no clinical value, and of a patient's id only a keyed hash."""

import hmac
import logging
import secrets
import threading
from collections import deque
from contextlib import suppress
from functools import cached_property
from itertools import chain, repeat
from operator import itemgetter
from typing import Any, NamedTuple

from sqlalchemy import select
from sqlalchemy.exc import IntegrityError, SQLAlchemyError

from app.store.database import Database
from app.store.rows import AuditRow, Secret, new_id

FLUSH_SECONDS = 0.5

_MOST_WAITING = 500_000
_ROWS_AT_ONCE = 500  # the event loop waits while a batch is prepared
_COLUMNS = AuditRow.__table__.columns.keys()
_logger = logging.getLogger(__name__)

AuditFields = dict[str, Any]


class Answer(NamedTuple):
    """Whom a request was about, and what it was told."""

    patient_id: str | None = None
    subtype: int | None = None
    flags: list[str] | None = None


class AuditTrail:
    """Rows are written in batches, so a killed process loses those of its last half second."""

    def __init__(self, db: Database, key: str | None) -> None:
        self._db, self._given_key = db, key
        self._waiting: deque[tuple[AuditFields, Answer]] = deque()
        self._flushing = threading.Lock()
        self._closed = threading.Event()

    @property
    def is_full(self) -> bool:
        return len(self._waiting) >= _MOST_WAITING

    def add(self, request: AuditFields, answers: list[Answer]) -> None:
        """A row for each patient who was answered for, or else one for the request."""
        self._waiting.extend(zip(repeat(request), answers or [Answer()]))

    def hash_of(self, project: str, patient_id: str) -> str:
        keyed = self._keyed.copy()  # hmac.digest would let go of the GIL, and then wait for it
        keyed.update(f"{project} {patient_id.strip()}".encode())
        return keyed.hexdigest()

    def flush(self) -> None:
        with self._flushing:
            # Only those that wait now, or a steady load would never let this end.
            for left in range(len(self._waiting), 0, -_ROWS_AT_ONCE):
                batch = [self._row(*self._waiting[i]) for i in range(min(left, _ROWS_AT_ONCE))]
                self._insert(batch)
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

    def _insert(self, rows: list[AuditFields]) -> None:
        """As one statement. Row by row, this thread and the event loop would trade the GIL for each."""
        places = ", ".join(["?" if self._db.embedded else "%s"] * len(_COLUMNS))
        statement = f"INSERT INTO audit ({', '.join(_COLUMNS)}) VALUES {', '.join([f'({places})'] * len(rows))}"
        with self._db.engine.begin() as connection:
            connection.exec_driver_sql(statement, tuple(chain.from_iterable(map(itemgetter(*_COLUMNS), rows))))

    def _row(self, request: AuditFields, answer: Answer) -> AuditFields:
        return request | {
            "id": new_id(),
            "patient_hash": self.hash_of(request["project"], answer.patient_id) if answer.patient_id else None,
            "subtype": answer.subtype,
            "flags": None if answer.flags is None else " ".join(answer.flags),
        }

    @cached_property
    def _keyed(self) -> hmac.HMAC:
        return hmac.new((self._given_key or self._stored_key()).encode(), digestmod="sha256")

    def _stored_key(self) -> str:
        with suppress(IntegrityError), self._db.transaction() as session:
            if session.get(Secret, "audit") is None:
                session.add(Secret(name="audit", value=secrets.token_hex(32)))
        with self._db.transaction() as session:
            return session.get_one(Secret, "audit").value


def recent_answers(db: Database, model_id: str, most: int) -> list[tuple[int | None, str]]:
    """The subtype and flags of a model's latest lookups, without those of stored datasets."""
    answered = AuditRow.model_id == model_id, AuditRow.flags.is_not(None)
    query = select(AuditRow.subtype, AuditRow.flags).where(*answered).order_by(AuditRow.id.desc()).limit(most)
    with db.transaction() as session:
        return [(subtype, flags or "") for subtype, flags in session.execute(query)]
