"""Writing the audit trail. It holds no clinical value, and of a patient's id only a keyed hash."""

import logging
import secrets
import threading
import time
from collections import deque
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import cached_property
from itertools import chain
from operator import itemgetter
from typing import Any, NamedTuple

from sqlalchemy import insert
from sqlalchemy.exc import IntegrityError, SQLAlchemyError

from app.store.audit_batches import Answer as Answer
from app.store.audit_batches import Hasher, PackedBatch, pack
from app.store.audit_entries import entry_id
from app.store.database import Database
from app.store.rows import AuditBucket, AuditRow, Secret, id_at

LOSABLE_SECONDS = 0.5

_MOST_QUEUED_ANSWERS = 20  # of one request; more are a batch
_FLUSH_SECONDS = 0.2
_MOST_WAITING = 100_000
_ROWS_AT_ONCE = 500  # the event loop waits while they are prepared
_COLUMNS = AuditRow.__table__.columns.keys()
_logger = logging.getLogger(__name__)

AuditFields = dict[str, Any]


class _Waiting(NamedTuple):
    request: AuditFields
    answers: Sequence[Answer]
    since: float


def is_batch(answers: Sequence[Answer] | PackedBatch) -> bool:
    return isinstance(answers, PackedBatch) or len(answers) > _MOST_QUEUED_ANSWERS


class AuditTrail:
    """A batch is stored before it is answered. Other entries wait in memory, and no patient is answered for while
    the trail `is_behind`. So a killed process loses at most half a second of answers."""

    def __init__(self, db: Database, key: str | None) -> None:
        self._db, self._given_key = db, key
        self._waiting = deque[_Waiting]()
        self._writing = threading.RLock()
        self._closed = threading.Event()
        self.is_failing = False

    @property
    def is_full(self) -> bool:
        return len(self._waiting) >= _MOST_WAITING

    @property
    def is_behind(self) -> bool:
        try:
            return time.monotonic() - self._waiting[0].since > LOSABLE_SECONDS
        except IndexError:
            return False

    def add(self, request: AuditFields, answers: Sequence[Answer]) -> None:
        """An entry for each patient who was answered for, or else one for the request."""
        self._waiting.append(_Waiting(request, answers or [Answer()], time.monotonic()))

    def store_batch(self, request: AuditFields, answers: Sequence[Answer] | PackedBatch) -> None:
        batch = answers if isinstance(answers, PackedBatch) else pack(answers, self.hasher(request["project"]))
        batch_id = entry_id(id_at(request["created_at"]), 0)
        entry = request | {"id": batch_id, "flags": batch.flag_lines, "batch_size": batch.size}
        buckets = [
            {"entry_id": batch_id, "bucket": number, "patients": packed} for number, packed in batch.buckets.items()
        ]
        with self._writing:
            self.flush()  # so that a run of batches cannot hold up single lookups
            with self._db.engine.begin() as connection:
                connection.execute(insert(AuditRow), entry)
                connection.execute(insert(AuditBucket), buckets)

    def hasher(self, project: str) -> Hasher:
        return Hasher(self._key, project)

    def hash_of(self, project: str, patient_id: str) -> str:
        return self.hasher(project).digest(patient_id).hex()

    def flush(self) -> None:
        with self._writing:
            left = len(self._waiting)  # only those that wait now, or a steady load would never let this end
            while left:
                rows: list[AuditFields] = []
                taken = 0
                while taken < left and len(rows) < _ROWS_AT_ONCE:
                    rows += self._rows(self._waiting[taken])
                    taken += 1
                self._insert(rows)
                for _ in range(taken):
                    self._waiting.popleft()
                left -= taken

    def keep_flushing(self) -> None:
        while not self._closed.wait(_FLUSH_SECONDS):
            self._try_flush()

    def close(self) -> None:
        self._closed.set()
        self._try_flush()

    def _try_flush(self) -> None:
        try:
            self.flush()
        except SQLAlchemyError as error:
            if not self.is_failing:
                _logger.warning("The audit trail cannot be written (%s), so lookups are refused", type(error).__name__)
            self.is_failing = True
        else:
            self.is_failing = False

    def _insert(self, rows: list[AuditFields]) -> None:
        """As one statement. Row by row, this thread and the event loop would trade the GIL for each."""
        places = ", ".join(["?" if self._db.embedded else "%s"] * len(_COLUMNS))
        statement = f"INSERT INTO audit ({', '.join(_COLUMNS)}) VALUES {', '.join([f'({places})'] * len(rows))}"
        with self._db.engine.begin() as connection:
            connection.exec_driver_sql(statement, tuple(chain.from_iterable(map(itemgetter(*_COLUMNS), rows))))

    def _rows(self, waiting: _Waiting) -> Iterator[AuditFields]:
        request = waiting.request
        first_id = id_at(request["created_at"])
        for position, answer in enumerate(waiting.answers):
            yield request | {
                "id": entry_id(first_id, position),
                "patient_hash": self.hash_of(request["project"], answer.patient_id) if answer.patient_id else None,
                "subtype": answer.subtype,
                "flags": None if answer.flags is None else " ".join(answer.flags),
                "batch_size": None,
            }

    @cached_property
    def _key(self) -> str:
        return self._given_key or self._stored_key()

    def _stored_key(self) -> str:
        with suppress(IntegrityError), self._db.transaction() as session:
            if session.get(Secret, "audit") is None:
                session.add(Secret(name="audit", value=secrets.token_hex(32)))
        with self._db.transaction() as session:
            return session.get_one(Secret, "audit").value
