"""Mends what lost messages and dead workers leave behind. Any number of sweepers may run."""

import logging
import time
from itertools import count
from pathlib import Path

from app.broker import Broker, Queue, queue_of
from app.store import chunks, leases
from app.store.database import Database

_PAUSE_SECONDS = 1
_SWEEPS_BETWEEN_CLEANUPS = 3600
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


def sweep_forever(db: Database, broker: Broker, queue: Queue, pulse: Path) -> None:
    for number in count():
        try:
            sweep(db, broker, queue)
            pulse.touch(mode=0o600)
            if number % _SWEEPS_BETWEEN_CLEANUPS == 0:
                chunks.remove_abandoned(db)
        except Exception as error:
            _logger.warning("A sweep failed with %s", type(error).__name__)
        time.sleep(_PAUSE_SECONDS)
