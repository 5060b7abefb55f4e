"""The Celery app and its tasks."""

import gc
import logging
import sys
from typing import Any

from celery import signals

from app.broker import ERASURE_TASK, TASK, Broker
from app.collector import collection_paused, skip_last_collection
from app.logs import set_up_logs
from app.settings import Settings
from app.store.database import Database
from worker.context import JobContext

settings = Settings()
database = Database(settings.database)
broker = Broker(settings)
celery = broker.celery


def run_job(job_id: str) -> None:
    from worker.runner import run  # only the pool's process needs the models

    try:
        run(JobContext(settings, database, broker), job_id)
    except Exception:  # Celery would log the message; the job's lease runs out, and it is tried again
        logging.getLogger(__name__).exception("Job %s could not be claimed or ended", job_id)


def resume_erasure(erasure_id: str) -> None:
    from worker.erasures import resume

    try:
        resume(database, erasure_id)
    except Exception:  # it stays pending, and the sweeper sends it again
        logging.getLogger(__name__).exception("Erasure %s could not go on", erasure_id)


def _warm_up(**_: Any) -> None:
    if sys.argv[-1] != "reports":  # nobody waits for a report to begin
        with collection_paused():
            import worker.runner  # noqa: F401

            gc.freeze()


skip_last_collection()
celery.task(name=TASK)(run_job)
celery.task(name=ERASURE_TASK)(resume_erasure)
signals.setup_logging.connect(lambda **_: set_up_logs(), weak=False)
signals.worker_process_init.connect(_warm_up)
