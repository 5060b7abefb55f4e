"""Mends what lost messages and dead workers leave behind, and prunes the audit trail. Any number of them may run."""

import logging
import time
from itertools import count

from app.broker import Broker, queue_of
from app.settings import Queue, Settings
from app.store import audit_entries, chunks, erasure_records, leases
from app.store.database import Database

_PAUSE_SECONDS = 1
_SWEEPS_BETWEEN_CLEANUPS = 10
_PRUNING_SECONDS = 2
_logger = logging.getLogger(__name__)


def sweep(db: Database, broker: Broker, queue: Queue) -> None:
    for job in leases.recover_lapsed(db):
        broker.send(job)
    overdue = [job for job in leases.overdue_jobs(db) if queue_of(job) == queue]
    # While messages wait, the jobs are only in line. Sending them again would pile up copies.
    if not broker.waiting(queue):
        for job in overdue:
            broker.send(job)
            leases.mark_sent(db, job)


def clean_up(db: Database, audit_days: float | None) -> None:
    if chunks.remove_abandoned(db):
        db.forget_deleted()
    deadline = time.monotonic() + _PRUNING_SECONDS
    while audit_days and time.monotonic() < deadline and audit_entries.prune(db, audit_days):
        time.sleep(0.02)  # lets others write


def sweep_forever(db: Database, broker: Broker, queue: Queue, settings: Settings) -> None:
    for number in count():
        try:
            sweep(db, broker, queue)
            settings.pulse_file(queue).touch(mode=0o600)
            if queue == "short":
                for erasure in erasure_records.take_overdue(db, settings.lease_seconds):
                    broker.send_erasure(erasure.id)
                if number % _SWEEPS_BETWEEN_CLEANUPS == 0:
                    clean_up(db, settings.audit_days)
        except Exception as error:
            _logger.warning("A sweep failed with %s", type(error).__name__)
        time.sleep(_PAUSE_SECONDS)
