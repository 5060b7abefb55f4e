"""What a job runs in: its services, and the heartbeat that renews its lease and holds it to its limits."""

import logging
import math
import os
import signal
import threading
import time
from contextlib import suppress
from typing import NamedTuple, Self

import psutil
from sqlalchemy.exc import SQLAlchemyError

from app.broker import Broker
from app.limits import MEGABYTE
from app.settings import Settings
from app.store import leases
from app.store.database import Database
from app.store.leases import LeaseLostError
from app.store.rows import JobRow
from app.time_left import TimeLeft

_BEAT_SECONDS = 0.25
_MEMORY_SHARE = 0.75
_logger = logging.getLogger(__name__)


class JobContext(NamedTuple):
    """What a job is run with. Its database sees the job's project alone."""

    settings: Settings
    db: Database
    broker: Broker


class Heartbeat:
    def __init__(self, context: JobContext, job: JobRow, *within: JobRow) -> None:
        """`within` is the whole job, where its own worker takes a part."""
        self._db, self._settings = context.db, context.settings
        self._job, self._within = job, within
        self._started = time.monotonic()
        self._stage, self._progress = job.stage, 0.0
        self._time_left = TimeLeft()
        self._lost = self._stopping = False
        self._ended = threading.Event()
        self._thread = threading.Thread(target=self._beat, daemon=True)

    def __enter__(self) -> Self:
        # The pool's own handler raises an exit, which can crash a kernel's call or make the job fail.
        self._pools_handler = signal.signal(signal.SIGTERM, self._note_stop)
        self._thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._ended.set()
        self._thread.join()
        signal.signal(signal.SIGTERM, self._pools_handler)
        if self._stopping:
            signal.raise_signal(signal.SIGTERM)

    def _note_stop(self, *_: object) -> None:
        self._stopping = True

    def announce(self, stage: str, progress: float) -> None:
        """Cheap enough for inner loops. It stops the work once the job is no longer this worker's."""
        if self._lost:
            raise LeaseLostError
        self._stage, self._progress = stage, max(self._progress, min(float(progress), 0.99))

    def _beat(self) -> None:
        while not self._ended.wait(_BEAT_SECONDS):
            if self._stopping:
                leases.hand_back(self._db, self._job, *self._within)
                os._exit(1)
            try:
                self._enforce_limits()
                self._renew()
            except LeaseLostError:
                self._lost = True  # the limits still hold, for work that does not report
            except SQLAlchemyError:
                _logger.warning("Could not renew the lease of job %s", self._job.id)

    def _renew(self) -> None:
        stage, progress = self._stage, self._progress
        left = self._time_left.estimate(stage, progress, time.monotonic())
        leases.renew(self._db, self._job, self._settings.lease_seconds, stage, progress, left and math.ceil(left))

    def _enforce_limits(self) -> None:
        seconds = self._settings.job_seconds
        megabytes = self._settings.job_megabytes or int(_MEMORY_SHARE * psutil.virtual_memory().total / MEGABYTE)
        if time.monotonic() - self._started > seconds:
            reason = f"It passed the time limit of {seconds:,g} s (PHENOSERVE_JOB_SECONDS)"
        elif psutil.Process().memory_info().rss > megabytes * MEGABYTE:
            reason = f"It passed the memory limit of {megabytes:,} MB (PHENOSERVE_JOB_MEGABYTES)"
        else:
            return
        with suppress(LeaseLostError):
            leases.fail(self._db, self._job, reason)
        _logger.warning("Job %s failed: %s", self._job.id, reason)
        os._exit(1)  # only this is sure to stop the work and free its memory; Celery starts another process
