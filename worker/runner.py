"""Claims a job, runs it, and sees that it ends in exactly one state."""

import logging
from collections.abc import Callable
from contextlib import suppress

from app.analysis.training import Report
from app.errors import UserError
from app.store import leases
from app.store.database import Database
from app.store.leases import LeaseLostError
from app.store.rows import JobRow
from models.errors import ModelError
from worker import datasets, models, reports, results
from worker.heartbeat import Heartbeat

_logger = logging.getLogger(__name__)

_WORK: dict[str, Callable[[Database, JobRow, Report], None]] = {
    "read": datasets.read,
    "train": models.train_and_publish,
    "compare": results.compare_cells,
    "cross_validate": results.cross_validate_ranks,
    "assign": results.assign_dataset,
    "report": reports.make_report,
    "validate": reports.validate_dataset,
}


def run(db: Database, job_id: str, lease_seconds: float) -> None:
    job = leases.claim(db, job_id, lease_seconds)
    if job is None:
        return
    _logger.info("Job %s (%s) started, attempt %d", job.id, job.kind, job.attempt)
    with suppress(LeaseLostError):
        try:
            with Heartbeat(db, job, lease_seconds) as heartbeat:
                _WORK[job.kind](db, job, heartbeat.report)
            _logger.info("Job %s succeeded", job.id)
        except LeaseLostError:
            _logger.info("Job %s was cancelled or taken over", job.id)
        except (UserError, ModelError) as error:
            _logger.info("Job %s failed", job.id)
            leases.fail(db, job, str(error))
        except MemoryError:
            leases.fail(db, job, "The worker ran out of memory")
        except Exception as error:
            _logger.exception("Job %s failed", job.id)
            leases.fail(db, job, f"An internal error ({type(error).__name__}); the worker's log has its place")
        except BaseException:  # the worker is being stopped, which is not the job's fault
            leases.release(db, job)
            raise
