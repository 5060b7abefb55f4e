"""Keeps a job's lease and progress fresh while it runs."""

import logging
import threading
from typing import Self

from sqlalchemy.exc import SQLAlchemyError

from app.store import leases
from app.store.database import Database
from app.store.leases import LeaseLostError
from app.store.rows import JobRow

_BEAT_SECONDS = 0.25
_logger = logging.getLogger(__name__)


class Heartbeat:
    def __init__(self, db: Database, job: JobRow, lease_seconds: float) -> None:
        self._db, self._job, self._lease_seconds = db, job, lease_seconds
        self._stage, self._progress = job.stage, 0.0
        self._lost, self._ended = False, threading.Event()
        self._thread = threading.Thread(target=self._beat, daemon=True)

    def __enter__(self) -> Self:
        self._thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._ended.set()
        self._thread.join()

    def report(self, stage: str, progress: float) -> None:
        """Cheap enough for inner loops. It stops the work once the job is no longer this worker's."""
        if self._lost:
            raise LeaseLostError
        self._stage, self._progress = stage, max(self._progress, min(float(progress), 0.99))

    def _beat(self) -> None:
        while not self._lost and not self._ended.wait(_BEAT_SECONDS):
            try:
                leases.renew(self._db, self._job, self._lease_seconds, self._stage, self._progress)
            except LeaseLostError:
                self._lost = True
            except SQLAlchemyError:
                _logger.warning("Could not renew the lease of job %s", self._job.id)
